"""What the detection challenges share: finding the boxes that overlap, and precision against recall."""

from collections.abc import Hashable, Iterable

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask


def number_groups(*sides: Iterable[Hashable]) -> list[Ids]:
    """Give equal keys equal numbers, on all sides.

    >>> [side.tolist() for side in number_groups("aba", "cb")]
    [[0, 1, 0], [2, 1]]
    """
    numbers: dict[Hashable, int] = {}
    return [np.array([numbers.setdefault(key, len(numbers)) for key in side], dtype=int) for side in sides]


def overlapping(found: Floats, found_groups: Ids, true: Floats, true_groups: Ids) -> tuple[Ids, Ids, Floats]:
    """Return the pairs of bounds that are in one group and overlap, and the area that they share.

    The work grows with the number of such pairs, where comparing all boxes of an image would grow with its square.
    """
    if not len(found) or not len(true):
        return np.empty(0, dtype=int), np.empty(0, dtype=int), np.empty(0)
    # One tree serves all groups, with each moved to a place of its own.
    spacing = 2 * max(np.abs(found).max(), np.abs(true).max()) + 1
    first, second = (
        shapely.box(*(bounds + np.outer(groups, (0, spacing, 0, spacing))).T)
        for bounds, groups in ((found, found_groups), (true, true_groups))
    )
    i, j = shapely.STRtree(second).query(first)
    sides = np.minimum(found[i, 2:], true[j, 2:]) - np.maximum(found[i, :2], true[j, :2])
    real = (sides > 0).all(axis=1) & (found_groups[i] == true_groups[j])
    return i[real], j[real], sides[real].prod(axis=1)


def areas_of(bounds: Floats) -> Floats:
    return np.asarray((bounds[:, 2:] - bounds[:, :2]).prod(axis=1))


def best_truths(count: int, found: Ids, true: Ids, iou: Floats) -> Ids:
    """Return each detection's truth with the largest IoU among these pairs, the first on a tie, or -1."""
    order = np.lexsort((true, -iou, found))
    firsts = order[np.unique(found[order], return_index=True)[1]]
    best = np.full(count, -1)
    best[found[firsts]] = true[firsts]
    return best


def first_claims(truths: Ids) -> Mask:
    """Return which detections, given in order, are the first to claim their truth.

    >>> first_claims(np.array([3, -1, 3, 0])).tolist()
    [True, False, False, True]
    """
    first = np.zeros(len(truths), dtype=bool)
    first[np.unique(truths, return_index=True)[1]] = True
    return first & (truths >= 0)


def precision_envelope(hits: Mask) -> Floats:
    """Return, at each detection from the most confident down, the best precision there or later."""
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.asarray(np.maximum.accumulate(precision[::-1])[::-1])


def average_precision(hits: Mask, truths: int, levels: Floats | None = None) -> float:
    """Return the area under the envelope or, given recall `levels`, its mean at them. With no truths it is 0.

    >>> round(average_precision(np.array([True, False, True]), truths=4), 3)
    0.417
    """
    if not truths:
        return 0.0
    envelope = precision_envelope(hits)
    if levels is None:
        return float(envelope[hits].sum() / truths)
    return float(np.append(envelope, 0)[np.searchsorted(np.cumsum(hits) / truths, levels)].mean())


def match_in_order(count: int, found: Ids, true: Ids, crowds: Mask | None = None) -> Ids:
    """Go through pairs in order, and return the truth that each detection takes, or -1. A crowd is never used up."""
    taken = np.full(count, -1)
    uncontested = (np.bincount(found)[found] == 1) & (np.bincount(true)[true] == 1)
    taken[found[uncontested]] = true[uncontested]
    used: set[int] = set()
    for i, j in zip(found[~uncontested].tolist(), true[~uncontested].tolist(), strict=True):
        if taken[i] < 0 and (j not in used or (crowds is not None and crowds[j])):
            taken[i] = j
            used.add(j)
    return taken
