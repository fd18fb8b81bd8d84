"""Run steps in this process, or side by side in others."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from overlens.errors import OverlensError
from overlens.pipeline.cache import Cache
from overlens.pipeline.steps import Done, Job


class Crew(NamedTuple):
    """The processes that run steps. Training sets torch's seeds and threads, so each runs one at a time."""

    start: Callable[[Job], Future[Done]]
    size: Callable[[], int]  # a cluster can grow and shrink


Hire = Callable[[Cache, str], AbstractContextManager[Crew]]  # also takes the name of a lock that the run holds


@contextmanager
def local_crew(cache: Cache, run_lock: str, workers: int = 1) -> Iterator[Crew]:
    """The processes last to the end, so each imports torch once."""
    if workers == 1:
        yield Crew(partial(_at_once, cache), lambda: 1)
        return
    context = multiprocessing.get_context("spawn")  # a fork of a process with threads can hang
    listening, lifeline = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(workers, context, _serve, (listening,)) as pool:
        try:
            yield Crew(lambda job: pool.submit(cache.perform, job), lambda: workers)
        except BrokenProcessPool as error:
            raise OverlensError(
                "A worker ended abruptly, perhaps for lack of memory. Run again with fewer --workers: finished steps "
                'are kept. A script that uses several must call `run` under `if __name__ == "__main__":`.'
            ) from error
        except (KeyboardInterrupt, SystemExit):  # after a mere error, the other steps may as well finish
            lifeline.close()
            raise


def _at_once(cache: Cache, job: Job) -> Future[Done]:
    future: Future[Done] = Future()
    try:
        future.set_result(cache.perform(job))
    except OverlensError as error:
        future.set_exception(error)
    return future


def _serve(listening: Any) -> None:
    """Keep to one core, and end with the run however that ends."""

    def end_with_the_run() -> None:
        with suppress(EOFError, OSError):
            listening.recv()
        os._exit(1)

    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_run, daemon=True).start()
