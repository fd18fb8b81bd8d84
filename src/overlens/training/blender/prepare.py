"""Cut unlabelled imagery into chips, at its own pixel size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from overlens.errors import ImageryError
from overlens.imagery.grid import Window, own_grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Image, Reader
from overlens.models.card import GUIDE_PX
from overlens.training.blender.data import Imagery
from overlens.training.chips import Sheet, cut_chips, store_chip
from overlens.training.crops import LABELLED, UNLABELLED
from overlens.training.run import Run
from overlens.training.split import Example, shuffled

_ENOUGH_PX = 200_000_000  # of a data set; past that it is sampled


@dataclass(eq=False)
class _Ground(Sheet[Example]):
    other_date: Mosaic | None
    share: float = 1  # of its cells, that are used

    @property
    def area(self) -> float:
        return super().area * self.share

    def cells(self, side: int) -> list[Window]:
        return [cell for cell in super().cells(side) if shuffled(self.place_of(cell)) <= self.share * 2**32]

    @cached_property
    def _other_reader(self) -> Reader | None:
        return Reader(self.other_date, own_grid(self.other_date)) if self.other_date else None

    def cut(self, reader: Reader, cell: Window, path: Path) -> Example | None:
        if (image := reader.read(cell)) is None:
            return None
        if self._other_reader:
            with self._other_reader as other_reader:
                if (other := other_reader.read(cell)) and (other.valid >= image.valid).all():
                    image = Image(np.dstack([image.pixels, other.pixels]), image.valid)
        square = np.ones((GUIDE_PX, GUIDE_PX), dtype=np.uint8)
        roomy = cv2.erode(image.valid.view(np.uint8), square, borderType=cv2.BORDER_CONSTANT, borderValue=0)
        ground = image.valid * np.uint8(UNLABELLED) + roomy * np.uint8(LABELLED - UNLABELLED)
        # Splitting and pooling go by objects, so one point stands in for them.
        point = np.array([np.unravel_index(roomy.argmax(), roomy.shape)[::-1]])
        chip = store_chip(path, image, np.zeros(ground.shape, dtype=np.uint16), ground, point, self.grid.gsd)
        return Example(chip, self.dataset, self.place_of(cell)) if chip else None


def prepare(datasets: Sequence[Imagery], run: Run) -> list[Example]:
    sheets = []
    for number, dataset in enumerate(datasets):
        own = [
            _Ground(number, first, own_grid(first), dates[0].sources[0].name, None, second)
            for dates in dataset.places
            for first, second in zip(dates[::2], [*dates[1::2], None], strict=False)
        ]
        share = min(1, _ENOUGH_PX / sum(sheet.area for sheet in own))
        for sheet in own:
            sheet.share = share
        sheets += own
    if not (examples := cut_chips(sheets, run)):
        raise ImageryError(f"{datasets[0].path} has no square of {GUIDE_PX} valid pixels. Give larger images.")
    return examples
