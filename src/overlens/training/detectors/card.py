"""Fill in a detector's card, choosing its pixel size, halo and passes from the labels."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from overlens.arrays import Floats
from overlens.errors import LabelError
from overlens.imagery.grid import own_grid
from overlens.labels.boxes.dataset import BoxData
from overlens.labels.boxes.families import families_of
from overlens.labels.spelling import class_key
from overlens.models.card import FORMAT, DetectorCard, ObjectsCredit
from overlens.scoring.objects import Truths
from overlens.scoring.overlaps import close_pairs
from overlens.tasks.objects.fingerprints import fingerprints
from overlens.tasks.objects.labels import all_oriented, truths_on
from overlens.tasks.objects.passes import PASS_FACTOR, SHARED_SIZES
from overlens.training.detectors.config import DetectorConfig
from overlens.training.provenance import band_statistics, credit, lineage

# The smaller objects should be about this many pixels across. Finer pixels cost time and context.
_SMALL_PX, _TOLERATED_PX = 20, (14, 26)
_SMALL_SHARE = 0.1
_LARGEST_PX = (32, 128)
_AS_IT_COMES = 1.1  # imagery within this factor of the pixel size is not resampled
_DEFAULT_SCORE = 0.35


def draft_card(
    datasets: Sequence[BoxData],
    config: DetectorConfig,
    design: dict[str, Any],
    *,
    orients: bool,
    hierarchy: Mapping[str, str],
    parent: DetectorCard | None,
    zooms: Floats | None = None,
) -> tuple[DetectorCard, Floats]:
    """Return the card as it stands before training, and the labels' (n, 2) sides in its pixels.

    With `zooms`, each label stands for objects of all these multiples of its size.
    """
    classes = _classes(datasets)
    oriented = orients and all_oriented(datasets)
    known = [scene.mosaic.gsd for dataset in datasets for scene in dataset.scenes if scene.classes and scene.mosaic.gsd]
    native = statistics.median_low(known) if known else 1.0
    labels = _in_metres(datasets, classes, oriented, native)
    sides, numbers = np.concatenate([t.boxes[:, 2:4] for t in labels]), np.concatenate([t.classes for t in labels])
    # Each class counts the same, so that many cars do not leave a few ships out.
    weights = 1 / np.bincount(numbers)[numbers].clip(10)
    if zooms is not None:
        sides, weights = (zooms[:, None, None] * sides).reshape(-1, 2), np.tile(weights, len(zooms))
    small = np.quantile(np.sqrt(sides.prod(axis=1)), _SMALL_SHARE, weights=weights, method="inverted_cdf")
    gsd = config.training.gsd or _pixel_size(float(small), native)
    longest = np.quantile(sides.max(axis=1), 0.99, weights=weights, method="inverted_cdf") / gsd
    largest = int(np.clip(longest, *_LARGEST_PX))
    data = [
        ObjectsCredit(**credit(d, config.card), labels=d.counts.total(), fingerprints=fingerprints(d)) for d in datasets
    ]
    card = {
        "format": FORMAT,
        "task": "objects",
        "classes": classes,
        **band_statistics((), design["encoder"], parent),
        "gsd": {"finest": gsd / _AS_IT_COMES, "coarsest": gsd * _AS_IT_COMES, "assumed": native},
        "measured": bool(known),
        "stride": 32,
        "halo": 32 * math.ceil((largest / 2 + 24) / 32),
        "window": None,
        "output": "boxes",
        "oriented": oriented,
        "largest": largest,
        "passes": config.training.passes
        or min(4, 1 + max(0, math.ceil(math.log(longest / largest / SHARED_SIZES, PASS_FACTOR)))),
        "thresholds": {"score": _DEFAULT_SCORE, "overlap": _overlap(labels)},
        "families": families_of(classes, hierarchy) if hierarchy else {},
        "network": design,
        **lineage(datasets, data, config.card, parent),
        "scores": {},
    }
    return DetectorCard.model_validate(card), sides / gsd


def _classes(datasets: Sequence[BoxData]) -> list[str]:
    names = {class_key(name): name for d in datasets for counts in [d.counts] for name in d.classes if counts[name]}
    if not names:
        raise LabelError(f"{datasets[0].path} has no labelled object. Check the labels.")
    return list(names.values())


def _in_metres(datasets: Sequence[BoxData], classes: Sequence[str], oriented: bool, native: float) -> list[Truths]:
    labels = []
    for scene in (scene for dataset in datasets for scene in dataset.scenes if scene.classes):
        grid = own_grid(scene.mosaic, native)
        boxes, numbers, ignored = truths_on(grid.scaled(1 / grid.gsd), scene, classes, oriented)
        labels.append(Truths(boxes[~ignored], numbers[~ignored], ignored[~ignored]))
    return labels


def _pixel_size(small: float, native: float) -> float:
    least, most = _TOLERATED_PX
    gsd = native if least <= small / native <= most else small / (least if small / native < least else _SMALL_PX)
    return float(f"{max(gsd, native / 2):.4g}")


def _overlap(labels: Sequence[Truths]) -> float:
    """Return an IoU that nearly all labelled neighbours of one class stay under."""
    closest = []
    for boxes, classes, _ in labels:
        i, j, iou = close_pairs(boxes, classes, boxes, classes, 0.1)
        closest.append(np.zeros(len(boxes)))
        np.maximum.at(closest[-1], np.append(i, j), np.tile(iou, 2))
    return round(float(np.clip(np.quantile(np.concatenate(closest), 0.99) + 0.15, 0.35, 0.7)), 2)
