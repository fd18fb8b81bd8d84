"""Shapes with a class or a grade each, on their imagery, whatever layout they came in."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overlens.arrays import Shapes
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.pairings import Pairing
from overlens.imagery.strips import Strip
from overlens.labels.store import ShapeStore


@dataclass(frozen=True, eq=False)
class ClassedScene:
    imagery: Pairing  # for sites there is no before, and each strip is one view
    store: ShapeStore
    labels: list[str]  # empty text where the class is unknown
    place: str  # validation keeps the ground of one place together
    group: str  # what results are broken down by, such as the disaster
    sites: list[str] | None = None  # where several scenes show one site: each shape's name for it

    @property
    def mosaics(self) -> list[Mosaic]:
        return self.imagery.mosaics


@dataclass(frozen=True)
class ClassedData:
    path: Path
    layout: str
    scenes: list[ClassedScene]
    notes: list[str] = field(default_factory=list)

    @property
    def counts(self) -> Counter[str]:
        return Counter(label for scene in self.scenes for label in scene.labels if label)

    def summary(self) -> dict[str, Any]:
        counts = self.counts
        return {
            "path": str(self.path),
            "layout": self.layout,
            "images": sum(len(mosaic.sources) for scene in self.scenes for mosaic in scene.mosaics),
            "labels": counts.total(),
            "classes": dict(sorted(counts.items())),
            "ignored": sum(len(scene.labels) for scene in self.scenes) - counts.total(),
            "notes": self.notes,
        }

    def describe(self) -> str:
        summary = self.summary()
        classes = ", ".join(f"{count:,} {name}" for name, count in summary["classes"].items())
        line = "{path} ({layout}): {images} image(s); {0}; {ignored} ignored.".format(classes, **summary)
        return " ".join([line, *self.notes])


def site_scene(mosaic: Mosaic, shapes: Shapes, labels: list[str], place: str, sites: list[str] | None) -> ClassedScene:
    return ClassedScene(Pairing((), (Strip(mosaic),)), ShapeStore.of(shapes, mosaic.crs), labels, place, "", sites)
