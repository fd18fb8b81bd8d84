"""DOTA's mean average precision for oriented boxes."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask
from overlens.errors import LabelError
from overlens.labels.boxes.formats.dota import DotaBoxes, read_dota_detections, read_dota_truth
from overlens.scoring.detections import average_precision, best_truths, first_claims, number_groups, overlapping

CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship"),
    *("tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor"),
    *("swimming-pool", "helicopter"),
)
_LEVELS = np.arange(11) * 0.1  # not k / 10: the official steps lie just above 0.3, 0.6 and 0.7


def score_dota(truth: Path, detections: Path) -> dict[str, Any]:
    """`score` is version 1.0's figure: 11-point AP, with difficult objects counting neither way."""
    (images, true), found = read_dota_truth(truth), read_dota_detections(detections)
    if unknown := set(found.images) - set(images):
        raise LabelError(f"{detections} has the image {min(unknown)!r}, which {truth} has no label file for. Add one.")
    named = set(true.classes)
    classes = [*CLASSES, *sorted(named - set(CLASSES))] if named <= {*CLASSES, "container-crane"} else sorted(named)
    order = np.argsort(-found.scores, kind="stable")
    best = _best_truths(found, true)[order]
    found_classes, true_classes = np.array(found.classes)[order], np.array(true.classes)
    hits = first_claims(best)

    def by_class(ignored: Mask, levels: Floats | None) -> dict[str, float]:
        counts = ~np.append(ignored, False)[best]
        return {
            name: average_precision(
                hits[counts & (found_classes == name)], int((~ignored & (true_classes == name)).sum()), levels
            )
            for name in classes
        }

    official = by_class(true.difficult, _LEVELS)
    absent = [name for name in classes if name not in named]
    notes = [f"{len(absent)} of DOTA's classes are not in the truth, and count as 0."] if absent else []
    if strays := sorted(set(found.classes).difference(classes)):
        notes.append(f"{detections} has classes that {truth} lacks, which are not scored: {', '.join(strays)}.")
    return {
        "score": fmean(official.values()),
        "map": fmean(official.values()),
        "map_all_points": fmean(by_class(true.difficult, None).values()),
        "map_counting_difficult": fmean(by_class(np.zeros_like(true.difficult), _LEVELS).values()),
        "ap": official,
        "notes": notes,
    }


def _best_truths(found: DotaBoxes, true: DotaBoxes) -> Ids:
    shapes = [shapely.make_valid(shapely.polygons(b.corners), method="structure") for b in (found, true)]
    groups = number_groups(*(zip(boxes.images, boxes.classes, strict=True) for boxes in (found, true)))
    bounds = [np.hstack([boxes.corners.min(axis=1), boxes.corners.max(axis=1)]) for boxes in (found, true)]
    i, j, at_most = overlapping(bounds[0], groups[0], bounds[1], groups[1])
    both = shapely.area(shapes[0])[i] + shapely.area(shapes[1])[j]
    i, j, both = (values[3 * at_most > both] for values in (i, j, both))  # the rest cannot reach an IoU of 0.5
    shared = shapely.area(shapely.intersection(shapes[0][i], shapes[1][j]))
    enough = 3 * shared > both
    return best_truths(len(found.images), i[enough], j[enough], shared[enough] / (both - shared)[enough])
