"""Rank labels by how strongly a detector that never saw them disagrees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats
from overlens.boxes import Detections
from overlens.scoring.objects import Truths
from overlens.scoring.overlaps import close_pairs

_SAME_IOU, _NEAR_IOU = 0.5, 0.1
_LEAST_DOUBT = 0.05
# A detector misses far more objects than labellers invent, so its silence says less than its word.
_SILENCE = 0.25


class Doubt(NamedTuple):
    kind: str
    score: float
    label: int | None  # None for a missing label
    box: Floats
    suggestion: str | None  # the class that the detector gives


def find_doubts(found: Detections, true: Truths, classes: Sequence[str]) -> list[Doubt]:
    """Compare one scene's labels with its detections."""
    i, j, iou = close_pairs(found.boxes, 0 * found.classes, true.boxes, 0 * true.classes, _NEAR_IOU)
    same, agrees = iou >= _SAME_IOU, found.classes[i] == true.classes[j]
    stray = ~np.isin(np.arange(len(found.scores)), i[same])

    def surest(pairs: np.ndarray) -> tuple[Floats, np.ndarray]:
        """Return each label's highest score among these pairs, and that detection's class."""
        order = np.flatnonzero(pairs)[np.argsort(found.scores[i[pairs]], kind="stable")]
        scores, names = np.zeros(len(true.boxes)), np.zeros(len(true.boxes), dtype=int)
        scores[j[order]], names[j[order]] = found.scores[i[order]], found.classes[i[order]]
        return scores, names

    (support, _), (rival, called), (beside, _) = (
        surest(same & agrees),
        surest(same & ~agrees),
        surest(stray[i] & agrees),
    )
    against = {
        "wrong-class": rival - support,
        "misplaced": beside - np.maximum(support, rival),
        "no-object": _SILENCE - np.maximum.reduce([support, rival, beside]),
    }
    kinds, scores = list(against), np.array(list(against.values()))
    doubts = []
    for label in np.flatnonzero((scores.max(axis=0) >= _LEAST_DOUBT) & ~true.ignored).tolist():
        kind = kinds[scores[:, label].argmax()]
        suggestion = classes[called[label]] if kind == "wrong-class" else None
        doubts.append(Doubt(kind, float(scores[:, label].max()), label, true.boxes[label], suggestion))

    # A box that explains a misplaced label is no missing one, nor is a second box on a labelled object.
    explained = i[true.ignored[j] | agrees & ((beside > support)[j] | (iou > 3 * _NEAR_IOU))]
    missing = stray & ~np.isin(np.arange(len(stray)), explained) & (found.scores >= _LEAST_DOUBT)
    boxes, sureness, numbers = found.where(missing)
    return doubts + [
        Doubt("missing", float(s), None, b, classes[n]) for b, s, n in zip(boxes, sureness, numbers, strict=True)
    ]
