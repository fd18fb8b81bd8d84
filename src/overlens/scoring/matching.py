"""Match proposed polygons to true ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.scoring.counts import Counts
from overlens.scoring.detections import match_in_order

_CLIPPED_AT_ONCE = 32


def match(truths: Shapes, proposals: Shapes, scores: Floats, min_iou: float = 0.5) -> Ids:
    """Return the truth that each proposal takes, or -1. All shapes are valid, or None.

    Proposals choose from the highest score down, and take the free truth with the largest IoU
    if that is above `min_iou`. The earlier one wins any tie.

    >>> squares = shapely.box([0, 1], 0, [10, 11], 10)
    >>> match(squares[:1], squares, np.array([0.2, 0.9])).tolist()
    [-1, 0]
    """
    return match_at(truths, proposals, scores, [min_iou])[0]


def match_at(truths: Shapes, proposals: Shapes, scores: Floats, min_ious: Sequence[float]) -> list[Ids]:
    """Match afresh at each threshold, measuring the overlaps only once."""
    proposal, truth = shapely.STRtree(truths).query(proposals)
    areas = shapely.area(proposals)[proposal], shapely.area(truths)[truth]

    # Exact overlaps are costly, and the overlap of two bounding boxes rules most pairs out.
    boxes = shapely.bounds(proposals)[proposal], shapely.bounds(truths)[truth]
    at_most = np.minimum(np.prod(np.minimum(*boxes)[:, 2:] - np.maximum(*boxes)[:, :2], axis=1), np.minimum(*areas))
    total = areas[0] + areas[1]
    possible = at_most * (1 + 1e-9) >= min(min_ious) * (total - at_most)
    proposal, truth, total = proposal[possible], truth[possible], total[possible]

    shared = shapely.area(shapely.intersection(proposals[proposal], truths[truth]))
    iou = shared / (total - shared)
    # Rounding decides an IoU on the threshold, so there it is computed as the official scorers do.
    close = (np.abs(iou[:, None] - min_ious) < 1e-9).any(axis=1)
    iou[close] = shared[close] / shapely.area(shapely.union(proposals[proposal[close]], truths[truth[close]]))

    order = np.lexsort((truth, -iou, proposal, -scores[proposal]))
    tried = (order[iou[order] > min_iou] for min_iou in min_ious)
    return [match_in_order(len(proposals), proposal[pairs], truth[pairs]) for pairs in tried]


def count_matches(taken: Ids, n_truths: int) -> Counts:
    hits = int((taken >= 0).sum())
    return Counts(hits, len(taken) - hits, n_truths - hits)


@dataclass(frozen=True)
class Comparison:
    """The outcome of comparing one scene's footprints with its labels."""

    truths: Shapes
    truth_ids: Ids  # their places among all the labels, some of which do not count
    proposals: Shapes
    scores: Floats
    taken: Ids  # see `match`
    proposal_ids: Ids  # as `truth_ids`

    @property
    def counts(self) -> Counts:
        return count_matches(self.taken, len(self.truths))

    @property
    def found(self) -> Mask:
        """Which truths are taken."""
        return np.bincount(self.taken[self.taken >= 0], minlength=len(self.truths)).astype(bool)

    @property
    def hits(self) -> Shapes:
        return self.proposals[self.taken >= 0]

    @property
    def false_alarms(self) -> Shapes:
        return self.proposals[self.taken < 0]

    @property
    def misses(self) -> Shapes:
        return self.truths[~self.found]


def compare(
    truths: Shapes,
    proposals: Shapes,
    scores: Floats,
    *,
    region: Any,
    ignored: Iterable[Any] = (),
    min_area: float = 0,
) -> Comparison:
    """Match inside `region` alone. Slivers do not count, nor do false alarms that lie on `ignored` shapes."""
    truths, proposals = clip(truths, region), clip(proposals, region)
    ids, large = np.flatnonzero(shapely.area(truths) > min_area), shapely.area(proposals) > min_area
    proposals, scores = proposals[large], scores[large]
    taken = match(truths[ids], proposals, scores)
    unmatched = np.flatnonzero(taken < 0)
    excused = shapely.STRtree(list(ignored)).query(shapely.point_on_surface(proposals[unmatched]), "intersects")[0]
    counted = (np.delete(each, unmatched[excused]) for each in (proposals, scores, taken, np.flatnonzero(large)))
    return Comparison(truths[ids], ids, *counted)


def clip(shapes: Shapes, region: Any) -> Shapes:
    """Cut shapes to a region. Those outside it become empty."""
    shapely.prepare(region)
    inside = shapely.contains(region, shapes)
    crossing = np.flatnonzero(~inside & shapely.intersects(region, shapes))
    clipped = np.where(inside, shapes, shapely.Polygon())
    if len(crossing) <= _CLIPPED_AT_ONCE:
        clipped[crossing] = shapely.buffer(shapely.intersection(shapes[crossing], region), 0)
        return clipped
    # Each cut costs as much as the region has vertices, so each half of the shapes takes only the part near it.
    corners = shapely.bounds(shapes[crossing])[:, :2]
    for half in np.array_split(crossing[np.argsort(corners[:, np.ptp(corners, axis=0).argmax()])], 2):
        clipped[half] = clip(shapes[half], (region & shapely.box(*shapely.total_bounds(shapes[half]))).buffer(0))
    return clipped
