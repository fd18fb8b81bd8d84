"""Put labelled objects onto chips, at the scale of each pass."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Mask, Shapes, spread_order
from overlens.boxes import bounds_of, corners_of, longest_sides
from overlens.engine.keys import key_of
from overlens.imagery.grid import Grid, Window, too_coarse
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader, cells_touching
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.boxes.listing import is_synthetic
from overlens.models.card import DetectorCard
from overlens.scoring.objects import Truths
from overlens.tasks.objects.labels import truths_on
from overlens.tasks.objects.passes import pass_grids, sizes_of_pass
from overlens.training.chips import Sheet, cut_chips, store_chip
from overlens.training.crops import LABELLED, PRESUMED_EMPTY, UNLABELLED
from overlens.training.detectors.crops import ChipObjects
from overlens.training.run import Run
from overlens.training.split import Example

log = logging.getLogger(__name__)

_TURNS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
_MOST_PRESUMED_PX = 60_000_000


@dataclass(frozen=True, eq=False)
class Boxed(Example):
    """A cell and a margin around it, so that each object whose centre is in the cell is whole."""

    objects: ChipObjects
    boxes: Floats
    cell: Window  # in the chip's pixels
    level: int
    mosaic: Mosaic
    area: Any  # the cell, in the mosaic's coordinates

    @property
    def digest(self) -> str:
        """For `key_of`, which would otherwise open every file of the mosaic again. The chip has its pixels."""
        return key_of(self.chip, self.dataset, self.place, self.objects, self.boxes, self.cell, self.level)


@dataclass(eq=False)
class _Sheet(Sheet[Boxed]):
    card: DetectorCard
    level: int
    truths: Truths
    points: Floats
    shaped: Mask
    presumed_px: float  # how much of the unlabelled ground to take for empty

    @cached_property
    def _bounds(self) -> Floats:
        return bounds_of(self.truths.boxes)

    def cells(self, side: int) -> list[Window]:
        labelled = super().cells(side)
        if self.region is None or not self.presumed_px:
            return labelled
        others = sorted(set(cells_touching(self.mosaic, self.grid, self.grid.even_side(side))) - set(labelled))
        wanted = min(len(others), int(np.ceil(self.presumed_px / side**2)))
        spread = spread_order(len(others))[:wanted]
        return labelled + sorted((others[i] for i in spread), key=lambda cell: cell.top)

    def cut(self, reader: Reader, cell: Window, path: Path) -> Boxed | None:
        window = cell.grown(self.card.halo).clipped(self.grid.window)
        if (image := reader.read(window)) is None:
            return None
        inside = self.inside_region(window)
        elsewhere = PRESUMED_EMPTY if self.presumed_px else UNLABELLED
        ground = np.where(inside, np.uint8(LABELLED), np.uint8(elsewhere)) * image.valid

        bounds, corner = self._bounds, np.array(window[:2])
        near = ((bounds[:, :2] < window[2:]) & (bounds[:, 2:] > corner)).all(axis=1)
        boxes, classes, ignored = (values[near] for values in self.truths)
        boxes[:, :2] -= corner
        core = Window(*(np.array(cell) - np.tile(corner, 2)).tolist())
        counted = ~ignored & on_cell(boxes, core, ground)
        least, most = sizes_of_pass(self.level, self.card)
        own = counted & (longest_sides(boxes) > least) & (longest_sides(boxes) <= most)
        ids = np.zeros(window.shape, dtype=np.uint16)
        unscored = not inside.any() or is_synthetic(Path(self.mosaic.sources[0].path))
        if not (chip := store_chip(path, image, ids, ground, boxes[own, :2], self.grid.gsd, loose=unscored)):
            return None
        partial = self.region is not None and self.presumed_px > 0
        objects = ChipObjects(self.points[near] - corner, classes, counted, own, bool(self.shaped[near].all()), partial)
        area = apply_affine(cell.box, self.grid.transform)
        # A coarse chip spans many fine ones, so it can only be held out with them when it is a whole image.
        return Boxed(chip, self.dataset, self.place_of(cell), objects, boxes, core, self.level, self.mosaic, area)


def on_cell(boxes: Floats, cell: Window, ground: Any) -> Any:
    """Return which boxes have their centre in the cell, on labelled ground."""
    cols, rows = boxes[:, :2].clip(0, np.array(ground.shape[::-1]) - 1).astype(int).T
    within = (cols >= cell.left) & (cols < cell.right) & (rows >= cell.top) & (rows < cell.bottom)
    return within & (ground[rows, cols] == LABELLED)


def prepare(datasets: Sequence[BoxData], card: DetectorCard, run: Run, *, presume_empty: bool) -> list[Boxed]:
    """With `presume_empty`, a sample of the ground that nobody labelled is kept too."""
    partly = sum(scene.region is not None for dataset in datasets for scene in dataset.scenes)
    presumed_px = _MOST_PRESUMED_PX / max(1, partly) if presume_empty else 0

    def sheets() -> Iterator[_Sheet]:
        for number, dataset in enumerate(datasets):
            for scene in dataset.scenes:
                if (gsd := scene.mosaic.gsd) and too_coarse(gsd, card.scale_for(gsd)):
                    log.warning(
                        "%s is left out: its %.3g m pixels are too coarse for the rest.", scene.mosaic.name, gsd
                    )
                    continue
                for level, grid in enumerate(pass_grids(scene.mosaic, card)):
                    truths = truths_on(grid, scene, card.classes, card.oriented)
                    points = corners_of(truths.boxes) if card.oriented else _around(scene, dataset, grid, truths.boxes)
                    shaped = ~shapely.is_missing(scene.outlines) | dataset.oriented
                    region = grid.to_pixels(scene.region, grid.crs)
                    yield _Sheet(
                        number,
                        scene.mosaic,
                        grid,
                        scene.place,
                        region,
                        card,
                        level,
                        truths,
                        points,
                        shaped,
                        presumed_px,
                    )

    return cut_chips(list(sheets()), run)


def extremes(points: Floats) -> Floats:
    """Return the outermost of (n, 2) points in each of a fixed set of directions."""
    return np.asarray(points[(points @ _DIRECTIONS.T).argmax(axis=0)])


def _around(scene: BoxScene, dataset: BoxData, grid: Grid, boxes: Floats) -> Floats:
    """Return points around each object whose bounds are its box, and stay close to it when they are turned.

    They are taken from its outline, if that is known, and else from the ellipse inside the box.
    """
    unit = np.tile(_DIRECTIONS / 2, (len(boxes), 1, 1))
    shapes: Shapes = np.where(shapely.is_missing(scene.outlines) & dataset.oriented, scene.boxes, scene.outlines)
    for i in np.flatnonzero(shapely.area(shapes) > 0):
        points = np.column_stack(~grid.transform @ tuple(shapely.get_coordinates(shapes[i]).T))
        points = (points - points.min(axis=0)) / np.ptp(points, axis=0) - 0.5
        unit[i] = extremes(points)
    return np.asarray(boxes[:, None, :2] + unit * boxes[:, None, 2:4])
