"""From coarse logits to the class of each pixel: the largest of the logits, interpolated bilinearly.

A pixel lies in a quad, the square between the centres of four cells. Where the four agree, so does every
mixture of them. Only the other quads are interpolated, and in each only the classes that can win there.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.models.card import NO_DATA

_MIXED = NO_DATA  # no class has this id
_AT_ONCE_PX = 1 << 19


def class_ids(logits: Floats, shape: tuple[int, int]) -> Ids:
    """Return (rows, cols) uint8 ids from (classes, rows, cols) logits that cover the same ground at any size.

    >>> class_ids(np.array([[[3.0, 0.0]], [[0.0, 1.0]]]), (1, 8)).tolist()
    [[0, 0, 0, 0, 0, 1, 1, 1]]
    """
    quads = Quads(logits)
    ys, xs = ((np.arange(side) + 0.5) * cells / side for side, cells in zip(shape, logits.shape[1:], strict=True))
    return np.concatenate([quads.ids(xs[None], ys[rows, None]) for rows in row_batches(shape)])


def row_batches(shape: tuple[int, int]) -> Iterator[slice]:
    """Split an image into bands of rows that are small enough to stay in the processor's cache."""
    step = max(1, _AT_ONCE_PX // shape[1])
    return (slice(top, min(top + step, shape[0])) for top in range(0, shape[0], step))


def look_up(table: Ids, cols: Ids, rows: Ids) -> Ids:
    """Return `table[rows, cols]`, many times faster when those are one column and one row."""
    if cols.shape[0] == 1 and rows.shape[1] == 1:
        first, last = int(rows.min()), int(rows.max())
        return np.asarray(table[first : last + 1].take(cols[0], axis=1).take(rows[:, 0] - first, axis=0))
    return np.asarray(table.take(rows * table.shape[1] + cols))


class Quads:
    """Logits, prepared for points `xs`, `ys`: 2-D arrays that broadcast, counted in cells from the top-left corner."""

    def __init__(self, logits: Floats) -> None:
        self._logits = logits
        self._best = logits.max(axis=0)
        winner = np.zeros(self._best.shape, dtype=np.uint8)
        for index in reversed(range(len(logits))):  # a few times faster than argmax along the first axis
            winner[logits[index] == self._best] = index
        corners = _corners(winner)
        self._agreed = np.where((corners == corners[0]).all(axis=0), corners[0], np.uint8(_MIXED))

        mixed = np.flatnonzero(self._agreed == _MIXED)
        self._numbers = np.zeros(self._agreed.size, dtype=np.int32)
        self._numbers[mixed] = np.arange(len(mixed))
        cells = _corners(np.arange(winner.size, dtype=np.int32).reshape(winner.shape)).reshape(4, -1)[:, mixed]
        values = logits.reshape(len(logits), -1).take(cells, axis=1)  # (classes, corners, quads)
        able = np.ones((len(logits), len(mixed)), dtype=bool)
        for leader in winner.take(cells):
            # A class that is behind another at all four corners is behind it everywhere between them.
            able &= (values >= values[leader, :, np.arange(len(mixed))].T).any(axis=1)
        quads, classes = np.nonzero(able.T)
        self._counts = np.bincount(quads, minlength=len(mixed))
        self._firsts = self._counts.cumsum() - self._counts
        self._classes = classes.astype(np.uint8)
        a, b, c, d = values[classes, :, quads].T
        self._terms = np.stack([a, b - a, c - a, (d - c) - (b - a)], axis=1)

    def ids(self, xs: Floats, ys: Floats) -> Ids:
        """Return the class at each point. Ties go to the lower id."""
        (cols, across), (rows, down) = self._place(xs, 1), self._place(ys, 0)
        ids = look_up(self._agreed, cols, rows)
        mixed = np.flatnonzero(ids == _MIXED)
        row = mixed // ids.shape[1]
        along = {ids.shape: mixed, (1, ids.shape[1]): mixed - row * ids.shape[1], (ids.shape[0], 1): row}
        x, y = along[xs.shape], along[ys.shape]
        quads = self._numbers.take(rows.take(y) * self._agreed.shape[1] + cols.take(x))
        ids.ravel()[mixed] = self._winners(quads, across.take(x), down.take(y))
        return ids

    def confidence(self, xs: Floats, ys: Floats) -> Ids:
        """Return, in per cent, the probability that the least sure of the four cells around each point gave."""
        return look_up(self._percent, self._place(xs, 1)[0], self._place(ys, 0)[0])

    @cached_property
    def _percent(self) -> Ids:
        odds = sum(np.exp(np.maximum(plane - self._best, -30)) for plane in self._logits)  # denormals are slow
        return np.asarray(_corners(np.rint(100 / odds).astype(np.uint8)).min(axis=0))

    def _place(self, points: Floats, axis: int) -> tuple[Ids, Floats]:
        """Return each point's quad along an axis, and how far into it the point is."""
        shifted = (points + 0.5).clip(0, self._best.shape[axis])
        whole = np.floor(shifted)
        return whole.astype(np.intp), (shifted - whole).astype(np.float32)

    def _winners(self, quads: Ids, x: Floats, y: Floats) -> Ids:
        def logit(candidates: Ids, x: Floats, y: Floats) -> Floats:
            a, b, c, d = self._terms.take(candidates, axis=0).T
            return np.asarray(a + b * x + (c + d * x) * y)

        # Every mixed quad has at least two candidates, and few have more.
        firsts, counts = self._firsts.take(quads), self._counts.take(quads)
        first, second = logit(firsts, x, y), logit(firsts + 1, x, y)
        best, chosen = np.maximum(first, second), firsts + (second > first)
        rank = 2
        left = np.flatnonzero(counts > rank)
        while len(left):
            value = logit(firsts[left] + rank, x[left], y[left])
            ahead = value > best[left]
            best[left[ahead]], chosen[left[ahead]] = value[ahead], firsts[left[ahead]] + rank
            rank += 1
            left = left[counts[left] > rank]
        return np.asarray(self._classes.take(chosen))


def _corners(cells: Ids) -> Ids:
    """Return (4, rows + 1, cols + 1): the cells around each quad, with those at the border repeated."""
    padded = np.pad(cells, 1, mode="edge")
    return np.stack([padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]])
