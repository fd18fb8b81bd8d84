"""Files whose pixels line up, and so can be read as one picture."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from overlens.imagery.grid import Window
from overlens.imagery.source import Source

_SLACK_PX = 0.2


class Lattice:
    """Windows are in the pixels of the first file. Every file is adopted before any is looked up."""

    def __init__(self, first: Source) -> None:
        self.first = first
        self.members = [(first, Window(0, 0, first.width, first.height))]
        self._from_map = ~first.transform

    def adopt(self, source: Source) -> bool:
        """Add the file if its pixels line up with the others'."""
        to_first = self._from_map @ source.transform
        left, top = round(to_first.c), round(to_first.f)
        for col, row in ((0, 0), (source.width, 0), (0, source.height)):
            x, y = to_first @ (col, row)
            if max(abs(x - left - col), abs(y - top - row)) > _SLACK_PX:
                return False
        self.members.append((source, Window(left, top, left + source.width, top + source.height)))
        return True

    @cached_property
    def extent(self) -> Window:
        lefts, tops, rights, bottoms = zip(*(place for _, place in self.members), strict=True)
        return Window(min(lefts), min(tops), max(rights), max(bottoms))

    def pieces(self, window: Window) -> Iterator[tuple[int, Source, Window, Window]]:
        """Yield each file in a window, the first last: its number, itself, its part, and that in its own pixels."""
        for number in sorted(self._index.query(window.box).tolist(), reverse=True):
            source, place = self.members[number]
            if (part := window.clipped(place)).area:
                yield number, source, part, part.moved(-place.left, -place.top)

    @cached_property
    def _index(self) -> Any:
        return shapely.STRtree(shapely.box(*np.transpose([place for _, place in self.members])))
