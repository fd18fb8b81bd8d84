"""Work out where the footprints of one block lie in each strip."""

from collections.abc import Mapping

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.imagery.alignment import Edges, find_edges, measure_shift
from overlens.imagery.reader import Image

_MAX_LEAN_M = 9  # how far roofs can move against the ground between two look angles


class Offsets:
    """Shifts in grid pixels, each measured when it is first needed. Strips are known by their numbers.

    `anchors` are the first before-strip and the first after-strip, through which the others can be placed.
    Without a `drawing` of the footprints, nothing is measured.
    """

    def __init__(
        self,
        drawing: Pixels | None,
        images: Mapping[int, Image | None],
        anchors: list[int],
        gsd: float,
        borrowed: Mapping[int, Floats],
    ) -> None:
        self._footprints = None if drawing is None else find_edges(drawing, None, gsd)
        self._images = images
        self._anchors = anchors
        self._gsd = gsd
        self._borrowed = borrowed
        self._edges: dict[int, Edges] = {}
        self._shifts: dict[tuple[int | None, int], Floats | None] = {}

    def applied(self, strip: int) -> Floats:
        known = self.known(strip)
        return np.zeros(2) if known is None else known

    def known(self, strip: int) -> Floats | None:
        """Return the offset that is measured here, or else borrowed from nearby."""
        measured = self.measured(strip)
        return self._borrowed.get(strip) if measured is None else measured

    def measured(self, strip: int) -> Floats | None:
        """Return how far the strip shows the buildings from their footprints; None if this block cannot tell."""
        fit, first = self._shift(None, strip), self._anchors[0]
        if fit is not None and strip == first:
            return fit
        for other in (anchor for anchor in self._anchors if anchor != strip):
            if (start := self._shift(None, other)) is not None and (step := self._shift(other, strip)) is not None:
                # The footprints' own fit follows the roofs. Far from the ground's shift, it has found other houses.
                leans = fit is not None and np.hypot(*(fit - start - step)) * self._gsd <= _MAX_LEAN_M
                return fit if leans else start + step
        if fit is None and strip != first and (step := self._shift(first, strip)) is not None:
            return self.applied(first) + step
        return fit

    def between(self, before: int, after: int) -> Floats | None:
        """Return how far `after` shows the ground from where `before` does; None if that is not known."""
        if (shift := self._shift(before, after)) is not None:
            return shift
        start, end = self.known(before), self.known(after)
        return None if start is None or end is None else end - start

    def _shift(self, first: int | None, second: int) -> Floats | None:
        """None stands for the footprints."""
        if self._footprints is None:
            return None
        if (first, second) not in self._shifts:
            edges = self._footprints if first is None else self._edges_of(first)
            self._shifts[first, second] = measure_shift(edges, self._edges_of(second))
        return self._shifts[first, second]

    def _edges_of(self, strip: int) -> Edges:
        if strip not in self._edges:
            image = self._images[strip]
            assert image is not None
            self._edges[strip] = find_edges(cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY), image.valid, self._gsd)
        return self._edges[strip]
