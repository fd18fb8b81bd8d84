"""Find room for objects on a background."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats
from overlens.synthesis.composing.parts import Composite, Piece

_TRIES, _CHOICES = 24, 3


class Site:
    def __init__(self, background: Composite, taken: Sequence[Any]) -> None:
        self._valid, self._size = background.valid, np.array(background.valid.shape[::-1])
        grey = cv2.cvtColor(background.pixels, cv2.COLOR_RGB2GRAY)
        self._busy = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), dtype=np.uint8))
        self.diagonal = float(np.hypot(*self._size))
        self._taken = list(taken)
        self._group: list[Piece] = []

    def shows(self, point: Floats) -> bool:
        return bool(((point > 0) & (point < self._size)).all())

    def start_group(self, piece: Piece, rng: np.random.Generator) -> Piece | None:
        """Stand a piece clear of all before it, on the plainest of a few places so that it is seldom on a house."""
        self._taken += (each.footprint | each.label.outline.envelope for each in self._group)
        self._group = []
        low, high = np.reshape(piece.label.outline.bounds, (2, 2))
        if (high - low > self._size).any():
            return None
        choices = []
        for offset in rng.uniform(-low, self._size - high, (_TRIES, 2)):
            if self._has_room(moved := piece.moved(offset)):
                choices.append(moved)
                if len(choices) == _CHOICES:
                    break
        self._group += sorted(choices, key=lambda each: self._busy[_under(each)].mean())[:1]
        return self._group[0] if choices else None

    def join_group(self, piece: Piece) -> bool:
        """Real neighbours may stand in each other's shadow, but not on each other."""
        others = [each.label.outline for each in self._group]
        if fits := self._has_room(piece) and not shapely.intersects(piece.label.outline, others).any():
            self._group.append(piece)
        return fits

    def _has_room(self, piece: Piece) -> bool:
        low, high = np.reshape(piece.label.outline.bounds, (2, 2))
        return bool(
            self.shows(low)
            and self.shows(high)
            and self._valid[_under(piece)].all()
            and not shapely.intersects(piece.footprint | piece.label.outline.envelope, self._taken).any()
        )


def _under(piece: Piece) -> tuple[slice, slice]:
    left, top, right, bottom = map(int, piece.label.outline.bounds)
    return np.s_[top : bottom + 1, left : right + 1]
