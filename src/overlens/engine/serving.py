"""A worker's side of a cluster: hold a stage, with its model and its files open, and do its jobs."""

import logging
import pickle
import threading
import time
import traceback
from functools import partial
from typing import Any

import rasterio.env

from overlens.engine.cluster import ClusterError
from overlens.engine.packing import pack
from overlens.engine.readers import Readers
from overlens.engine.stages import Stage
from overlens.errors import OverlensError
from overlens.imagery.grid import Grid
from overlens.imagery.identity import fingerprint
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader
from overlens.imagery.retries import start_afresh
from overlens.links import without_secrets

log = logging.getLogger(__name__)

_ABANDONED_S = 60  # a client that was killed never says so. One that was only slow sends its stage again.


class _Held:
    """A stage, which is opened by its first job, because a worker's event loop must not wait for that."""

    def __init__(self, parcel: bytes) -> None:
        self._parcel, self._opening = parcel, threading.Lock()
        self.readers: Readers | None = None
        self._running: list[int] = []
        self._used = time.monotonic()

    @property
    def abandoned(self) -> bool:
        return not self._running and time.monotonic() - self._used > _ABANDONED_S

    def perform(self, job: int) -> Any:
        self._running.append(job)
        try:
            readers = self._open()
            return self._stage.work(readers, self._stage.jobs[job])
        finally:
            self._used = time.monotonic()
            self._running.remove(job)

    def _open(self) -> Readers:
        with self._opening:
            if self.readers is None:
                self._stage, fingerprints = pickle.loads(self._parcel)
                self.readers = Readers(self._stage.idle_readers, partial(_checked_reader, fingerprints))
                self._parcel = b""
                rasterio.env.set_gdal_config("GDAL_CACHEMAX", self._stage.gdal_cache().options["GDAL_CACHEMAX"])
            return self.readers


def _checked_reader(fingerprints: dict[Mosaic, str], mosaic: Mosaic, grid: Grid) -> Reader:
    from distributed import get_worker

    if mosaic in fingerprints and fingerprint(mosaic) != fingerprints[mosaic]:
        raise ClusterError(
            f"The worker at {get_worker().address} does not see the same {mosaic.name} as this machine. "
            "Put it, with the files that belong to it, at that path on every machine, or give a URL."
        )
    for source in mosaic.sources:
        start_afresh(source.path)  # a worker outlives a run, and GDAL's cache of a URL would too
    return Reader(mosaic, grid)


_held: dict[str, _Held] = {}


def wrap(stage: Stage[Any, Any]) -> bytes:
    """Return the parcel for `receive`. It holds any signed URL whole, so it must reach no file and no log."""
    return pickle.dumps((stage, {mosaic: fingerprint(mosaic) for mosaic in dict(stage.scenes)}))


def holds(token: str) -> bool:
    return token in _held


def receive(token: str, parcel: bytes) -> None:
    _held[token] = _Held(parcel)
    threading.Thread(target=_forget_once_abandoned, args=(token,), daemon=True).start()


def _forget_once_abandoned(token: str) -> None:
    while (held := _held.get(token)) and not held.abandoned:
        del held  # or its model would outlast `forget`
        time.sleep(_ABANDONED_S / 10)
    forget(token)


def forget(token: str) -> None:
    if (held := _held.pop(token, None)) and held.readers:
        held.readers.close()


def perform(token: str, job: int) -> bytes | OverlensError | None:
    """Return the packed result, or what is wrong with the input; None if this worker has yet to get the stage."""
    if (held := _held.get(token)) is None:
        return None
    try:
        return bytes(pack(held.perform(job)))
    except OverlensError as error:
        return type(error)(str(error))  # without its causes, which can quote a signed URL
    except Exception as error:  # Dask would log it as it is
        log.error("%s", without_secrets(traceback.format_exc()))
        return ClusterError(f"A worker failed on a block: {without_secrets(repr(error))}. Its log says more.")
