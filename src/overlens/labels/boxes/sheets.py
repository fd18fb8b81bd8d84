"""The labels of one image in its own pixels: what the formats' readers give and their writers take."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Mask, Shapes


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
