"""Read raw pixels from files, on many threads, with a bounded number of files open."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar

import rasterio

from overlens.arrays import Mask, Pixels
from overlens.errors import ImageryError
from overlens.imagery.complaints import GDAL_ERRORS, heeding_damage
from overlens.imagery.decoding import decode
from overlens.imagery.grid import Window
from overlens.imagery.opening import gdal_settings, is_remote, open_dataset
from overlens.imagery.photos import UPRIGHT, decode_whole
from overlens.imagery.remote import network_settings, patience
from overlens.imagery.retries import forget_failed_members, patiently, require_fresh, start_afresh, unreadable
from overlens.imagery.source import Source

Result = TypeVar("Result")

_failed: set[str] = set()  # the paths that could not be read


class _NoLongerOpens(ImageryError):
    pass


@dataclass
class _Handle:
    dataset: Any = None
    closing: ExitStack = field(default_factory=ExitStack)
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0


class Handles:
    """Open files. A GDAL handle serves one thread at a time."""

    def __init__(self, most_open: int = 64) -> None:
        self._most_open = most_open
        self._open: OrderedDict[tuple[str, int], _Handle] = OrderedDict()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def read(self, source: Source, window: Window) -> tuple[Pixels, Mask] | None:
        """Return the chosen bands as stored, and where they are valid; None if they are nowhere valid."""
        return self.use(source, window, lambda dataset: decode(dataset, source, window))

    def use(self, source: Source, window: Window, read: Callable[[Any], Result]) -> Result:
        """Return what `read` makes of a window of the file's dataset. An error names that place."""

        def attempt() -> Result:
            with self._lend(source) as dataset:
                return read(dataset)

        place = partial(_place, source, window)
        try:
            return patiently(attempt, source.path, remote=source.storage.remote, place=place)
        except _NoLongerOpens as error:
            raise ImageryError(f"{source.name} cannot be read{place()}. {error}") from None

    def close(self) -> None:
        self._close_idle(keep=0)

    @contextmanager
    def borrow(self, source: Source) -> Iterator[Any]:
        """Yield the file's rasterio dataset, upright, for this thread alone."""
        try:
            with self._lend(source) as dataset:
                yield dataset
        except GDAL_ERRORS as error:
            if source.storage.remote:
                start_afresh(source.path)
            raise unreadable(source.path, error, remote=source.storage.remote) from None

    @contextmanager
    def _lend(self, source: Source) -> Iterator[Any]:
        # Threads share a striped file's handle, and so its cache: each strip is then decoded once.
        shared = source.storage.strip or source.orientation != UPRIGHT
        key = (source.path, 0 if shared else threading.get_ident())
        with self._lock:
            handle = self._open.setdefault(key, _Handle())
            self._open.move_to_end(key)
            handle.users += 1
        try:
            with handle.lock, gdal_settings(), _network_settings(source):
                try:
                    with heeding_damage():
                        if handle.dataset is None:
                            handle.dataset = _open(source, handle.closing)
                        yield handle.dataset
                except GDAL_ERRORS:
                    handle.dataset = None
                    handle.closing.close()
                    _failed.add(source.path)
                    raise
        finally:
            with self._lock:
                handle.users -= 1
            if len(self._open) > self._most_open:
                self._close_idle(keep=self._most_open)

    def _close_idle(self, keep: int) -> None:
        with self._lock:
            idle = [key for key, handle in self._open.items() if not handle.users]
            for key in idle[: max(0, len(self._open) - keep)]:
                self._open.pop(key).closing.close()


def _network_settings(source: Source) -> Any:
    if not source.storage.remote:
        return nullcontext()
    # A VRT on this machine keeps its sidecars, wherever its members are.
    return network_settings() if is_remote(source.path) else rasterio.Env(**patience())


def _open(source: Source, closing: ExitStack) -> Any:
    try:
        require_fresh(source.path, source.opened)
        if source.storage.virtual and (source.storage.remote or source.path in _failed):
            forget_failed_members()
        if source.orientation == UPRIGHT and not source.large_photo:
            return open_dataset(source.path, closing)
        with ExitStack() as stored:
            return decode_whole(open_dataset(source.path, stored), source.orientation, closing)
    except ImageryError as error:
        raise _NoLongerOpens(error) from None


def _place(source: Source, window: Window) -> str:
    (rows, cols), (across, down) = window.shape, source.step
    x, y = source.transform @ (window.left, window.top)
    on_map = f" (x {x:.9g}, y {y:.9g})" if source.placed_by else ""
    corner = f"column {window.left * across:.0f}, row {window.top * down:.0f}{on_map}"
    return f" near {corner}, in the {cols * across:.0f} x {rows * down:.0f} pixels that start there"
