"""Break footprint scores down: by the look, by IoU and area, by `score`, and between models."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.scoring.confusion import reliability
from overlens.scoring.counts import Counts
from overlens.scoring.matching import Comparison, match_at

ANGLE_BINS = ("0-25", "26-40", "over 40")
IOUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

_AREAS_M2 = {"under 40": 40, "40-100": 100, "100-200": 200, "200-400": 400, "over 400": math.inf}
_COMPASS = ("north", "east", "south", "west")
_SUN = ("with the sun", "against the sun")
_ON_THE_LINE = 1e-4  # of an outline's length; rounding puts a neighbour's corner a little off the wall that it meets


class Conditions(NamedTuple):
    """What is known of how an image was taken, in degrees."""

    angle: float | None = None
    azimuth: float | None = None  # from the sensor to the ground
    sun_azimuth: float | None = None  # from the ground to the sun
    collect: str = ""


class Outcome(NamedTuple):
    """One image's share of an analysis."""

    comparison: Comparison
    areas_m2: Floats  # of its truths; NaN where the scale is unknown
    conditions: Conditions


_Tally = list[tuple[Conditions, Counts]]


def angle_bin(angle: float) -> int:
    """Return a position in `ANGLE_BINS`. As in SpaceNet 4's names, fractions of a degree are dropped.

    >>> [ANGLE_BINS[angle_bin(angle)] for angle in (25.4, 26, 40.9, 41)]
    ['0-25', '26-40', '26-40', 'over 40']
    """
    return int(angle >= 26) + int(angle >= 41)


def analyse(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return every breakdown of one model's outcomes. An image is left out of those that it has no value for."""
    comparisons = [outcome.comparison for outcome in outcomes]
    tally = [(outcome.conditions, outcome.comparison.counts) for outcome in outcomes]
    bins = _in_bins(tally)
    slanted = _total([(c, counts) for c, counts in tally if c.angle is not None and angle_bin(c.angle)])
    by_angle = _grouped(tally, lambda c: None if c.angle is None else int(c.angle))
    return {
        "angle_bins": bins,
        "angle_mean_f1": sum(counts["f1"] for counts in bins.values()) / len(bins) if bins else None,
        "over_25": None if slanted == Counts() else slanted.summary(interval=True),
        "by_angle": {str(angle): _total(part).summary(interval=True) for angle, part in by_angle},
        "by_direction": {_COMPASS[i]: _with_bins(part) for i, part in _grouped(tally, _quadrant)},
        "by_sun": {_SUN[i]: _with_bins(part) for i, part in _grouped(tally, _against_sun)},
        "by_collect": {name: _with_bins(part) for name, part in _grouped(tally, lambda c: c.collect or None)},
        "recall_by_iou": _recall_by_iou(comparisons),
        "recall_by_area": _recall_by_area(outcomes),
        "median_corners": _median_corners(c.proposals for c in comparisons),
        "labels_median_corners": _median_corners(c.truths for c in comparisons),
        "calibration": _calibration(comparisons),
    }


def agreement(by_model: Sequence[Sequence[Comparison]]) -> dict[str, Any]:
    """Count the buildings by how many models find them. Each model has the same images, in the same order."""
    parts = []
    for image in zip(*by_model, strict=True):
        # Each model's grid ends in a slightly different place, so a sliver may count for only some.
        common = reduce(np.intersect1d, (c.truth_ids for c in image))
        parts.append(np.array([np.isin(common, c.truth_ids[c.found]) for c in image]))
    found = np.hstack(parts)
    finders = found.sum(axis=0)
    found_by = np.bincount(finders, minlength=len(found) + 1).tolist()
    return {
        "none": found_by[0],
        "some": sum(found_by[1:-1]),
        "all": found_by[-1],
        "found_by": found_by,
        "alone": (found & (finders == 1)).sum(axis=1).tolist(),
    }


def _grouped(tally: _Tally, key: Callable[[Conditions], Any]) -> list[tuple[Any, _Tally]]:
    groups = defaultdict(list)
    for conditions, counts in tally:
        if counts != Counts() and (value := key(conditions)) is not None:
            groups[value].append((conditions, counts))
    return sorted(groups.items())


def _total(tally: _Tally) -> Counts:
    return sum((counts for _, counts in tally), Counts())


def _in_bins(tally: _Tally) -> dict[str, Any]:
    groups = _grouped(tally, lambda c: None if c.angle is None else angle_bin(c.angle))
    return {ANGLE_BINS[i]: _total(part).summary(interval=True) for i, part in groups}


def _with_bins(tally: _Tally) -> dict[str, Any]:
    """A direction or a disaster may have been seen only from some angles, which would otherwise pass for its effect."""
    return _total(tally).summary(interval=True) | {"angle_bins": _in_bins(tally)}


def _quadrant(conditions: Conditions) -> int | None:
    return None if conditions.azimuth is None else int((conditions.azimuth + 45) // 90) % 4


def _against_sun(conditions: Conditions) -> bool | None:
    if conditions.azimuth is None or conditions.sun_azimuth is None:
        return None
    return math.cos(math.radians(conditions.azimuth - conditions.sun_azimuth)) > 0


def _recall_by_iou(comparisons: Sequence[Comparison]) -> dict[str, float]:
    hits = np.zeros(len(IOUS))
    for c in (c for c in comparisons if len(c.truths) and len(c.proposals)):
        hits += [(taken >= 0).sum() for taken in match_at(c.truths, c.proposals, c.scores, IOUS)]
    recalls = hits / max(1, sum(len(c.truths) for c in comparisons))
    return dict(zip(map(str, IOUS), recalls.tolist(), strict=True))


def _recall_by_area(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    areas = np.concatenate([outcome.areas_m2 for outcome in outcomes])
    found = np.concatenate([outcome.comparison.found for outcome in outcomes])
    bins = np.digitize(areas, list(_AREAS_M2.values()))  # NaN falls past the last
    parts = {name: found[bins == i] for i, name in enumerate(_AREAS_M2)}
    return {
        name: {"labels": len(part), "found": int(part.sum()), "recall": float(part.mean())}
        for name, part in parts.items()
        if len(part)
    }


def count_corners(shapes: Shapes) -> Ids:
    """A corner is a vertex of the outer ring that is not on the line between its neighbours."""
    rings = shapely.get_exterior_ring(shapely.get_geometry(shapes, 0))
    rings = rings[shapely.length(rings) > 0]
    simple = shapely.simplify(rings, _ON_THE_LINE * shapely.length(rings), preserve_topology=False)
    return np.asarray(shapely.get_num_coordinates(simple) - 1)


def _median_corners(parts: Iterable[Shapes]) -> float | None:
    corners = count_corners(np.concatenate(list(parts)))
    return float(np.median(corners)) if len(corners) else None


def _calibration(comparisons: Sequence[Comparison]) -> dict[str, Any] | None:
    scores, right = np.concatenate([c.scores for c in comparisons]), np.concatenate([c.taken >= 0 for c in comparisons])
    scores, right = scores[~np.isnan(scores)], right[~np.isnan(scores)]
    if not len(scores) or scores.min() < 0 or scores.max() > 1:  # ranks, not chances
        return None
    return reliability(scores, right)
