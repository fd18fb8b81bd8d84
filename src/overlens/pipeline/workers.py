"""Run steps in this process, or side by side in others."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.pipeline.cache import Cache
from overlens.pipeline.steps import Done

Start = Callable[[str, str, Mapping[str, Any]], Future[Done]]  # takes the arguments of `Cache.perform`


@contextmanager
def starting(cache: Cache, workers: int) -> Iterator[Start]:
    """Yield a function that starts a step. The processes last to the end, so each imports torch once."""
    if workers == 1:
        yield lambda *step: _at_once(cache, *step)
        return
    context = multiprocessing.get_context("spawn")  # a fork of a process with threads can hang
    listening, lifeline = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(workers, context, _serve, (listening,)) as pool:
        try:
            yield lambda *step: pool.submit(_perform, cache.folder, *step)
        except BrokenProcessPool as error:
            raise OverlensError(
                "A worker ended abruptly, perhaps for lack of memory. Run again with fewer --workers: finished steps "
                'are kept. A script that uses several must call `run` under `if __name__ == "__main__":`.'
            ) from error
        except (KeyboardInterrupt, SystemExit):  # after a mere error, the other steps may as well finish
            lifeline.close()
            raise


def _at_once(cache: Cache, key: str, action: str, arguments: Mapping[str, Any]) -> Future[Done]:
    future: Future[Done] = Future()
    try:
        future.set_result(cache.perform(key, action, arguments))
    except OverlensError as error:
        future.set_exception(error)
    return future


def _perform(folder: Path, key: str, action: str, arguments: Mapping[str, Any]) -> Done:
    return Cache(folder).perform(key, action, arguments)


def _serve(listening: Any) -> None:
    """Keep to one core, and end with the run however that ends."""

    def end_with_the_run() -> None:
        with suppress(EOFError, OSError):
            listening.recv()
        os._exit(1)

    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_run, daemon=True).start()
