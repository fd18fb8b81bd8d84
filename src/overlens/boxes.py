"""Boxes as arrays. A box is a row of centre x, centre y, width, height, and the angle of its width in radians."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids, Mask

_UNIT_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


class Detections(NamedTuple):
    boxes: Floats  # (n, 5)
    scores: Floats
    classes: Ids

    @classmethod
    def from_rows(cls, rows: Floats) -> "Detections":
        """Take (n, 7) rows of a box, a score and a class."""
        return cls(rows[:, :5].astype(float), rows[:, 5].astype(float), rows[:, 6].astype(int))

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        return cls(*map(np.concatenate, zip(cls.from_rows(np.empty((0, 7))), *parts, strict=True)))

    def where(self, chosen: Mask | Ids) -> "Detections":
        return Detections(self.boxes[chosen], self.scores[chosen], self.classes[chosen])

    def moved(self, x: float, y: float, factor: float = 1) -> "Detections":
        """Scale about the origin, and then shift."""
        return self._replace(boxes=self.boxes * (factor, factor, factor, factor, 1) + (x, y, 0, 0, 0))


def corners_of(boxes: Floats) -> Floats:
    """Return (n, 4, 2) corners, clockwise when y points down.

    >>> corners_of(np.array([[5, 5, 4, 2, 0]])).tolist()
    [[[3.0, 4.0], [7.0, 4.0], [7.0, 6.0], [3.0, 6.0]]]
    """
    x, y, width, height, angle = boxes.T[..., None]
    along, across, cos, sin = _UNIT_SQUARE[:, 0] * width, _UNIT_SQUARE[:, 1] * height, np.cos(angle), np.sin(angle)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=2)


def bounds_of(boxes: Floats) -> Floats:
    """Return the left, top, right and bottom of each box."""
    cos, sin = np.abs(np.cos(boxes[:, 4:])), np.abs(np.sin(boxes[:, 4:]))
    reach = (boxes[:, 2:4] * cos + boxes[:, 3:1:-1] * sin) / 2
    return np.hstack([boxes[:, :2] - reach, boxes[:, :2] + reach])


def from_bounds(bounds: Floats) -> Floats:
    near, far = bounds[:, :2], bounds[:, 2:]
    return np.hstack([(near + far) / 2, far - near, np.zeros((len(bounds), 1))])


def from_corners(corners: Floats) -> Floats:
    """Fit a box to each of (n, 4, 2) corners that are given in turn. Hand-drawn ones are never quite rectangles.

    >>> from_corners(corners_of(np.array([[5, 5, 4, 2, 0.3]]))).round(6).tolist()
    [[5.0, 5.0, 4.0, 2.0, 0.3]]
    """
    a, b, c, d = (corners @ (1, 1j)).T
    along, across = (b - a + c - d) / 2, (d - a + c - b) / 2
    # Squaring makes opposite directions one, and the longer side counts most.
    angle = np.angle(along**2 - across**2) / 2
    turn = np.exp(-1j * angle)
    return np.column_stack([corners.mean(axis=1), np.abs((along * turn).real), np.abs((across * turn).imag), angle])


def longest_sides(boxes: Floats) -> Floats:
    return np.asarray(boxes[:, 2:4].max(axis=1))
