"""Run a dense model over whole mosaics, and hand over each object once and whole."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from overlens.arrays import Floats
from overlens.engine.blocks import DenseModel, Prediction, predict_block
from overlens.engine.compute import Compute
from overlens.engine.joining import Joiner, Piece
from overlens.engine.readers import Readers
from overlens.engine.scenes import SceneRun, run_blocks
from overlens.imagery.grid import Window
from overlens.progress import Progress

Found = TypeVar("Found")


@dataclass(frozen=True)
class ObjectTask(Generic[Found]):
    """What a task does with the network's output. Both functions are as for a `Stage`."""

    name: str
    margin: int  # how far around a block `find_pieces` must see
    find_pieces: Callable[[Prediction], list[Piece]]
    finish: Callable[[list[Piece]], Found]


class Row(NamedTuple, Generic[Found]):
    run: SceneRun
    found: list[Found]
    pending: Floats  # (n, 4) bounds on the grid, which hold every object that is still to come


def find_objects(
    runs: Sequence[SceneRun], model: DenseModel, task: ObjectTask[Found], compute: Compute, progress: Progress
) -> Generator[Row[Found], None, None]:
    """Yield finished objects for each row of blocks, scene by scene, in an order that the workers do not affect."""
    results = run_blocks(task.name, runs, partial(_find_in_block, model, task), model, compute, progress)
    with closing(results):
        for run, blocks in groupby(results, key=lambda result: result[0]):
            joiner, whole = Joiner(), run.grid.window
            rows = [*dict.fromkeys(block.top for block in run.blocks), np.inf]
            for next_row, (_, row) in zip(rows[1:], groupby(blocks, key=lambda result: result[1].top), strict=True):
                found = []
                for _, _, (finished, crossing) in row:
                    found += [] if finished is None else [finished]
                    joiner.add(crossing)
                if joined := joiner.release(next_row):
                    found.append(task.finish(joined))
                below = [(whole.left, next_row, whole.right, whole.bottom)] if next_row < np.inf else []
                yield Row(run, found, np.vstack([joiner.waiting_bounds, *below]))


def _find_in_block(
    model: DenseModel, task: ObjectTask[Found], readers: Readers, run: SceneRun, block: Window
) -> tuple[int, tuple[Found | None, list[Piece]]]:
    """Return the number of valid pixels, the objects that are wholly in the block, and the pieces of the others."""
    with readers.borrow(run.mosaic, run.grid) as reader:
        prediction = predict_block(reader, model, block, task.margin)
    if prediction is None:
        return 0, (None, [])
    pieces = task.find_pieces(prediction)
    valid_pixels = int(prediction.valid[prediction.core.within(prediction.window)].sum())
    finished = task.finish([piece for piece in pieces if not piece.crossings.size])
    return valid_pixels, (finished, [piece for piece in pieces if piece.crossings.size])
