"""xView2's score, from folders of PNG masks."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.engine.workers import core_count, map_in_order
from overlens.errors import LabelError
from overlens.labels.names import GRADES
from overlens.scoring.confusion import class_f1, harmonic_f1
from overlens.scoring.counts import Counts

_VALUES = len(GRADES) + 1


def xview2_score(localisation_f1: float, damage_f1: float) -> float:
    return 0.3 * localisation_f1 + 0.7 * damage_f1


def score_xview2(targets: Path, predictions: Path) -> dict[str, Any]:
    """Score every image that has a localisation target. Pixels are counted over all images before any ratio."""
    for folder in (targets, predictions):
        if not folder.is_dir():
            raise LabelError(f"{folder} is not a folder. Give one of targets, and one of predictions.")
    files = sorted(path for path in targets.glob("*_localization_*_target.png") if not path.name.startswith("."))
    if not files:
        raise LabelError(f"{targets} has no file like test_localization_00000_target.png. Give the targets first.")
    tallies = map_in_order(lambda file: _tally(file, predictions), files, core_count())
    located, graded = (np.sum(parts, axis=0) for parts in zip(*tallies, strict=True))

    localisation = Counts(tp=int(located[1, 1]), fp=int(located[0, 1]), fn=int(located[1, 0]))
    matrix = np.roll(graded[1:], -1, axis=1)  # true buildings alone, with "no grade" as the last column
    by_grade = zip(GRADES, class_f1(matrix).tolist(), strict=True)
    return {
        "score": xview2_score(localisation.f1, harmonic_f1(matrix)),
        "damage_f1": harmonic_f1(matrix),
        "localization_f1": localisation.f1,
        **{f"damage_f1_{grade.replace('-', '_')}": f1 for grade, f1 in by_grade},
        "images": len(files),
        "confusion": matrix.tolist(),
    }


def _tally(target: Path, predictions: Path) -> tuple[Floats, Floats]:
    prediction = predictions / (target.name.removesuffix("target.png") + "prediction.png")
    files = [
        f.with_name(f.name.replace("_localization_", kind, 1))
        for kind in ("_localization_", "_damage_")
        for f in (target, prediction)
    ]
    true_building, building, true_grade, grade = masks = list(map(_read_mask, files))
    for file, mask in zip(files, masks, strict=True):
        if mask.shape != true_building.shape:
            raise LabelError(f"{file} is not the size of {target}. Draw it on the same pixels.")
    return _pairs(true_building.clip(max=1), building.clip(max=1)), _pairs(true_grade, cv2.copyTo(grade, building))


def _pairs(truth: Pixels, predicted: Pixels) -> Floats:
    codes = truth * np.uint8(_VALUES) + predicted
    counts = np.bincount(codes[codes > 0], minlength=_VALUES**2)  # most pixels are background in both
    return counts.reshape(_VALUES, _VALUES)


def _read_mask(path: Path) -> Pixels:
    if not path.is_file():
        raise LabelError(f"{path} does not exist. Each image needs a localization and a damage mask in both folders.")
    mask = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED) if path.stat().st_size else None
    if mask is None or mask.ndim != 2 or mask.dtype != np.uint8 or mask.max() >= _VALUES:
        raise LabelError(f"{path} is not a mask. Give an 8-bit grey PNG whose values are 0 to 4.")
    return mask
