"""Read raw pixels from files, on many threads, with a bounded number of files open."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import numpy as np
import rasterio.windows
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import RasterioError

from overlens.arrays import Mask, Pixels
from overlens.errors import ImageryError
from overlens.imagery.grid import Window
from overlens.imagery.opening import is_remote, start_afresh
from overlens.imagery.photos import UPRIGHT, decode_whole
from overlens.imagery.remote import network_settings, pauses
from overlens.imagery.source import Source, gdal_settings, open_dataset
from overlens.links import without_secrets

_FILL_BELOW, _FILL_ABOVE = -9999, 1e30


@dataclass
class _Handle:
    dataset: Any = None
    remote: bool = False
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
        failures = 0
        while True:
            try:
                with self._lend(source) as dataset:
                    return _read(dataset, source, window)
            except ImageryError as error:  # it no longer opens
                raise ImageryError(f"{source.name} cannot be read{_place(source, window)}. {error}") from None
            except RasterioError as error:
                if not (is_remote(source.path) and (waits := pauses()[failures:])):
                    raise _unreadable(source, error, _place(source, window)) from None
            time.sleep(waits[0])
            failures += 1

    def close(self) -> None:
        self._close_idle(keep=0)

    @contextmanager
    def borrow(self, source: Source) -> Iterator[Any]:
        """Yield the file's rasterio dataset, upright, for this thread alone."""
        try:
            with self._lend(source) as dataset:
                yield dataset
        except RasterioError as error:
            raise _unreadable(source, error) from None  # GDAL's own words can quote a signed URL

    @contextmanager
    def _lend(self, source: Source) -> Iterator[Any]:
        # Threads share a striped file's handle, and so its cache: each strip is then decoded once.
        key = (source.path, 0 if source.striped or source.orientation != UPRIGHT else threading.get_ident())
        with self._lock:
            handle = self._open.setdefault(key, _Handle())
            self._open.move_to_end(key)
            handle.users += 1
        try:
            with handle.lock, gdal_settings():
                if handle.dataset is None:
                    handle.dataset, handle.remote = _open(source, handle.closing), is_remote(source.path)
                try:
                    with network_settings() if handle.remote else nullcontext():
                        yield handle.dataset
                except RasterioError:
                    handle.dataset = None
                    handle.closing.close()
                    start_afresh(source.path)
                    raise
        finally:
            with self._lock:
                handle.users -= 1
            self._close_idle(keep=self._most_open)

    def _close_idle(self, keep: int) -> None:
        with self._lock:
            idle = [key for key, handle in self._open.items() if not handle.users]
            for key in idle[: max(0, len(self._open) - keep)]:
                self._open.pop(key).closing.close()


def is_measurement(values: Pixels) -> Mask:
    """Sensors never record NaN or -9999. Those are fill."""
    return np.asarray((values > _FILL_BELOW) & (values < _FILL_ABOVE))


def _open(source: Source, closing: ExitStack) -> Any:
    if source.orientation == UPRIGHT and not source.large_photo:
        return open_dataset(source.path, closing)
    with ExitStack() as stored:
        return decode_whole(open_dataset(source.path, stored), source.orientation, closing)


def _place(source: Source, window: Window) -> str:
    (rows, cols), (across, down) = window.shape, source.step
    x, y = source.transform @ (window.left, window.top)
    on_map = f" (x {x:.9g}, y {y:.9g})" if source.placed_by else ""
    corner = f"column {window.left * across:.0f}, row {window.top * down:.0f}{on_map}"
    return f" near {corner}, in the {cols * across:.0f} x {rows * down:.0f} pixels that start there"


def _unreadable(source: Source, error: RasterioError, place: str = "") -> ImageryError:
    remedy = (
        "The connection keeps failing, or the file is damaged. Run the command again, or download the file."
        if is_remote(source.path)
        else "The file is damaged or incomplete: get a new copy."
    )
    cause = without_secrets(str(error.__cause__ or error)).rstrip(". ")
    return ImageryError(f"{source.path} cannot be read{place}: {cause}. {remedy}")


def _read(dataset: Any, source: Source, window: Window) -> tuple[Pixels, Mask] | None:
    (rows, cols), (across, down) = window.shape, source.step
    stored = rasterio.windows.Window(window.left * across, window.top * down, cols * across, rows * down)
    where = {"window": stored, "resampling": Resampling.average}
    indexes, tags = source.bands.indexes, dataset.colorinterp
    flags = dataset.mask_flag_enums[indexes[0] - 1]

    if ColorInterp.alpha in tags and (alpha := tags.index(ColorInterp.alpha) + 1) not in indexes:
        valid = dataset.read(alpha, out_shape=(rows, cols), **where) > 0
    elif MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
        valid = dataset.read_masks(indexes[0], out_shape=(rows, cols), **where) > 0
    else:
        valid = np.ones((rows, cols), dtype=bool)
    if not valid.any():
        return None

    planes = dataset.read(indexes, out_shape=(len(indexes), rows, cols), **where)
    if dataset.nodata is not None:
        recorded = planes != dataset.nodata
        # One black or saturated band is still a picture. A value such as -9999 in any band is not.
        valid &= recorded.any(axis=0) if dataset.nodata in (0, 255) else recorded.all(axis=0)
    if tags[indexes[0] - 1] == ColorInterp.palette:
        colours = np.array(list(dataset.colormap(indexes[0]).values()), dtype=np.uint8)
        rgba = colours.take(planes[0], axis=0, mode="clip")
        planes, valid = np.moveaxis(rgba[..., :3], 2, 0), valid & (rgba[..., 3] > 0)
    if planes.dtype != np.uint8:
        # Zero in every band is fill too, and would skew the stretch.
        valid &= is_measurement(planes).all(axis=0) & planes.any(axis=0)
        planes = np.where(valid, planes, 0).astype(np.float32, copy=False)
    further = [
        np.where(valid, np.nan_to_num(dataset.read(band, out_shape=(rows, cols), **where)) if band else 0, 0)
        for band in source.bands.further
    ]
    return cv2.merge([*planes] * (3 // len(planes)) + [band.astype(planes.dtype) for band in further]), valid
