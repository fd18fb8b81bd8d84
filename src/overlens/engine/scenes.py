"""Work through the blocks of many scenes."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from overlens.engine.compute import Compute
from overlens.engine.readers import Readers
from overlens.engine.stages import Stage
from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic
from overlens.progress import Progress

Result = TypeVar("Result")

_IDLE_READERS = 2  # scenes come one after another, and an open photo is held decoded


@dataclass(eq=False)
class SceneRun:
    """One mosaic's share of a run."""

    mosaic: Mosaic
    grid: Grid
    blocks: list[Window]
    valid_pixels: int = 0  # counted as the blocks finish


AnyRun = TypeVar("AnyRun", bound=SceneRun)


def run_blocks(
    name: str,
    runs: Sequence[AnyRun],
    work: Callable[[Readers, AnyRun, Window], tuple[int, Result]],
    model: Any,
    compute: Compute,
    progress: Progress,
) -> Generator[tuple[AnyRun, Window, Result], None, None]:
    """Yield what `work`, which runs `model`, makes of each block, in order. It also counts the valid pixels."""
    jobs = [(run, block) for run in runs for block in run.blocks]
    rows = max((run.blocks[0].shape[0] for run in runs if run.blocks), default=0) + 2 * model.card.halo
    scenes = [(run.mosaic, run.grid) for run in runs if run.blocks]
    sizes = [block.area for _, block in jobs]
    stage = Stage(name, partial(_on_block, work), jobs, sizes, scenes, rows, _IDLE_READERS)
    compute.share_cores(model, len(jobs))
    with closing(compute.map(stage, progress)) as results:
        for (run, block), (valid_pixels, result) in zip(jobs, results, strict=True):
            run.valid_pixels += valid_pixels
            yield run, block, result


def _on_block(work: Callable[..., Result], readers: Readers, job: tuple[SceneRun, Window]) -> Result:
    return work(readers, *job)
