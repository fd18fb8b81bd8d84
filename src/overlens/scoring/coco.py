"""COCO's average precision and recall, for boxes or masks."""

from pathlib import Path
from typing import Any

import numpy as np

from overlens.arrays import Floats, Ids, Mask
from overlens.scoring.coco_files import CocoObjects, read_coco
from overlens.scoring.detections import average_precision, match_in_order, overlapping

MAX_DETECTIONS = 100

_THRESHOLDS, _LEVELS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_SIZES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}


def score_coco(truth: Path, results: Path, *, masks: bool, max_detections: int) -> dict[str, Any]:
    """`score` is the AP over IoU 0.5 to 0.95. A figure with no truth behind it is -1."""
    dataset, found = read_coco(truth, results, masks=masks)
    true, classes = dataset.objects, len(dataset.names)
    ranks = _ranks(found, classes)
    i, j, iou = _pairs(found, true, classes, ranks < max_detections)
    order = np.lexsort((ranks, found.images, -found.scores, found.classes))
    order = order[ranks[order] < max_detections]
    by_class = np.split(order, np.searchsorted(found.classes[order], np.arange(1, classes)))

    caps = (1, 10, max_detections)
    precision = {size: np.full((len(_THRESHOLDS), classes), -1.0) for size in _SIZES}
    recall = {size: np.full((len(caps), len(_THRESHOLDS), classes), -1.0) for size in _SIZES}
    for size, (least, most) in _SIZES.items():
        ignored = true.crowds | (true.areas < least) | (true.areas > most)
        counts = np.bincount(true.classes[~ignored], minlength=classes)
        # Each detection tries the truths that count first, from the largest IoU down, and the later one on a tie.
        tried = np.lexsort((-j, -iou, ignored[j], i, ranks[i]))
        for step, threshold in enumerate(_THRESHOLDS):
            close = tried[iou[tried] >= threshold]
            taken = match_in_order(len(ranks), i[close], j[close], true.crowds)
            hits = (taken >= 0) & ~np.append(ignored, False)[taken]
            scored = hits | (taken < 0) & (found.areas >= least) & (found.areas <= most)
            for number in np.flatnonzero(counts):
                own = by_class[number]
                precision[size][step, number] = average_precision(hits[own[scored[own]]], counts[number], _LEVELS)
                recall[size][:, step, number] = [
                    (hits[own] & (ranks[own] < cap)).sum() / counts[number] for cap in caps
                ]

    sizes = ("small", "medium", "large")
    cut = int((ranks >= max_detections).sum())
    return {
        "score": _mean(precision["all"]),
        "kind": "boxes" if found.masks is None else "masks",
        "AP": _mean(precision["all"]),
        "AP50": _mean(precision["all"][0]),
        "AP75": _mean(precision["all"][5]),
        **{f"AP_{size}": _mean(precision[size]) for size in sizes},
        **{name: _mean(values) for name, values in zip(("AR1", "AR10", "AR"), recall["all"], strict=True)},
        **{f"AR_{size}": _mean(recall[size][-1]) for size in sizes},
        "ap": {name: _mean(values) for name, values in zip(dataset.names, precision["all"].T, strict=True)},
        "notes": [
            f"{cut:,} detection(s) are past the limit of {max_detections} for an image and class, and are not scored. "
            "For dense scenes, raise --max-detections."
        ]
        * bool(cut),
    }


def _ranks(found: CocoObjects, classes: int) -> Ids:
    """Return each detection's place by score among those of its image and class, from 0."""
    groups = found.images * classes + found.classes
    order = np.lexsort((-found.scores, groups))
    ranks = np.empty(len(order), dtype=int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _pairs(found: CocoObjects, true: CocoObjects, classes: int, kept: Mask) -> tuple[Ids, Ids, Floats]:
    """Return the kept detections and truths that can match, and their IoU. For a crowd it is the share inside."""
    boxes = [found.boxes, true.boxes]
    if found.masks and true.masks:
        from pycocotools import mask

        boxes = [mask.toBbox(found.masks), mask.toBbox(true.masks)]
    first, second = (np.hstack([each[:, :2], each[:, :2] + each[:, 2:]]) for each in boxes)
    i, j, shared = overlapping(
        first, found.images * classes + found.classes, second, true.images * classes + true.classes
    )
    i, j, shared = i[kept[i]], j[kept[i]], shared[kept[i]]
    if found.masks and true.masks:
        iou = np.array(
            [
                mask.iou([found.masks[a]], [true.masks[b]], [int(true.crowds[b])])[0, 0]
                for a, b in zip(i, j, strict=True)
            ]
        )
    else:
        own, other = found.boxes[i, 2:].prod(axis=1), true.boxes[j, 2:].prod(axis=1)
        iou = shared / np.where(true.crowds[j], own, own + other - shared)
    close = iou >= _THRESHOLDS[0]
    return i[close], j[close], iou[close]


def _mean(values: Floats) -> float:
    return float(values[values >= 0].mean()) if (values >= 0).any() else -1.0
