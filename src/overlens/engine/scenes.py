"""Work through the blocks of many scenes, on threads."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from overlens.engine.workers import map_in_order
from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader, limited_cache
from overlens.progress import Progress

Result = TypeVar("Result")


@dataclass(eq=False)
class SceneRun:
    """One mosaic's share of a run."""

    mosaic: Mosaic
    grid: Grid
    blocks: list[Window]
    valid_pixels: int = 0  # counted as the blocks finish


AnyRun = TypeVar("AnyRun", bound=SceneRun)


def run_blocks(
    runs: Sequence[AnyRun],
    work: Callable[[AnyRun, Reader, Window], Result],
    *,
    halo: int,
    workers: int,
    progress: Progress,
    stage: str,
) -> Generator[tuple[AnyRun, Window, Result], None, None]:
    """Yield what `work` makes of each block, in the order of the plan. Only the scenes at hand are open."""
    readers: dict[AnyRun, Reader] = {}

    def jobs() -> Generator[tuple[AnyRun, Window], None, None]:
        for run in (run for run in runs if run.blocks):
            readers[run] = Reader(run.mosaic, run.grid)
            yield from ((run, block) for block in run.blocks)

    done, total = 0, sum(block.area for run in runs for block in run.blocks)
    rows = max((run.blocks[0].shape[0] for run in runs if run.blocks), default=0) + 2 * halo
    results = map_in_order(lambda job: (*job, work(job[0], readers[job[0]], job[1])), jobs(), workers)
    progress(stage, done, total)
    try:
        with limited_cache([run.mosaic for run in runs], [run.grid for run in runs], rows), closing(results):
            for run, block, result in results:
                if block == run.blocks[-1]:
                    readers.pop(run).close()
                yield run, block, result
                done += block.area
                progress(stage, done, total)
    finally:
        for reader in readers.values():
            reader.close()
