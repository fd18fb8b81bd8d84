"""The labels of one image in its own pixels: what the formats' readers give and their writers take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Floats, Mask, Shapes
from overlens.errors import LabelError
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import open_source
from overlens.labels.boxes.dataset import BoxScene

# What Roboflow adds to the augmented copies of an image, and DOTA's tools to its chips.
_COPY_MARK = re.compile(r"\.rf\.[0-9a-f]+$|__[\d.]+__\d+___\d+$")


@dataclass(frozen=True, eq=False)
class Sheet:
    image: Path
    split: str
    corners: Floats = field(default_factory=lambda: np.empty((0, 4, 2)))
    classes: list[str] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    ignored: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))
    outlines: Shapes | None = None
    size: tuple[int, int] = (0, 0)  # the image's width and height, where they are stated
    in_fractions: bool = False  # of the width and height, in place of pixels
    gsd: float | None = None
    presumed_empty: bool = False  # no label file speaks of it
    image_id: int | str | None = None


class Sheets(NamedTuple):
    sheets: list[Sheet]
    classes: Sequence[str]
    oriented: bool
    notes: list[str]
    categories: tuple[dict[str, Any], ...] = ()


def upright_corners(bounds: Floats) -> Floats:
    """Turn (n, 4) bounds into (n, 4, 2) corners, clockwise from the top left."""
    return bounds[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def corner_bounds(corners: Floats) -> Floats:
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def box_corners(boxes: Shapes) -> Floats:
    return np.asarray(shapely.get_coordinates(boxes).reshape(-1, 5, 2)[:, :4])


def boxes_from(corners: Floats) -> Shapes:
    """Closing the rings ourselves keeps four corners even where the first and the last coincide."""
    return np.asarray(shapely.polygons(corners[:, [0, 1, 2, 3, 0]]))


def outline_of(rings: Sequence[Any]) -> Any:
    """Make one valid polygon of flat lists of x and y: their hull if they are several, or cross themselves."""
    parts = [np.array(ring, dtype=float).reshape(-1, 2) for ring in rings if len(ring) >= 6]
    if not parts or not np.isfinite(points := np.concatenate(parts)).all():
        return None
    shape = shapely.polygons(points)
    shape = shape if len(parts) == 1 and shape.is_valid else shape.convex_hull
    return shape if shape.area else None


def decimals(values: Any, places: int = 2) -> list[str]:
    """
    >>> decimals([100.0, 0.126, -0.001])
    ['100', '0.13', '0']
    """
    return [f"{value:z.{places}f}".rstrip("0").rstrip(".") for value in np.ravel(values).tolist()]


def place_of(mosaic: Mosaic) -> str:
    """Name the ground that a mosaic shows, so that its other dates, copies and chips have the same name."""
    stem = Path(mosaic.sources[0].path).stem
    if mosaic.placed and not _COPY_MARK.search(stem):
        return f"{mosaic.bounds[0]:.6g} {mosaic.bounds[3]:.7g}"
    return _COPY_MARK.sub("", stem)


def scene_of(sheet: Sheet, bands: Sequence[int] | None, gsd: float | None) -> BoxScene:
    """Open the image, and move the labels into its coordinates."""
    source = open_source(str(sheet.image), bands)
    if source.placed_by == "GCPs or RPCs" and sheet.classes:
        raise LabelError(
            f"{sheet.image} is placed by GCPs or RPCs, so it is warped as it is read, and labels in pixels would miss "
            "their objects. Use a copy without them, or label it in a GIS."
        )
    move = source.transform @ (Affine.scale(source.width, source.height) if sheet.in_fractions else Affine.identity())
    mosaic = Mosaic((source,), gsd or sheet.gsd)
    return BoxScene(
        mosaic,
        apply_affine(boxes_from(sheet.corners), move),
        np.full(len(sheet.classes), None) if sheet.outlines is None else apply_affine(sheet.outlines, move),
        sheet.classes,
        sheet.ignored,
        sheet.origins,
        place_of(mosaic),
        split=sheet.split,
        image_id=sheet.image_id,
    )
