"""From the network's output to scored footprints."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Shapes
from overlens.engine.blocks import Prediction
from overlens.engine.joining import Piece, find_crossings
from overlens.models.card import Thresholds
from overlens.models.forest import Forest
from overlens.tasks.buildings.outlines import smooth, trace
from overlens.tasks.buildings.targets import MAX_OFFSET_PX
from overlens.tasks.buildings.traits import OFFSET, PIXEL_TRAITS, pixel_traits, rate
from overlens.tasks.buildings.watershed import separate

DEFAULT_THRESHOLDS = Thresholds(body=0.4, seed=0.5, score=0.7)
MIN_AREA_PX = 20


class Footprints(NamedTuple):
    shapes: Shapes
    scores: Floats  # see `rate`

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

    inside = core.within(window)
    rows, cols = np.divmod(np.flatnonzero(ids[inside] > 0), core.shape[1])
    rows, cols = rows + inside[0].start, cols + inside[1].start
    order = np.argsort(ids[rows, cols], kind="stable")
    rows, cols = rows[order], cols[order]
    numbers, starts, sizes = np.unique(ids[rows, cols], return_index=True, return_counts=True)
    traits = pixel_traits(prediction.probabilities, ids, rows, cols)
    means = (np.add.reduceat(traits, starts, axis=1, dtype=float) / sizes).T
    bounds = np.column_stack([end.reduceat(axis, starts) for end in (np.minimum, np.maximum) for axis in (cols, rows)])

    pieces = []
    for number, size, mean, (left, top, right, bottom) in zip(
        numbers.tolist(), sizes.tolist(), means, bounds.tolist(), strict=True
    ):
        if number in crossings or size >= MIN_AREA_PX:  # the rest would be traced only to be dropped
            outline = trace(ids[top : bottom + 1, left : right + 1] == number, window.left + left, window.top + top)
            pieces.append(Piece(outline, mean, frozenset(crossings.get(number, ()))))
    return pieces


def finish(whole: Sequence[Piece], thresholds: Thresholds, forest: Forest | None = None) -> Footprints:
    """Drop doubtful and tiny buildings, and outline the rest, in grid coordinates."""
    outlines, means = candidates(whole)
    scores = rate(outlines, means, forest)
    kept = scores >= thresholds.score
    return Footprints(outline_bases(outlines[kept], means[kept]), scores[kept])


def candidates(whole: Sequence[Piece]) -> tuple[Shapes, Floats]:
    """Return the outlines and the means of those that are large enough."""
    large = [piece for piece in whole if piece.outline.area >= MIN_AREA_PX]
    means = np.array([piece.means for piece in large]) if large else np.empty((0, len(PIXEL_TRAITS)))
    return np.array([piece.outline for piece in large], dtype=object), means


def outline_bases(outlines: Shapes, means: Floats) -> Shapes:
    """Return clean polygons, moved from the roof to the base if the model says where that is."""
    shapes, offsets = smooth(outlines), (2 * means[:, OFFSET] - 1) * MAX_OFFSET_PX
    if not offsets.size:
        return shapes
    moves = np.repeat(offsets, shapely.get_num_coordinates(shapes), axis=0)
    return np.asarray(shapely.transform(shapes, lambda points: points + moves))
