"""From the network's output to scored footprints."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Shapes
from overlens.engine.blocks import Prediction
from overlens.engine.joining import NO_CROSSINGS, Piece, find_crossings
from overlens.models.card import Thresholds
from overlens.models.forest import Forest
from overlens.tasks.buildings.neighbours import fit_together
from overlens.tasks.buildings.outlines import smooth, trace
from overlens.tasks.buildings.rims import find_rims
from overlens.tasks.buildings.runs import Runs
from overlens.tasks.buildings.squaring import regularise
from overlens.tasks.buildings.targets import MAX_OFFSET_PX
from overlens.tasks.buildings.traits import OFFSET, PIXEL_TRAITS, pixel_traits, rate
from overlens.tasks.buildings.watershed import separate

DEFAULT_THRESHOLDS = Thresholds(body=0.4, seed=0.5, score=0.7)
MIN_AREA_PX = 20
OUTLINES = ("regular", "plain")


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
    if not (built := ids[inside] > 0).any():
        return []
    runs = Runs(ids[inside], built)
    numbers, sizes, bounds = runs.numbers, runs.sizes, runs.bounds() + [inside[1].start, inside[0].start] * 2
    means = np.column_stack([runs.means(trait) for trait in pixel_traits(prediction.probabilities, ids, inside, built)])
    rims = find_rims(prediction, ids, thresholds.body, numbers)

    kept = np.flatnonzero((sizes >= MIN_AREA_PX) | np.isin(numbers, list(crossings)))
    boxes = zip(numbers[kept].tolist(), bounds[kept].tolist(), strict=True)
    masks = (ids[top : bottom + 1, left : right + 1] == number for number, (left, top, right, bottom) in boxes)
    outlines = trace(masks, bounds[kept, :2] + window[:2])
    return [
        Piece(outline, means[i], crossings.get(number, NO_CROSSINGS), rims[i])
        for i, number, outline in zip(kept.tolist(), numbers[kept].tolist(), outlines, strict=True)
    ]


def finish(
    whole: Sequence[Piece], thresholds: Thresholds, forest: Forest | None = None, outlines: str = "regular"
) -> Footprints:
    """Return the footprints of all a scene's buildings, in grid coordinates."""
    shapes, scores = outline_each(whole, thresholds, forest, outlines)
    shapes = fit_together(shapes, share_walls=outlines == "regular")
    return Footprints(shapes, scores).where(~shapely.is_missing(shapes))


def outline_each(whole: Sequence[Piece], thresholds: Thresholds, forest: Forest | None, outlines: str) -> Footprints:
    """Drop doubtful and tiny buildings, and outline each of the rest by itself. Neighbours can still overlap."""
    large = _large(whole)
    staircases, means = _outlines_and_means(large)
    scores = rate(staircases, means, forest)
    kept = scores >= thresholds.score
    rims = [piece.rim for piece in compress(large, kept)]
    return Footprints(outline_bases(staircases[kept], means[kept], rims, outlines), scores[kept])


def candidates(whole: Sequence[Piece]) -> tuple[Shapes, Floats]:
    """Return the outlines and the means of those that are large enough."""
    return _outlines_and_means(_large(whole))


def outline_bases(staircases: Shapes, means: Floats, rims: Sequence[Floats] = (), outlines: str = "regular") -> Shapes:
    """Return clean polygons, moved from the roof to the base if the model says where that is."""
    shapes = regularise(staircases, rims) if outlines == "regular" else smooth(staircases)
    offsets = ((2 * means[:, OFFSET] - 1) * MAX_OFFSET_PX).round(2)
    if not offsets.size:
        return shapes
    moves = np.repeat(offsets, shapely.get_num_coordinates(shapes), axis=0)
    return np.asarray(shapely.transform(shapes, lambda points: points + moves))


def _large(whole: Sequence[Piece]) -> list[Piece]:
    return list(compress(whole, shapely.area([piece.outline for piece in whole]) >= MIN_AREA_PX))


def _outlines_and_means(pieces: Sequence[Piece]) -> tuple[Shapes, Floats]:
    means = np.array([piece.means for piece in pieces]) if pieces else np.empty((0, len(PIXEL_TRAITS)))
    return np.array([piece.outline for piece in pieces], dtype=object), means
