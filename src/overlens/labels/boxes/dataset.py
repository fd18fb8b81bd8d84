"""Imagery with labelled objects, whatever format it came in."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from overlens.arrays import Mask, Shapes
from overlens.errors import LabelError
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import open_source
from overlens.labels.boxes.sheets import Sheet, boxes_from

# What Roboflow adds to the augmented copies of an image, and DOTA's tools to its chips.
_COPY_MARK = re.compile(r"\.rf\.[0-9a-f]+$|__[\d.]+__\d+___\d+$")


@dataclass(frozen=True, eq=False)
class BoxScene:
    """A mosaic and its objects. All shapes are polygons in the mosaic's coordinates."""

    mosaic: Mosaic
    boxes: Shapes  # four corners each
    outlines: Shapes  # the object's own shape, or None where only its box is known
    classes: list[str]
    ignored: Mask  # difficult objects and crowds, which count neither as objects nor as ground
    origins: list[str]  # where each label is written, such as `labels/a.txt, line 3`
    place: str  # shared by all views of the same ground, which validation keeps together
    region: Any = None  # where the labels are complete; None for everywhere
    split: str = ""  # train, val or test, where the data set says
    image_id: int | str | None = None  # COCO's


@dataclass(frozen=True, eq=False)
class BoxData:
    path: Path
    layout: str
    scenes: list[BoxScene]
    classes: tuple[str, ...]  # in the format's own order, with those that have no label
    oriented: bool
    coverage: str = "whole images"  # which ground counts as labelled, in words
    notes: list[str] = field(default_factory=list)
    upright_in_pixels: bool = False  # oriented only because the images are turned on the map
    from_points: bool = False  # some labels were points, and are now circles
    categories: tuple[dict[str, Any], ...] = ()  # COCO's, with their ids

    @property
    def turned_in_pixels(self) -> bool:
        return self.oriented and not self.upright_in_pixels

    @property
    def counts(self) -> Counter[str]:
        return Counter(
            name for scene in self.scenes for name, out in zip(scene.classes, scene.ignored, strict=True) if not out
        )

    def summary(self) -> dict[str, Any]:
        counts = self.counts
        return {
            "path": str(self.path),
            "layout": self.layout,
            "images": sum(len(scene.mosaic.sources) for scene in self.scenes),
            "empty_images": sum(len(scene.mosaic.sources) for scene in self.scenes if not scene.classes),
            "labels": counts.total(),
            "classes": {name: counts[name] for name in self.classes},
            "oriented": self.oriented,
            "ignored": sum(int(scene.ignored.sum()) for scene in self.scenes),
            "labelled_ground": self.coverage,
            "notes": self.notes,
        }

    def describe(self) -> str:
        line = (
            "{path} ({layout}): {images} image(s), {empty_images} of them empty; {labels} object(s) of {0} class(es), "
            "{ignored} ignored. Labelled ground: {labelled_ground}."
        )
        return " ".join([line.format(len(self.counts), **self.summary()), *self.notes])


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
