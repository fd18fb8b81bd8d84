"""Which boxes overlap which, upright or turned, in time that grows with the number of such pairs."""

import numpy as np
import shapely

from overlens.arrays import Floats, Ids
from overlens.boxes import bounds_of, corners_of
from overlens.scoring.detections import overlapping

_AT_ONCE = 20_000


def close_pairs(
    first: Floats, first_groups: Ids, second: Floats, second_groups: Ids, min_iou: float
) -> tuple[Ids, Ids, Floats]:
    """Return the pairs of boxes that are in one group and have at least this IoU, and their IoU.

    If both sides are the same array, each pair comes once, with the earlier box first.

    >>> boxes, groups = np.array([[0, 0, 4, 2, 0], [1, 0, 4, 2, 0], [0, 0, 4, 2, np.pi / 2]]), np.zeros(3, int)
    >>> [values.round(2).tolist() for values in close_pairs(boxes, groups, boxes, groups, 0.5)]
    [[0], [1], [0.6]]
    """
    bounds = bounds_of(first), bounds_of(second)
    order = np.lexsort((bounds[0][:, 1], first_groups))
    parts = [(np.empty(0, dtype=int), np.empty(0, dtype=int), np.empty(0))]
    # A band of the scene at a time, since a geometry takes ten times the memory of a box.
    for band in (order[start : start + _AT_ONCE] for start in range(0, len(order), _AT_ONCE)):
        within = (bounds[1][:, 3] > bounds[0][band, 1].min()) & (bounds[1][:, 1] < bounds[0][band, 3].max())
        least, most = first_groups[band[[0, -1]]]
        near = np.flatnonzero(within & (second_groups >= least) & (second_groups <= most))
        i, j, shared = overlapping(bounds[0][band], first_groups[band], bounds[1][near], second_groups[near])
        i, j = band[i], near[j]
        if first is second:
            i, j, shared = i[i < j], j[i < j], shared[i < j]
        iou = _ious(first[i], second[j], shared, min_iou)
        parts.append((i[iou >= min_iou], j[iou >= min_iou], iou[iou >= min_iou]))
    i, j, iou = map(np.concatenate, zip(*parts, strict=True))
    return i, j, iou


def _ious(first: Floats, second: Floats, shared_bounds: Floats, min_iou: float) -> Floats:
    """Return exact IoUs where they can reach `min_iou`, and less elsewhere."""
    areas = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]
    shared, both = np.minimum(shared_bounds, np.minimum(*areas)), areas[0] + areas[1]
    turned = np.flatnonzero((first[:, 4] != 0) | (second[:, 4] != 0))
    shared[turned] = np.minimum(shared[turned], _shared_along(first[turned], second[turned]))
    turned = turned[shared[turned] >= min_iou * (both - shared)[turned]]
    shapes = (shapely.polygons(corners_of(boxes[turned])) for boxes in (first, second))
    shared[turned] = shapely.area(shapely.intersection(*shapes))
    return np.asarray(shared / (both - shared))


def _shared_along(first: Floats, second: Floats) -> Floats:
    """Return the overlap of bounds drawn along each first box's own sides, which rules out parked neighbours."""
    offset = ((second[:, :2] - first[:, :2]) @ (1, 1j)) * np.exp(-1j * first[:, 4])
    other = bounds_of(np.column_stack([offset.real, offset.imag, second[:, 2:4], second[:, 4] - first[:, 4]]))
    sides = np.minimum(first[:, 2:4] / 2, other[:, 2:]) - np.maximum(-first[:, 2:4] / 2, other[:, :2])
    return np.asarray(sides.clip(0).prod(axis=1))
