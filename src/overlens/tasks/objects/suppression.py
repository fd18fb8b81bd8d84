"""Keep one box for each object."""

from typing import NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Mask
from overlens.boxes import Detections, bounds_of, corners_of, from_bounds, from_corners
from overlens.groups import connected_groups
from overlens.scoring.detections import areas_of, overlapping
from overlens.scoring.overlaps import close_pairs

_SAME_PART_IOU = 0.5


class Sighting(NamedTuple):
    """What one block found. Everything is in grid pixels."""

    found: Detections
    cut: Mask  # boxes that run into the border of the window, where the scene goes on
    windows: Floats  # (n, 4): the window that each was seen in


def suppress(found: Detections, max_iou: float) -> Detections:
    """Go down the scores, and drop each box that overlaps a kept one of its class by more than `max_iou`.

    >>> rows = np.array([[0, 0, 4, 4, 0, 0.9, 0], [1, 0, 4, 4, 0, 0.8, 0], [2, 0, 4, 4, 0, 0.7, 0]])
    >>> suppress(Detections.from_rows(rows), 0.5).scores.tolist()
    [0.9, 0.7]
    """
    found = found.where(np.argsort(-found.scores, kind="stable"))
    better, worse, _ = close_pairs(found.boxes, found.classes, found.boxes, found.classes, max_iou + 1e-9)
    kept = np.ones(len(found.scores), dtype=bool)
    # A box with no undecided rival above it is kept for good, so each round settles the head of every cluster.
    while len(better):
        kept[worse[~np.isin(better, worse)]] = False
        undecided = kept[better] & kept[worse]
        better, worse = better[undecided], worse[undecided]
    return found.where(kept)


def join_cut(sighting: Sighting, oriented: bool) -> Detections:
    """Give an object that is longer than the halo one box: its whole view if there is one, or else its parts joined."""
    found, cut, windows = sighting
    if not cut.any():
        return found
    bounds, parts = bounds_of(found.boxes), np.flatnonzero(cut)
    i, j, shared = overlapping(bounds[parts], found.classes[parts], bounds, found.classes)
    i = parts[i]
    # Two views are of one object if they agree in the ground that both windows show.
    common = np.hstack([np.maximum(windows[i, :2], windows[j, :2]), np.minimum(windows[i, 2:], windows[j, 2:])])
    seen = [areas_of(bounds[k].clip(common[:, [0, 1, 0, 1]], common[:, [2, 3, 2, 3]])) for k in (i, j)]
    same = (shared > _SAME_PART_IOU * (seen[0] + seen[1] - shared)) & (windows[i] != windows[j]).any(axis=1)
    i, j = i[same], j[same]

    of_whole = set(i[~cut[j]].tolist())
    links = zip(*(np.searchsorted(parts, k[cut[j]]).tolist() for k in (i, j)), strict=True)
    groups = [parts[group] for group in connected_groups(len(parts), links)]
    joined = [_around(found.where(group), oriented) for group in groups if of_whole.isdisjoint(group.tolist())]
    return Detections.joined([found.where(~cut), *joined])


def _around(parts: Detections, oriented: bool) -> Detections:
    points = shapely.multipoints(corners_of(parts.boxes).reshape(-1, 2))
    if oriented:
        box = from_corners(shapely.get_coordinates(shapely.oriented_envelope(points))[None, :4])
    else:
        box = from_bounds(shapely.bounds([points]))
    return Detections(box, parts.scores.max(keepdims=True), parts.classes[:1])
