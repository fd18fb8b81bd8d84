"""Imagery with labelled objects, whatever format it came in."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overlens.arrays import Mask, Shapes
from overlens.imagery.mosaic import Mosaic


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
