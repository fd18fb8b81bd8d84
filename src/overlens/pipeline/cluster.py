"""Run steps on the workers of a Dask cluster, which share the data and the cache through the file system."""

import threading
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from overlens.engine.cluster import Cluster, ClusterError, code_version, connect
from overlens.errors import OverlensError
from overlens.extras import require_extra
from overlens.models.lookup import STARTERS
from overlens.pipeline.cache import Cache
from overlens.pipeline.code import library_versions
from overlens.pipeline.digests import digest, file_digest
from overlens.pipeline.steps import Done, Job
from overlens.pipeline.workers import Crew

_RETURN_S = 60  # for a worker to come back, once there is none
_KEPT = "Finished steps are kept."
_one_step_at_a_time = threading.Lock()  # a worker may have several threads, and serve several runs


@contextmanager
def cluster_crew(
    cache: Cache, run_lock: str, cluster: Cluster, workers: int | None, data: Collection[Path]
) -> Iterator[Crew]:
    """`workers` is the most to use, and `data` what they have to see. Dask repeats the step of one that dies."""
    with connect(cluster, workers) as client:
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        needs, executor = _Needs(cache, run_lock, data, _installed()), client.get_executor(pure=False)
        for outcome in client.run(_check_worker, needs, on_error="return").values():
            if isinstance(outcome, OverlensError):
                raise outcome

        def start(job: Job) -> Future[Done]:
            future: Future[Done] = executor.submit(_perform, needs, job)
            return future

        def size() -> int:
            present = _workers_present(client)
            return min(present, workers or present)

        try:
            yield Crew(start, size)
        except KilledWorker as error:
            raise ClusterError(
                f"One step has ended {error.allowed_failures + 1} workers, the last at {error.last_worker.address}. "
                f"Give them more memory, or see their logs. {_KEPT}"
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise _scheduler_lost() from error
        except OverlensError:
            if cluster == "local":  # its other steps would end with it
                executor.shutdown(wait=True)
            raise


def _workers_present(client: Any) -> int:
    try:
        if not client.nthreads():
            client.wait_for_workers(1, timeout=_RETURN_S)
        return max(1, len(client.nthreads()))
    except TimeoutError:
        raise ClusterError(f"The cluster has had no workers for {_RETURN_S} s. Start some. {_KEPT}") from None
    except (OSError, RuntimeError, AttributeError) as error:  # a client that has given up has no scheduler
        raise _scheduler_lost() from error


def _scheduler_lost() -> ClusterError:
    return ClusterError(f"The connection to the Dask scheduler was lost. Run again once it is back. {_KEPT}")


@dataclass(frozen=True)
class _Needs:
    """What a worker must share with the run, or its results would be cached under keys that are not theirs."""

    cache: Cache
    run_lock: str
    data: Collection[Path]
    installed: Mapping[str, str]

    def check(self) -> None:
        require_extra("train")
        for name, version in _installed().items():
            if version != self.installed[name]:
                raise ClusterError(
                    f"It has version {version} of {name}, and this machine {self.installed[name]}. "
                    "Install the same on every machine, and start the workers again."
                )
        for path in (self.cache.folder / "runs" / self.run_lock, *self.data):
            if not path.exists():
                raise ClusterError(
                    f"It cannot see {path if path in self.data else self.cache.folder}. Keep the data and --cache on "
                    "a file system that every machine has at the same path."
                )
        if not self.cache.is_locked(self.run_lock):
            raise ClusterError(
                f"It does not see this machine's locks in {self.cache.folder}. Give a --cache on a file system that "
                "shares them, such as NFS 4."
            )


@cache
def _installed() -> dict[str, str]:
    starters = digest([file_digest(file) for file in sorted(STARTERS.glob("*.onnx"))])
    return {"overlens": code_version(), "the starters": starters, **library_versions()}


def _check_worker(needs: _Needs, dask_worker: Any) -> None:
    """Dask passes the worker to a parameter of this name."""
    try:
        needs.check()
    except (OverlensError, OSError) as error:
        raise ClusterError(f"The worker at {dask_worker.address} cannot run the steps. {error}") from None


def _perform(needs: _Needs, job: Job) -> Done:
    from distributed import get_worker

    with _one_step_at_a_time:
        _check_worker(needs, get_worker())  # it may have joined since the run began
        return needs.cache.perform(job)
