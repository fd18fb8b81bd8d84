"""Where a run's jobs are done, and where their results are kept until it ends."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from overlens.claims import claiming
from overlens.engine.cluster import Cluster, code_version, connect
from overlens.engine.dispatch import Dispatch
from overlens.engine.journal import Journal, Page
from overlens.engine.keys import key_of
from overlens.engine.packing import Packed, pack, unpack
from overlens.engine.readers import Readers
from overlens.engine.stages import Stage
from overlens.engine.workers import core_count, map_in_order
from overlens.errors import ImageryError, require_device, require_positive
from overlens.progress import Progress

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class NoValidPixelError(ImageryError):
    """Every block was read and found empty, so there is nothing to resume."""


class Compute:
    """Maps stages on threads. Within `connected` it uses the `cluster`, and within `resumable` a journal too."""

    def __init__(self, workers: int | None = None, device: str = "cpu", cluster: "Cluster | None" = None) -> None:
        require_positive(workers=workers)
        require_device(device)
        self.workers, self.device = workers or core_count(), device
        self.reused = 0  # jobs whose results came from an earlier run
        self._cluster = cluster
        self._client: Any = None
        self._journal: Journal | None = None

    @contextmanager
    def connected(self) -> Iterator[None]:
        with nullcontext() if self._cluster is None else connect(self._cluster, self.workers) as self._client:
            try:
                yield
            finally:
                self._client = None

    @contextmanager
    def resumable(self, output: Path) -> Iterator[None]:
        """Hold `output` against other runs. Its journal goes if the body succeeds, and otherwise waits for the next."""
        with claiming(output) as folder:
            self._journal = journal = Journal(folder / "journal.sqlite")
            keep = False
            try:
                with self.connected():
                    yield
            except BaseException as error:
                keep = True  # even if the journal cannot say what it holds
                if keep := not isinstance(error, NoValidPixelError) and journal.holds_results():
                    log.info("The finished blocks are kept in %s. Run the same command again to carry on.", folder)
                raise
            finally:
                self._journal = None
                journal.close(keep=keep)

    def share_cores(self, model: Any, jobs: int) -> None:
        """With fewer jobs than cores, have the spare ones work inside the network."""
        model.use_threads(1 if self._client else max(1, self.workers // max(1, jobs)))

    def map(self, stage: Stage[Any, Result], progress: Progress) -> Generator[Result, None, None]:
        """Yield each job's result, in order. Only a few jobs are started ahead, so that memory stays flat."""
        if not stage.jobs:
            return
        total, page = sum(stage.sizes), self._page(stage)
        progress(stage.name, 0, total)
        with closing(self._on_cluster(stage, page) if self._client else self._here(stage, page)) as results:
            for done, result in zip(accumulate(stage.sizes), results, strict=True):
                progress(stage.name, done, total)
                yield unpack(result) if isinstance(result, Packed) else result

    def _page(self, stage: Stage[Any, Any]) -> Page | None:
        if self._journal is None or len(stage.jobs) == 1:  # one job is not worth the time that its key takes
            return None
        page = self._journal.page(key_of(code_version(), self.device, stage.work, stage.jobs))
        if page.done:
            log.info("%s: reusing %d of %d blocks from an earlier run.", stage.name, page.done, len(stage.jobs))
        self.reused += page.done
        return page

    def _here(self, stage: Stage[Any, Any], page: Page | None) -> Generator[Any, None, None]:
        def perform(job: int) -> Any:
            if page and (kept := page.get(job)):
                return kept
            result = stage.work(readers, stage.jobs[job])
            if page:
                page.put(job, pack(result))
            return result

        with stage.gdal_cache(), Readers(stage.idle_readers) as readers:
            yield from map_in_order(perform, range(len(stage.jobs)), self.workers)

    def _on_cluster(self, stage: Stage[Any, Any], page: Page | None) -> Generator[Packed, None, None]:
        with closing(Dispatch(self._client, stage, page)) as dispatch:
            yield from dispatch.results()
