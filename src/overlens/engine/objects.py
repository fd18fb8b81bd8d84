"""Run a dense model over whole mosaics, and hand over each object once and whole."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

from overlens.engine.blocks import DenseModel, Prediction, predict_block
from overlens.engine.joining import Joiner, Piece
from overlens.engine.scenes import SceneRun, run_blocks
from overlens.imagery.grid import Window
from overlens.imagery.reader import Reader
from overlens.progress import Progress

Found = TypeVar("Found")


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

    def work(run: SceneRun, reader: Reader, block: Window) -> tuple[int, Found | None, list[Piece]]:
        if (prediction := predict_block(reader, model, block, task.margin)) is None:
            return 0, None, []
        pieces = task.find_pieces(prediction)
        valid_pixels = int(prediction.valid[prediction.core.within(prediction.window)].sum())
        finished = task.finish(run, [piece for piece in pieces if not piece.crossings])
        return valid_pixels, finished, [piece for piece in pieces if piece.crossings]

    results = run_blocks(runs, work, halo=model.card.halo, workers=workers, progress=progress, stage=task.name)
    with closing(results):
        for run, blocks in groupby(results, key=lambda result: result[0]):
            joiner = Joiner()
            for _, block, (valid_pixels, finished, crossing) in blocks:
                run.valid_pixels += valid_pixels
                if finished is not None:
                    yield run, finished
                if joined := joiner.add(block, crossing):
                    yield run, task.finish(run, joined)
            if joined := joiner.finish():
                yield run, task.finish(run, joined)
