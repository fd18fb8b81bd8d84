"""The xView 2018 challenge's mean average precision."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from overlens.errors import LabelError
from overlens.labels.boxes.formats.xview import read_xview_detections, read_xview_truth
from overlens.scoring.detections import (
    areas_of,
    average_precision,
    best_truths,
    first_claims,
    number_groups,
    overlapping,
)

_LEFTOVER_IDS = {75, 82, 87}
# The splits are fixed lists of classes. Medium and rare are the rest.
_SMALL = {17, 18, 19, 20, 21, 23, 24, 26, 27, 28, 32, 41, 60, 62, 63, 64, 65, 66, 91}
_LARGE = {13, 40, 45, 49, 51, 52, 54, 55, 57, 74, 77, 79, 83, 89}
_COMMON = {13, *range(17, 22), *range(23, 29), 34, 35, 41, 47, 60, 63, 64, 71, 72, 73, 76, 77, 79, 83, 86, 89, 91}


def score_xview(truth: Path, predictions: Path) -> dict[str, Any]:
    """`score` is the official figure, which forgets the truths of a class in an image with no detection of it."""
    true, found = read_xview_truth(truth), read_xview_detections(predictions)
    if not (classes := sorted(set(true.classes.tolist()) - _LEFTOVER_IDS)):
        raise LabelError(f"{truth} has no box. Give the challenge's truth file first.")
    if found.images and not set(found.images) & set(true.images):
        raise LabelError(
            f"No file in {predictions} is named after an image of {truth}. Name them as {true.images[0]}.txt."
        )
    found_groups, true_groups = number_groups(*(zip(b.images, b.classes.tolist(), strict=True) for b in (found, true)))
    i, j, shared = overlapping(found.bounds, found_groups, true.bounds, true_groups)
    iou = shared / (areas_of(found.bounds)[i] + areas_of(true.bounds)[j] - shared)
    best = best_truths(len(found_groups), i[iou >= 0.5], j[iou >= 0.5], iou[iou >= 0.5])

    # The official scorer sorts upwards and reverses, within each image and then over all. That settles ties.
    lines = np.arange(len(best))
    matching = np.lexsort((-lines, -found.scores))
    hits = np.zeros(len(best), dtype=bool)
    hits[matching] = first_claims(best[matching])
    ranked = np.lexsort((lines, -number_groups(found.images)[0], -found.scores))

    counted = np.isin(true_groups, found_groups)
    official, strict, ends = {}, [], []
    for number in classes:
        own, truths = hits[ranked][found.classes[ranked] == number], true.classes == number
        official[number] = average_precision(own, count := int((truths & counted).sum()))
        strict.append(average_precision(own, int(truths.sum())))
        ends += [(own.mean(), own.sum() / count)] if count else []
    precision, recall = np.mean(ends, axis=0).tolist() if ends else (0.0, 0.0)
    every = set(classes)
    splits = {
        "small": _SMALL,
        "medium": every - _SMALL - _LARGE,
        "large": _LARGE,
        "common": _COMMON,
        "rare": every - _COMMON,
    }
    return {
        "score": fmean(official.values()),
        "map": fmean(official.values()),
        "map_counting_every_truth": fmean(strict),
        **{
            f"map/{name}": fmean(official[n] for n in ids & every) if ids & every else None
            for name, ids in splits.items()
        },
        "map_score": precision,
        "mar_score": recall,
        "f1": 2 * precision * recall / (precision + recall or 1),
        "ap": {str(number): value for number, value in official.items()},
    }
