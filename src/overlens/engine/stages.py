"""A stage of a run: one pure function, and the jobs to map it over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from overlens.engine.readers import MOST_IDLE, Readers
from overlens.imagery.grid import Grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import limited_cache

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Stage(Generic[Job, Result]):
    """To be resumed or sent to a cluster, `work` must be a module's function or a `partial` of one.

    Its results must then be such as `packing` can store.
    """

    name: str
    work: Callable[[Readers, Job], Result]
    jobs: Sequence[Job]
    sizes: Sequence[int]  # of each job, in any unit, for the progress
    scenes: Sequence[tuple[Mosaic, Grid]]  # that the jobs read
    rows: int  # of a grid, that one row of jobs reads
    idle_readers: int = MOST_IDLE  # how many scenes stay open while no job is reading them

    def gdal_cache(self) -> Any:
        scenes = dict.fromkeys(self.scenes)
        return limited_cache([mosaic for mosaic, _ in scenes], [grid for _, grid in scenes], self.rows)
