"""Read small windows of many scenes, in any order."""

import threading

import cv2
import numpy as np

from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Image, Reader

_OPEN = 8
_BLACK, _COLLAR = (np.zeros(3), np.full(3, 6.0)), np.ones((7, 7), dtype=np.uint8)


class Readers:
    """Keeps the last few scenes open. Threads take turns."""

    def __init__(self) -> None:
        self._readers: dict[tuple[int, Grid], Reader] = {}
        self._lock = threading.Lock()

    def read(self, mosaic: Mosaic, grid: Grid, window: Window) -> Image | None:
        """Wide areas of black are no data too, since a JPEG has no other way to say so."""
        with self._lock:
            key = (id(mosaic), grid)
            self._readers[key] = reader = self._readers.pop(key, None) or Reader(mosaic, grid)
            if len(self._readers) > _OPEN:
                self._readers.pop(next(iter(self._readers))).close()
            if (image := reader.read(window)) is None:
                return None
        collar = cv2.morphologyEx(cv2.inRange(image.pixels, *_BLACK), cv2.MORPH_OPEN, _COLLAR)
        return Image(image.pixels, image.valid & (collar == 0))

    def close(self) -> None:
        with self._lock:
            while self._readers:
                self._readers.popitem()[1].close()
