"""From the network's output to scored footprints."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Shapes
from overlens.engine.blocks import Prediction
from overlens.engine.joining import Piece, find_crossings
from overlens.models.card import Thresholds
from overlens.tasks.buildings.outlines import smooth, trace
from overlens.tasks.buildings.watershed import separate

DEFAULT_THRESHOLDS = Thresholds(body=0.4, seed=0.5, score=0.7)
MIN_AREA_PX = 20


class Footprints(NamedTuple):
    shapes: Shapes
    scores: Floats  # the mean probability of `body` over each shape

    def where(self, chosen: Any) -> "Footprints":
        return Footprints(self.shapes[chosen], self.scores[chosen])


def join_footprints(parts: Sequence[Footprints]) -> Footprints:
    nothing = Footprints(np.empty(0, dtype=object), np.empty(0))
    return Footprints(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def find_pieces(prediction: Prediction, thresholds: Thresholds) -> list[Piece]:
    """Return the buildings in a block's core. Those that run out of it have crossings."""
    window, core = prediction.window, prediction.core
    ids = separate(prediction.probabilities, prediction.valid, thresholds.body, thresholds.seed)
    crossings = find_crossings(ids, window, core)

    ids, body = ids[core.within(window)], prediction.probabilities[0][core.within(window)]
    rows, cols = np.divmod(np.flatnonzero(ids > 0), ids.shape[1])
    order = np.argsort(ids[rows, cols], kind="stable")
    rows, cols = rows[order], cols[order]
    numbers, starts, sizes = np.unique(ids[rows, cols], return_index=True, return_counts=True)
    scores = np.add.reduceat(body[rows, cols], starts, dtype=float) / sizes
    bounds = np.column_stack([end.reduceat(axis, starts) for end in (np.minimum, np.maximum) for axis in (cols, rows)])

    pieces = []
    for number, score, (left, top, right, bottom) in zip(
        numbers.tolist(), scores.tolist(), bounds.tolist(), strict=True
    ):
        if number in crossings or score >= thresholds.score:  # the rest would be traced only to be dropped
            outline = trace(ids[top : bottom + 1, left : right + 1] == number, core.left + left, core.top + top)
            pieces.append(Piece(outline, score, frozenset(crossings.get(number, ()))))
    return pieces


def finish(whole: Sequence[Piece], thresholds: Thresholds) -> Footprints:
    """Drop doubtful and tiny buildings and smooth the rest, in grid coordinates."""
    found = Footprints(np.array([p.outline for p in whole], dtype=object), np.array([p.score for p in whole]))
    found = found.where((found.scores >= thresholds.score) & (shapely.area(found.shapes) >= MIN_AREA_PX))
    return Footprints(smooth(found.shapes), found.scores)
