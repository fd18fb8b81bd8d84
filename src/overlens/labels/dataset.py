"""Imagery with building outlines, whatever layout it came in."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from overlens.arrays import Mask, Shapes
from overlens.imagery.mosaic import Mosaic


class Data(Protocol):
    """A data set of any task."""

    @property
    def path(self) -> Path: ...

    @property
    def layout(self) -> str: ...

    def summary(self) -> dict[str, Any]: ...

    def describe(self) -> str: ...


@dataclass(frozen=True)
class LabelledScene:
    """A mosaic and its labels. All shapes are in the mosaic's coordinates."""

    mosaic: Mosaic
    buildings: Shapes
    place: str  # shared by all views of the same ground, which validation keeps together
    region: Any = None  # where the labels are complete; None for everywhere
    ignored: Shapes = field(default_factory=lambda: np.empty(0, dtype=object))  # neither building nor ground
    loose: bool = False  # the outlines were drawn on another image and can sit some pixels off
    roofs: Shapes | None = None  # one for each of `buildings`, which are then their bases
    damaged: Mask | None = None  # which of `buildings` have major damage; those that may not stand are `ignored`
    collect: str = ""  # xBD's disaster or the vendor's name of the collect, where it is known

    @property
    def mosaics(self) -> list[Mosaic]:
        return [self.mosaic]

    @property
    def sun_azimuth(self) -> float | None:
        """The bearing from the ground to the sun. A look with the same azimuth is against the sun."""
        return self.mosaic.sun_azimuth


@dataclass(frozen=True)
class Dataset:
    path: Path
    layout: str
    scenes: list[LabelledScene]
    coverage: str  # which ground counts as labelled, in words
    faults: Counter[str]
    notes: list[str] = field(default_factory=list)

    @property
    def rendered(self) -> bool:
        return any(source.rendered for scene in self.scenes for source in scene.mosaic.sources)

    def describe_looks(self) -> dict[str, Any]:
        """Unlike `summary`, this reads every scene's metadata."""
        angles = [look.angle for scene in self.scenes if (look := scene.mosaic.look)]
        return {
            "scenes_with_look": len(angles),
            "look_angles": [min(angles), max(angles)] if angles else None,
            "scenes_with_roofs": sum(scene.roofs is not None for scene in self.scenes),
        }

    def summary(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "layout": self.layout,
            "images": sum(len(scene.mosaic.sources) for scene in self.scenes),
            "buildings": sum(len(scene.buildings) for scene in self.scenes),
            "ignored": sum(len(scene.ignored) for scene in self.scenes),
            "repaired": self.faults["repaired"],
            "dropped": self.faults["dropped"],
            "labelled_ground": self.coverage,
            "rendered": self.rendered,
            "notes": self.notes,
        }

    def describe(self) -> str:
        line = (
            "{path} ({layout}): {images} image(s), {buildings} building(s), {repaired} broken shape(s) "
            "repaired, {dropped} dropped, {ignored} ignored. Labelled ground: {labelled_ground}."
        )
        return " ".join([line.format(**self.summary()), *self.notes])
