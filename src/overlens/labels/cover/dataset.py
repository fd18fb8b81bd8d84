"""Imagery with a class for each pixel, whatever layout it came in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from overlens.arrays import Pixels
from overlens.colours import Colour
from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic

UNLABELLED = 255


@dataclass(frozen=True, eq=False)
class CoverScene:
    mosaic: Mosaic
    region: Any  # holds all labelled ground, in the mosaic's coordinates
    labels: Callable[[Grid, Window], Pixels]
    split: str | None = None  # `train`, `val` or `test`, where the folders say
    aoi: Any = None
    renumbered: Pixels | None = None  # from the positions that `labels` gives to those among all data sets' classes

    @property
    def place(self) -> str:
        """Shared by all views of the same ground, which validation keeps together."""
        west, _, _, north = self.mosaic.bounds
        return f"{west:.8g} {north:.8g}" if self.mosaic.placed else self.mosaic.sources[0].name

    def read(self, grid: Grid, window: Window) -> Pixels:
        """Return the position of the class at each pixel's centre, or `UNLABELLED`. Any thread may call it."""
        found = self.labels(grid, window)
        if self.renumbered is not None:
            found = self.renumbered[found]
        if self.aoi is not None:
            inside = burn([grid.to_pixels(self.aoi, self.mosaic.crs)], [0], window)
            found[inside == UNLABELLED] = UNLABELLED
        return found


@dataclass(frozen=True)
class CoverData:
    path: Path
    layout: str
    scenes: list[CoverScene]
    classes: tuple[str, ...]
    colours: tuple[Colour, ...]
    ids: tuple[int, ...] | None  # each class's value in the labels, if they hold numbers
    pixels: tuple[int, ...]  # about how many each class has, whatever the area of interest
    notes: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "layout": self.layout,
            "images": sum(len(scene.mosaic.sources) for scene in self.scenes),
            "labelled_pixels": sum(self.pixels),
            "classes": dict(zip(self.classes, self.pixels, strict=True)),
            "notes": self.notes,
        }

    def describe(self) -> str:
        summary = self.summary()
        total = max(1, summary["labelled_pixels"])
        shares = ", ".join(f"{name} {100 * count / total:.3g}%" for name, count in summary["classes"].items())
        line = "{path} ({layout}): {images} image(s), {labelled_pixels:,} labelled pixels; {0}."
        return " ".join([line.format(shares, **summary), *self.notes])


def burn(shapes: Sequence[Any], positions: Sequence[int], window: Window) -> Pixels:
    """Paint polygons, given in grid pixels, one over the other."""
    found = np.full(window.shape, UNLABELLED, dtype=np.uint8)
    painted = [pair for pair in zip(shapes, positions, strict=True) if shapely.area(pair[0]) > 0]
    if painted and window.area:
        rasterio.features.rasterize(painted, out=found, transform=Affine.translation(window.left, window.top))
    return found
