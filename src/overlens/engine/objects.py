"""Run a dense model over whole mosaics, and hand over each object once and whole."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

from overlens.engine.blocks import DenseModel, Prediction, predict_block
from overlens.engine.joining import Joiner, Piece
from overlens.engine.workers import map_in_order
from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader, limited_cache
from overlens.progress import Progress

Found = TypeVar("Found")


@dataclass(eq=False)
class SceneRun:
    """One mosaic's share of a run."""

    mosaic: Mosaic
    grid: Grid
    blocks: list[Window]
    valid_pixels: int = 0  # counted as the blocks finish


@dataclass(frozen=True)
class ObjectTask(Generic[Found]):
    """What a task does with the network's output. Both functions are pure."""

    name: str
    margin: int  # how far around a block `find_pieces` must see
    find_pieces: Callable[[Prediction], list[Piece]]
    finish: Callable[[SceneRun, list[Piece]], Found]


def find_objects(
    runs: Sequence[SceneRun], model: DenseModel, task: ObjectTask[Found], workers: int, progress: Progress
) -> Generator[tuple[SceneRun, Found], None, None]:
    """Yield batches of finished objects, scene by scene, in an order that the workers do not affect."""
    readers: dict[SceneRun, Reader] = {}

    def jobs() -> Generator[tuple[SceneRun, Window], None, None]:
        for run in (run for run in runs if run.blocks):
            readers[run] = Reader(run.mosaic, run.grid)
            yield from ((run, block) for block in run.blocks)

    def work(job: tuple[SceneRun, Window]) -> tuple[SceneRun, Window, int, Found | None, list[Piece]]:
        run, block = job
        if (prediction := predict_block(readers[run], model, block, task.margin)) is None:
            return run, block, 0, None, []
        pieces = task.find_pieces(prediction)
        valid_pixels = int(prediction.valid[prediction.core.within(prediction.window)].sum())
        finished = task.finish(run, [piece for piece in pieces if not piece.crossings])
        return run, block, valid_pixels, finished, [piece for piece in pieces if piece.crossings]

    done, total = 0, sum(block.area for run in runs for block in run.blocks)
    rows = max((run.blocks[0].shape[0] for run in runs if run.blocks), default=0) + 2 * model.card.halo
    progress(task.name, done, total)
    try:
        with (
            limited_cache([run.mosaic for run in runs], [run.grid for run in runs], rows),
            closing(map_in_order(work, jobs(), workers)) as results,
        ):
            for run, blocks in groupby(results, key=lambda result: result[0]):
                joiner = Joiner()
                for _, block, valid_pixels, finished, crossing in blocks:
                    run.valid_pixels += valid_pixels
                    if finished is not None:
                        yield run, finished
                    if joined := joiner.add(block, crossing):
                        yield run, task.finish(run, joined)
                    done += block.area
                    progress(task.name, done, total)
                if joined := joiner.finish():
                    yield run, task.finish(run, joined)
                readers.pop(run).close()
    finally:
        for reader in readers.values():
            reader.close()
