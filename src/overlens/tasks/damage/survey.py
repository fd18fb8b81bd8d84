"""Observe every building of a disaster, block by block."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.engine.cells import group_by_cell
from overlens.engine.compute import Compute
from overlens.engine.readers import Readers
from overlens.engine.stages import Stage
from overlens.labels.store import ShapeStore
from overlens.models.card import Framing
from overlens.models.classifier import Classifier
from overlens.progress import Progress
from overlens.tasks.damage.views import NONE, Block, Ground, Method, Observation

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
        self, framing: Framing, compute: Compute, progress: Progress, *, room: float = 1, align: bool = True
    ) -> None:
        self.compute, self.progress = compute, progress
        self._method = Method(framing, Classifier("clouds", "classify", device=compute.device), room, align)

    def each(
        self, blocks: Sequence[Block], use: Callable[[Observation], Result], stage: str
    ) -> Generator[Result, None, None]:
        """Yield what `use` makes of each block, in order."""
        grounds = dict.fromkeys(block.ground for block in blocks)
        scenes = [(strip.mosaic, ground.grid) for ground in grounds for strip in ground.pairing.strips]
        work, sizes = partial(_observe, self._method, use), [len(block.rows) + _READING_COST for block in blocks]
        rows = 3 * CELL_PX  # a row of blocks from before, and one from after
        return self.compute.map(Stage(stage, work, blocks, sizes, scenes, rows), self.progress)

    def aligned(
        self, blocks: Sequence[Block], use: Callable[[Observation], Result], stage: str
    ) -> Generator[tuple[Block, Result], None, None]:
        """As `each`, with the blocks. One that cannot be aligned alone comes again, with its neighbours' offsets."""
        known: defaultdict[tuple[Ground, int, int], dict[tuple[int, int], Floats]] = defaultdict(dict)
        unsure = []
        with closing(self.each(blocks, partial(_with_offsets, use), stage)) as results:
            for block, (result, offsets) in zip(blocks, results, strict=True):
                for strip, offset in offsets.items():
                    if offset is not None:
                        known[block.ground, block.found_in, strip][block.cell[:2]] = offset
                if missing := [strip for strip, offset in offsets.items() if offset is None]:
                    unsure.append((block, missing))
                yield block, result

        again = []
        for block, strips in unsure:
            nearby = {strip: _nearby(block, known[block.ground, block.found_in, strip]) for strip in strips}
            if borrowed := {s: offset for s, offset in nearby.items() if np.hypot(*offset) > _WORTH_BORROWING_PX}:
                again.append(replace(block, borrowed=borrowed))
        with closing(self.each(again, use, "Aligning from neighbours")) as repeated:
            yield from zip(again, repeated, strict=True)


def _observe(method: Method, use: Callable[[Observation], Result], readers: Readers, block: Block) -> Result:
    return use(Observation(block, readers, method))


def _with_offsets(use: Callable[[Observation], Result], seen: Observation) -> tuple[Result, dict[int, Floats | None]]:
    result = use(seen)  # which decides what is read
    return result, {strip: seen.offsets.measured(strip) for strip in seen.strips_read}


def _nearby(block: Block, offsets: dict[tuple[int, int], Floats]) -> Floats:
    """Return the median offset of the nearest cells that have one, or zero."""
    side = block.cell.shape[0]
    for reach in range(1, _BORROWING_REACH + 1):
        steps = product(range(-reach * side, reach * side + 1, side), repeat=2)
        places = [(block.cell.left + x, block.cell.top + y) for x, y in steps]
        if found := [offsets[place] for place in places if place in offsets]:
            return np.asarray(np.median(found, axis=0))
    return np.zeros(2)
