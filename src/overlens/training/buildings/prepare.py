"""Put building outlines onto chips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Shapes
from overlens.imagery.bands import HEIGHT
from overlens.imagery.grid import Scale, Window, plan_grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.reader import Reader
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.training.chips import Sheet, burn, cut_chips, onto, store_chip
from overlens.training.run import Run
from overlens.training.split import Example

_IGNORED_MARGIN_PX = 3


@dataclass(frozen=True, eq=False)
class Outlined(Example):
    """A chip, with its labels as polygons in its own pixels."""

    buildings: Shapes
    ignored: Shapes


@dataclass(eq=False)
class _Sheet(Sheet[Outlined]):
    buildings: Any  # trees of shapes in grid pixels
    ignored: Any
    loose: bool

    def cut(self, reader: Reader, cell: Window, path: Path) -> Outlined | None:
        if (image := reader.read(cell)) is None:
            return None
        buildings, ignored = (
            onto(cell, tree.geometries[np.sort(tree.query(cell.box, "intersects"))])
            for tree in (self.buildings, self.ignored)
        )
        ids = burn(buildings, cell)
        doubtful = burn(shapely.buffer(ignored, _IGNORED_MARGIN_PX * (2 if self.loose else 1)), cell) > 0
        labelled = image.valid & (~doubtful | (ids > 0)) & self.inside_region(cell)
        centres = shapely.get_coordinates(shapely.point_on_surface(buildings))
        ground = image.valid.astype(np.uint8) + labelled
        chip = store_chip(path, image, ids, ground, centres, self.grid.gsd, loose=self.loose)
        return Outlined(chip, self.dataset, self.place_of(cell), buildings, ignored) if chip else None


def prepare(datasets: Sequence[Dataset], scale: Scale, window: int | None, run: Run) -> list[Outlined]:
    """Return examples that each fit `window`."""
    sheets = [_sheet(i, scene, scale) for i, dataset in enumerate(datasets) for scene in dataset.scenes]
    return cut_chips(sheets, run, window or math.inf)


def _sheet(dataset: int, scene: LabelledScene, scale: Scale) -> _Sheet:
    grid = plan_grid(scene.mosaic, scale)
    region, *shapes = (apply_affine(each, ~grid.transform) for each in (scene.region, scene.buildings, scene.ignored))
    buildings, ignored = map(shapely.STRtree, shapes)
    mosaic = scene.mosaic.with_bands([HEIGHT] if scene.mosaic.dsm else [])
    return _Sheet(dataset, mosaic, grid, scene.place, region, buildings, ignored, scene.loose)
