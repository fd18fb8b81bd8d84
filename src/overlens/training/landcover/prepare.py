"""Put land-cover labels onto chips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from overlens.arrays import Ids
from overlens.imagery.grid import Window
from overlens.imagery.reader import Reader
from overlens.labels.cover.dataset import UNLABELLED, CoverData, CoverScene
from overlens.models.card import LandCoverCard
from overlens.models.grids import grid_for
from overlens.training.chips import Sheet, cut_chips, store_chip
from overlens.training.run import Run
from overlens.training.split import Example

_PIXELS_A_POINT = 2000


@dataclass(frozen=True, eq=False)
class Covered(Example):
    classes: Ids  # of the chip's `objects`: points on each class, the more the larger it is


@dataclass(eq=False)
class _Sheet(Sheet[Covered]):
    scene: CoverScene

    def cut(self, reader: Reader, cell: Window, path: Path) -> Covered | None:
        labels = self.scene.read(self.grid, cell)
        if labels.min() == UNLABELLED or (image := reader.read(cell)) is None:
            return None
        labels[~image.valid] = UNLABELLED
        rng, chosen = np.random.default_rng(0), [np.empty(0, dtype=int)]
        for number in np.flatnonzero(np.bincount(labels.ravel())[:UNLABELLED]):
            own = np.flatnonzero(labels == number)
            chosen.append(rng.choice(own, 1 + len(own) // _PIXELS_A_POINT))
        rows, cols = np.divmod(np.concatenate(chosen), labels.shape[1])
        ground = image.valid.astype(np.uint8) + (labels != UNLABELLED)
        ids = (labels + np.uint8(1)).astype(np.uint16)  # unlabelled wraps round to 0
        chip = store_chip(path, image, ids, ground, np.column_stack([cols, rows]), self.grid.gsd)
        return Covered(chip, self.dataset, self.place_of(cell), labels[rows, cols]) if chip else None


def prepare(datasets: Sequence[CoverData], card: LandCoverCard, run: Run) -> list[Covered]:
    sheets = []
    for number, dataset in enumerate(datasets):
        for scene in dataset.scenes:
            grid = grid_for(scene.mosaic, card)
            region = grid.to_pixels(scene.region, grid.crs)
            sheets.append(_Sheet(number, scene.mosaic.with_bands(card.bands[3:]), grid, scene.place, region, scene))
    # A network that takes one size alone is scored on chips of that size; the others take any.
    return cut_chips(sheets, run, card.network["options"].get("img_size", math.inf))
