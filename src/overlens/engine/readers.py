"""Read many mosaics from any number of threads, with the files of only the latest few open."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Image, Reader

MOST_IDLE = 12


@dataclass(eq=False)
class _Slot:
    reader: Reader | None = None
    opening: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0

    def close(self) -> None:
        if self.reader:
            self.reader.close()


class Readers:
    """A reader is made once, because fitting its stretch is slow. Only its files are closed and opened again."""

    def __init__(self, most_idle: int = MOST_IDLE, make: Callable[[Mosaic, Grid], Reader] = Reader) -> None:
        self._most_idle, self._make = most_idle, make
        self._slots: defaultdict[tuple[Mosaic, Grid], _Slot] = defaultdict(_Slot)
        self._idle: list[_Slot] = []  # the latest last
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            for slot in self._slots.values():
                slot.close()

    def read(self, mosaic: Mosaic, grid: Grid, window: Window) -> Image | None:
        with self.borrow(mosaic, grid) as reader:
            return reader.read(window)

    @contextmanager
    def borrow(self, mosaic: Mosaic, grid: Grid) -> Iterator[Reader]:
        with self._lock:
            slot = self._slots[mosaic, grid]
            slot.users += 1
            self._idle = [other for other in self._idle if other is not slot]
        try:
            with slot.opening:
                slot.reader = slot.reader or self._make(mosaic, grid)
            yield slot.reader
        finally:
            with self._lock:
                slot.users -= 1
                if not slot.users:
                    self._idle.append(slot)
                if len(self._idle) > self._most_idle:
                    self._idle.pop(0).close()
