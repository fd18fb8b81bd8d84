"""Cut labelled scenes into chips on disk, through the same reader as prediction."""

import logging
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.engine.keys import key_of
from overlens.engine.workers import core_count, map_in_order
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Image, Reader, cells_touching, limited_cache
from overlens.imagery.stretch import Stretch
from overlens.training.crops import LABELLED, Chip, ChipArrays
from overlens.training.run import Run
from overlens.training.split import AnyExample, shuffled

log = logging.getLogger(__name__)

_CHIP_SIDES = (256, 1024)
_WANTED_CHIPS = 10  # so that even one scene has areas to hold out


@dataclass(eq=False)
class Sheet(ABC, Generic[AnyExample]):
    """A labelled scene on the grid that the network sees it on. Each task says how its labels go onto a chip."""

    dataset: int
    mosaic: Mosaic
    grid: Grid
    place: str
    region: Any  # the labelled ground, in grid pixels; None for everywhere

    @property
    def area(self) -> float:
        if self.region is not None:
            return float(self.region.area)
        return float(shapely.area(self.mosaic.outlines).sum() / abs(self.grid.transform.determinant))

    def cells(self, side: int) -> list[Window]:
        cells = cells_touching(self.mosaic, self.grid, self.grid.even_side(side))
        return [cell for cell in cells if self.region is None or self.region.intersects(cell.box)]

    def inside_region(self, window: Window) -> Mask:
        if self.region is None:
            return np.ones(window.shape, dtype=bool)
        return np.asarray(burn(onto(window, np.array([self.region & window.box])), window) > 0)

    def place_of(self, cell: Window) -> str:
        return f"{self.place} {cell.left} {cell.top}"

    @abstractmethod
    def cut(self, reader: Reader, cell: Window, path: Path) -> AnyExample | None:
        """Store a cell's chip at `path`; None if it has no labelled ground."""


def cut_chips(sheets: Sequence[Sheet[AnyExample]], run: Run, longest: float = math.inf) -> list[AnyExample]:
    """Return as many examples as the run has time for. No chip is over `longest` pixels a side."""
    sheets = sorted(sheets, key=lambda sheet: shuffled(sheet.place))  # a cut-off then takes from every data set alike
    total, is_late = sum(sheet.area for sheet in sheets), run.preparing_limit()
    # A chip can be half as large again as `side`.
    side = int(min(np.clip(math.sqrt(total / _WANTED_CHIPS), *_CHIP_SIDES), longest * 2 / 3))

    def jobs() -> Iterator[tuple[Sheet[AnyExample], Reader, Window, bool]]:
        for sheet in sheets:
            if cells := sheet.cells(side):
                reader = Reader(sheet.mosaic, sheet.grid)
                yield from ((sheet, reader, cell, cell == cells[-1]) for cell in cells)

    def work(job: tuple[int, tuple[Sheet[AnyExample], Reader, Window, bool]]) -> AnyExample | None:
        number, (sheet, reader, cell, last) = job
        example = sheet.cut(reader, cell, run.path.with_name(str(number)))
        if last:
            reader.close()
        return example

    examples: list[AnyExample] = []
    done, labels = 0, 0
    cut = map_in_order(work, enumerate(jobs()), run.workers or core_count())
    with limited_cache([sheet.mosaic for sheet in sheets], [sheet.grid for sheet in sheets], side), closing(cut):
        for example in filter(None, cut):
            examples.append(example)
            done, labels = done + example.chip.labelled_px, labels + len(example.chip.objects)
            run.progress("Preparing imagery", min(done, total), total)
            if len(examples) >= _WANTED_CHIPS and labels and is_late(len(examples)) and any(cut):
                log.warning("There was time to prepare only part of the imagery. Raise --minutes to use it all.")
                break
    run.progress("Preparing imagery", total, total)
    run.depend_on(key_of(examples).encode())
    return examples


def store_chip(
    path: Path, image: Image, ids: Ids, ground: Ids, objects: Floats, gsd: float, *, loose: bool = False
) -> Chip | None:
    """Write a chip's arrays. Of the `objects`, (n, 2) columns and rows, those on labelled ground are kept."""
    labelled = ground >= LABELLED
    if not len(spread := np.flatnonzero(labelled)):
        return None
    stored = b"".join(array.tobytes() for array in (ids, image.pixels, ground))
    path.write_bytes(stored)
    cols, rows = objects.clip(0, np.array(ground.shape[::-1]) - 1).astype(int).T
    sample = image.pixels[::4, ::4][image.valid[::4, ::4]] if len(spread) > 1e4 else image.pixels[labelled]
    stretch = Stretch.fit(sample[:, :3])
    anywhere = np.unravel_index(spread[np.linspace(0, len(spread) - 1, 257, dtype=int)], ground.shape)
    return Chip(
        load=_ChipFile(path, ground.shape, f"{zlib.crc32(stored)} {ground.shape}"),
        gsd=gsd,
        objects=objects[labelled[rows, cols]],
        anywhere=np.column_stack(anywhere[::-1]),
        labelled_px=len(spread),
        limits=np.array([stretch.low, stretch.high]),
        loose=loose,
    )


def onto(window: Window, shapes: Shapes) -> Shapes:
    """Move shapes from the grid's pixels to a window's."""
    return np.asarray(apply_affine(shapes, Affine.translation(-window.left, -window.top)))


def burn(shapes: Shapes, window: Window) -> Ids:
    """Number the pixels of each shape, given in the window's pixels, from 1."""
    numbered = [(shape, i % 65534 + 1) for i, shape in enumerate(shapes) if shape.area > 0]
    if not numbered:
        return np.zeros(window.shape, dtype=np.uint16)
    return np.asarray(rasterio.features.rasterize(numbered, window.shape, dtype="uint16"))


@dataclass(frozen=True)
class _ChipFile:
    path: Path
    shape: tuple[int, ...]
    digest: str  # of its contents, for `key_of`

    def __call__(self) -> ChipArrays:
        # Mapped for each use, so a large data set takes neither memory nor open files.
        shape, count, stored = self.shape, math.prod(self.shape), np.asarray(np.memmap(self.path, mode="r"))
        ids, pixels, ground = stored[: 2 * count], stored[2 * count : -count], stored[-count:]
        return ChipArrays(pixels.reshape(*shape, -1), ids.view(np.uint16).reshape(shape), ground.reshape(shape))
