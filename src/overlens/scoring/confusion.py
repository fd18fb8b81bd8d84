"""Confusion matrices, with true classes down and chosen ones across, and the figures that follow from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from overlens.arrays import Floats, Ids, Mask

_XVIEW2_EPSILON = 1e-6
_CALIBRATION_BINS = 10


def confusion(truth: Ids, chosen: Ids, classes: int, weights: Floats | None = None) -> Floats:
    """Return a (classes, classes + 1) matrix. The last column counts what was given no class, marked by -1.

    >>> confusion(np.array([0, 1, 1]), np.array([0, 0, -1]), 2).tolist()
    [[1, 0, 0], [1, 0, 1]]
    """
    cells = truth * (classes + 1) + chosen % (classes + 1)
    return np.bincount(cells, weights, classes * (classes + 1)).reshape(classes, classes + 1)


def class_f1(matrix: Floats) -> Floats:
    """Return each class's F1 against the rest, or 0 where it is undefined."""
    either = matrix.sum(axis=1) + matrix.sum(axis=0)[: len(matrix)]
    return np.asarray(2 * matrix.diagonal() / np.where(either > 0, either, 1))


def macro_f1(matrix: Floats) -> float:
    """Return the mean F1 of the classes that occur."""
    present = matrix.sum(axis=1) > 0
    return float(class_f1(matrix)[present].mean()) if present.any() else 0.0


def harmonic_f1(matrix: Floats, *, present_only: bool = False) -> float:
    """Return xView2's damage F1. A class that does not occur takes it to nearly 0, unless `present_only`."""
    scores = class_f1(matrix)[matrix.sum(axis=1) > 0] if present_only else class_f1(matrix)
    return float(len(scores) / ((1 / (scores + _XVIEW2_EPSILON)).sum() or 1))


def calibration_error(probabilities: Floats, truth: Ids) -> float:
    """Return the mean gap between the highest probability and how often its class is right, over ten bins."""
    return float(reliability(probabilities.max(axis=1), probabilities.argmax(axis=1) == truth)["error"])


def reliability(scores: Floats, right: Mask) -> dict[str, Any]:
    """Return the mean score and the share that is right in each tenth that has any, and the mean gap between them.

    >>> reliability(np.array([0.75, 0.75]), np.array([True, False]))
    {'error': 0.25, 'bins': [{'from': 0.7, 'to': 0.8, 'count': 2, 'score': 0.75, 'right': 0.5}]}
    """
    parts = _CALIBRATION_BINS
    bins = (scores * parts).astype(int).clip(max=parts - 1)
    counts, expected, hits = (np.bincount(bins, weights).tolist() for weights in (None, scores, right))
    return {
        "error": float(np.abs(np.subtract(expected, hits)).sum() / max(1, len(scores))),
        "bins": [
            {"from": i / parts, "to": (i + 1) / parts, "count": n, "score": expected[i] / n, "right": hits[i] / n}
            for i, n in enumerate(counts)
            if n
        ],
    }


def summarise(matrix: Floats, classes: Sequence[str]) -> dict[str, Any]:
    """Summarise a matrix of counts."""
    return {
        "labels": int(matrix.sum()),
        "accuracy": float(matrix.trace() / max(1, matrix.sum())),
        "macro_f1": macro_f1(matrix),
        "class_f1": dict(zip(classes, class_f1(matrix).tolist(), strict=True)),
        "confusion": matrix.tolist(),
    }
