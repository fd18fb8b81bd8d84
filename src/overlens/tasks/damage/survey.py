"""Observe every building of a disaster, block by block."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from typing import TypeVar

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.engine.cells import Readers, group_by_cell
from overlens.engine.workers import map_in_order
from overlens.imagery.reader import limited_cache
from overlens.labels.store import ShapeStore
from overlens.models.card import Framing
from overlens.models.classifier import Classifier
from overlens.progress import Progress
from overlens.tasks.damage.views import NONE, Block, Ground, Observation

Result = TypeVar("Result")

CELL_PX = 1024  # about 500 m: ground enough to measure a shift on, and little enough for one shift to hold
_READING_COST = 30  # of a block, in buildings
_BORROWING_REACH = 2  # in cells
_WORTH_BORROWING_PX = 1.5


def plan_blocks(ground: Ground, store: ShapeStore, among: Ids | None = None, found_in: int = NONE) -> list[Block]:
    rows, bounds = store.on_grid(ground.grid, among)
    cells = group_by_cell((bounds[:, :2] + bounds[:, 2:]) / 2, ground.grid, ground.grid.even_side(CELL_PX))
    return [Block(ground, cell, store, rows[members], found_in) for cell, members in cells]


class Survey:
    """What observing needs besides the blocks."""

    def __init__(
        self, framing: Framing, workers: int, progress: Progress, *, room: float = 1, align: bool = True
    ) -> None:
        self.workers, self.progress = workers, progress
        self._framing, self._room, self._align = framing, room, align
        self._clouds = Classifier("clouds", "classify")

    def each(
        self, blocks: Sequence[Block], use: Callable[[Observation], Result], stage: str
    ) -> Generator[Result, None, None]:
        """Yield what `use` makes of each block, in order."""
        grounds = dict.fromkeys(block.ground for block in blocks)
        read = [(strip.mosaic, ground.grid) for ground in grounds for strip in ground.pairing.strips]
        done, total = 0, sum(len(block.rows) + _READING_COST for block in blocks)

        def work(block: Block) -> Result:
            return use(Observation(block, readers, self._framing, self._clouds, self._room, self._align))

        # A row of blocks from before and one from after.
        cache = limited_cache([mosaic for mosaic, _ in read], [grid for _, grid in read], 3 * CELL_PX)
        with cache, Readers() as readers, closing(map_in_order(work, blocks, self.workers)) as results:
            for block, result in zip(blocks, results, strict=True):
                done += len(block.rows) + _READING_COST
                self.progress(stage, done, total)
                yield result

    def aligned(
        self, blocks: Sequence[Block], use: Callable[[Observation], Result], stage: str
    ) -> Generator[Result, None, None]:
        """As `each`. A block that cannot be aligned by itself comes again, with its neighbours' offsets."""
        known: defaultdict[tuple[Ground, int, int], dict[tuple[int, int], Floats]] = defaultdict(dict)
        unsure = []

        def with_offsets(seen: Observation) -> tuple[Result, dict[int, Floats | None]]:
            result = use(seen)
            return result, {strip: seen.offsets.measured(strip) for strip in seen.strips_read}

        with closing(self.each(blocks, with_offsets, stage)) as results:
            for block, (result, offsets) in zip(blocks, results, strict=True):
                for strip, offset in offsets.items():
                    if offset is not None:
                        known[block.ground, block.found_in, strip][block.cell[:2]] = offset
                if missing := [strip for strip, offset in offsets.items() if offset is None]:
                    unsure.append((block, missing))
                yield result

        again = []
        for block, strips in unsure:
            nearby = {strip: _nearby(block, known[block.ground, block.found_in, strip]) for strip in strips}
            if borrowed := {s: offset for s, offset in nearby.items() if np.hypot(*offset) > _WORTH_BORROWING_PX}:
                again.append(replace(block, borrowed=borrowed))
        yield from self.each(again, use, "Aligning from neighbours")


def _nearby(block: Block, offsets: dict[tuple[int, int], Floats]) -> Floats:
    """Return the median offset of the nearest cells that have one, or zero."""
    side = block.cell.shape[0]
    for reach in range(1, _BORROWING_REACH + 1):
        steps = product(range(-reach * side, reach * side + 1, side), repeat=2)
        places = [(block.cell.left + x, block.cell.top + y) for x, y in steps]
        if found := [offsets[place] for place in places if place in offsets]:
            return np.asarray(np.median(found, axis=0))
    return np.zeros(2)
