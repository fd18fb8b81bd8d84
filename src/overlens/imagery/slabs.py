"""Read a striped file in low slabs of its full width, which are kept once they are reduced.

Every window of such a file decodes whole rows. Those under a row of blocks can stay in GDAL's cache, but with fine
imagery they are too many, and each block would decode them all again.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product

from overlens.arrays import Pixels
from overlens.imagery.grid import Window
from overlens.imagery.source import Source

_ROW_OF_BLOCKS_PX = 1024
_CACHED_BYTES = 100 << 20


def needs_slabs(source: Source, factor: float) -> bool:
    """Whether a file does, on a grid whose pixels are `factor` times as large as those at its full resolution."""
    return factor > 1.99 and source.strip_bytes(_ROW_OF_BLOCKS_PX * factor) > _CACHED_BYTES


@dataclass
class _Slab:
    window: Window
    lock: threading.Lock = field(default_factory=threading.Lock)
    done: bool = False
    found: tuple[Pixels, Pixels] | None = None


class Slabs:
    """Fixed pieces of `extent`, for any number of threads."""

    def __init__(self, extent: Window, rows: int, cols: int) -> None:
        self._extent, self._rows, self._cols = extent, rows, cols
        self._kept: OrderedDict[Window, _Slab] = OrderedDict()
        self._lock = threading.Lock()

    def under(
        self, window: Window, read: Callable[[Window], tuple[Pixels, Pixels] | None]
    ) -> Iterator[tuple[Window, tuple[Pixels, Pixels] | None]]:
        """Yield the slabs that a window touches, with what `read` makes of each."""
        slabs = self._take(window)
        # Threads that need the same slabs share the work: each first reads those that no other is at.
        for wait, slab in product((False, True), slabs):
            if slab.lock.acquire(blocking=wait):
                try:
                    if not slab.done:
                        slab.found, slab.done = read(slab.window), True
                finally:
                    slab.lock.release()
        return ((slab.window, slab.found) for slab in slabs)

    def _take(self, window: Window) -> list[_Slab]:
        extent, rows, cols = self._extent, self._rows, self._cols
        left, top, right, bottom = window.clipped(extent)
        tops = range(top - (top - extent.top) % rows, bottom, rows)
        lefts = range(left - (left - extent.left) % cols, right, cols)
        windows = [Window(x, y, x + cols, y + rows).clipped(extent) for y, x in product(tops, lefts)]
        with self._lock:
            slabs = [self._kept.pop(each, _Slab(each)) for each in windows]
            # A few more stay, for a block of the row above that is still to start.
            room = max(len(tops), _ROW_OF_BLOCKS_PX // rows) * len(lefts) * 5 // 4
            while slabs and len(self._kept) + len(slabs) > room:
                self._kept.popitem(last=False)
            self._kept.update(zip(windows, slabs, strict=True))
        return slabs
