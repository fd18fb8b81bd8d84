"""The client's side of a cluster: hand out a stage's jobs, and collect their results in order.

Each worker is sent the whole stage once, model and all. A task is then only the stage's token and a job's number,
so that no URL or shape reaches Dask's keys or logs.
"""

import logging
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from overlens.engine import serving
from overlens.engine.cluster import ClusterError, require_same_version
from overlens.engine.journal import Page
from overlens.engine.packing import Packed
from overlens.engine.stages import Stage
from overlens.errors import OverlensError
from overlens.links import without_secrets

log = logging.getLogger(__name__)

_JOBS_AHEAD_PER_THREAD = 4
_CHECK_EVERY_S = 1
_PATIENCE_S = 60  # time enough for a lost worker to be started again


class Dispatch:
    def __init__(self, client: Any, stage: Stage[Any, Any], page: Page | None) -> None:
        from distributed import as_completed

        self._client, self._count, self._page = client, len(stage.jobs), page
        self._token, self._parcel = uuid.uuid4().hex, serving.wrap(stage)
        self._started = 0
        self._running: dict[Any, int] = {}  # each future's job
        self._finished: dict[int, Packed] = {}
        self._arrivals: Any = as_completed(loop=client.loop, with_results=True, raise_errors=False)  # type: ignore[no-untyped-call]
        self._threads, self._checked, self._alive = 0, -float("inf"), time.monotonic()

    def results(self) -> Iterator[Packed]:
        try:
            self._deliver()
            for job in range(self._count):
                self._attend(job)
                while job not in self._finished:
                    with self._arrivals.thread_condition:
                        self._arrivals.thread_condition.wait_for(self._arrivals.has_ready, _CHECK_EVERY_S)
                    self._attend(job)
                yield self._finished.pop(job)
        except Exception as error:
            # What a client that has lost its scheduler raises depends on when it did.
            gone = isinstance(error, OSError | CancelledError) or self._client.status != "running"
            if isinstance(error, OverlensError) or not gone:
                raise
            raise ClusterError("The connection to the cluster was lost. Check its scheduler.") from None

    def close(self) -> None:
        """Leave nothing of the stage on the cluster."""
        self._arrivals.clear()
        with suppress(OSError):
            if self._client.status == "running":
                self._client.cancel(list(self._running))
                self._client.run(serving.forget, self._token, on_error="ignore")

    def _deliver(self) -> None:
        """Send the stage to the workers that lack it."""
        require_same_version(self._client)
        holding = self._client.run(serving.holds, self._token, on_error="ignore")
        if lacking := [worker for worker, holds in holding.items() if not holds]:
            self._client.run(serving.receive, self._token, self._parcel, workers=lacking, on_error="ignore")

    def _check_workers(self) -> None:
        """Count the cluster's threads, and give up on one that has long been unable to return anything."""
        if (now := time.monotonic()) - self._checked < _CHECK_EVERY_S:
            return
        threads = sum(self._client.nthreads().values())
        if self._threads and not threads:
            log.warning("The cluster has lost all its workers. Waiting %d s for one.", _PATIENCE_S)
        self._threads, self._checked = threads, now
        # Dask does not try again to fetch a result if its connection drops.
        if threads and not (self._running and all(future.done() for future in self._running)):
            self._alive = now
        elif now - self._alive > _PATIENCE_S:
            cause = "has stopped sending results" if threads else "has no workers left"
            raise ClusterError(f"The cluster {cause}. Check it, and run the same command again.")

    def _attend(self, awaited: int) -> None:
        """Take in what has arrived, and start the jobs that are not too far past the one that is awaited."""
        self._collect()
        self._check_workers()
        jobs = range(self._started, min(self._count, awaited + _JOBS_AHEAD_PER_THREAD * self._threads))
        # They go out in lots, which cost the scheduler far less than as many single ones.
        if jobs and (len(jobs) >= self._threads or jobs.stop == self._count):
            self._started = jobs.stop
            self._finished |= {job: kept for job in jobs if self._page and (kept := self._page.get(job))}
            self._submit([job for job in jobs if job not in self._finished])

    def _submit(self, jobs: list[int]) -> None:
        if jobs:
            keys = [f"overlens-{uuid.uuid4().hex}" for _ in jobs]
            futures = self._client.map(serving.perform, [self._token] * len(jobs), jobs, key=keys)
            self._running.update(zip(futures, jobs, strict=True))
            self._arrivals.update(futures)

    def _collect(self) -> None:
        again = []
        for future, reply in self._arrivals.next_batch(block=False):
            self._alive = time.monotonic()
            job, status = self._running.pop(future), future.status
            if isinstance(reply, bytes):
                self._finished[job] = Packed(reply)
                if self._page:
                    self._page.put(job, self._finished[job])
            elif reply is None:  # from a worker that has just joined
                again.append(job)
            else:
                raise self._failure(reply[1] if status == "error" else reply)
            future.release()
        if again:
            self._deliver()
            self._submit(again)

    def _failure(self, error: BaseException) -> BaseException:
        from distributed import KilledWorker

        if isinstance(error, OverlensError | CancelledError):
            return error
        if isinstance(error, KilledWorker):
            return ClusterError(
                "One block has ended several workers, perhaps for lack of memory. Give them more, or a smaller --tile."
            )
        require_same_version(self._client)
        return ClusterError(f"The cluster failed on a block: {without_secrets(repr(error))}. Its logs say more.")
