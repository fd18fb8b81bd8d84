"""Put building outlines onto chips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Floats, Shapes
from overlens.imagery.bands import HEIGHT
from overlens.imagery.grid import Scale, Window, plan_grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.reader import Reader
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.tasks.buildings.laying import shift_onto
from overlens.training.buildings.crops import Sample
from overlens.training.chips import Sheet, burn, cut_chips, onto, store_chip
from overlens.training.run import Run
from overlens.training.split import Example

_IGNORED_MARGIN_PX = 3


@dataclass(frozen=True, eq=False)
class Outlined(Example):
    """A chip, with its labels as polygons in its own pixels."""

    buildings: Shapes
    ignored: Shapes
    sample: Sample


@dataclass(eq=False)
class _Sheet(Sheet[Outlined]):
    buildings: Any  # trees of shapes in grid pixels
    ignored: Any
    roofs: Any  # in the order of the buildings; None if they are not told apart
    loose: bool

    def cut(self, reader: Reader, cell: Window, path: Path) -> Outlined | None:
        if (image := reader.read(cell)) is None:
            return None
        trees = (self.buildings, self.ignored, self.buildings if self.roofs is None else self.roofs)
        found = [np.sort(tree.query(cell.box, "intersects")) for tree in trees]
        buildings, ignored, roofs = (onto(cell, tree.geometries[i]) for tree, i in zip(trees, found, strict=True))
        ids = burn(roofs, cell)
        # The shift can be more than training lets labels slide.
        shift = shift_onto([image], (ids > 0) * np.uint8(255), self.grid.gsd) if self.loose and ids.any() else None
        if shift is not None:
            moved = Affine.translation(*shift)
            buildings, ignored, roofs = (apply_affine(shapes, moved) for shapes in (buildings, ignored, roofs))
            ids = burn(roofs, cell)
        doubtful = burn(shapely.buffer(ignored, _IGNORED_MARGIN_PX * (2 if self.loose else 1)), cell) > 0
        labelled = image.valid & (~doubtful | (ids > 0)) & self.inside_region(cell)
        centres = shapely.get_coordinates(shapely.point_on_surface(roofs))
        ground = image.valid.astype(np.uint8) + labelled
        chip = store_chip(path, image, ids, ground, centres, self.grid.gsd, loose=self.loose)
        if chip is None:
            return None
        look, offsets = self.mosaic.look, None
        if self.roofs is not None:
            offsets = _middles(onto(cell, self.buildings.geometries[found[2]])) - _middles(roofs)
        sample = Sample(chip, shapely.area(roofs), np.array(look.lean) if look else None, offsets)
        return Outlined(chip, self.dataset, self.place_of(cell), buildings, ignored, sample)


def prepare(datasets: Sequence[Dataset], scale: Scale, window: int | None, run: Run) -> list[Outlined]:
    """Return examples that each fit `window`."""
    sheets = [_sheet(i, scene, scale) for i, dataset in enumerate(datasets) for scene in dataset.scenes]
    return cut_chips(sheets, run, window or math.inf)


def _sheet(dataset: int, scene: LabelledScene, scale: Scale) -> _Sheet:
    grid = plan_grid(scene.mosaic, scale)
    region, *shapes = (apply_affine(each, ~grid.transform) for each in (scene.region, scene.buildings, scene.ignored))
    buildings, ignored = map(shapely.STRtree, shapes)
    roofs = None if scene.roofs is None else shapely.STRtree(apply_affine(scene.roofs, ~grid.transform))
    mosaic = scene.mosaic.with_bands([HEIGHT] if scene.mosaic.dsm else [])
    return _Sheet(dataset, mosaic, grid, scene.place, region, buildings, ignored, roofs, scene.loose)


def _middles(shapes: Shapes) -> Floats:
    return np.asarray(shapely.get_coordinates(shapely.centroid(shapes)))
