"""Figures for land cover, from each image's confusion matrix."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from overlens.arrays import Floats


def class_ious(matrix: Floats) -> Floats:
    """Return each class's IoU, or NaN for one that is not in the truth.

    >>> class_ious(np.array([[3, 1, 0, 0], [0, 4, 0, 0], [0, 0, 0, 0]])).tolist()
    [0.75, 0.8, nan]
    """
    true, right = matrix.sum(axis=1), matrix.diagonal()
    return np.asarray(right / np.where(true > 0, true + matrix.sum(axis=0)[: len(matrix)] - right, np.nan))


def mean_iou(matrix: Floats) -> float:
    return float(np.nanmean(class_ious(matrix)))


def summarise(matrices: Sequence[Floats], classes: Sequence[str]) -> dict[str, Any]:
    """`miou` pools the pixels of all images. `miou_per_image` is the mean of each one's over the classes it has."""
    total = np.sum(matrices, axis=0)
    return {
        "pixels": int(total.sum()),
        "accuracy": float(total.trace() / total.sum()),
        "miou": mean_iou(total),
        "miou_per_image": fmean(mean_iou(matrix) for matrix in matrices if matrix.any()),
        "class_iou": {name: iou for name, iou in zip(classes, class_ious(total).tolist(), strict=True) if iou >= 0},
        "classes": list(classes),
        "confusion": total[:, : len(classes)].tolist(),
    }
