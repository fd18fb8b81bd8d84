"""Compare detections with labelled objects: average precision, counts and confusion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids, Mask
from overlens.boxes import Detections
from overlens.scoring.counts import Counts
from overlens.scoring.detections import average_precision, match_in_order, precision_envelope
from overlens.scoring.overlaps import close_pairs

_LEAST_IOU, _IOU = 0.25, 0.5
_SIZES = {"small": (0, 32), "medium": (32, 96), "large": (96, np.inf)}  # COCO's, in the images' own pixels
_SCORES = np.arange(10, 91, 5) / 100


class Truths(NamedTuple):
    boxes: Floats
    classes: Ids  # -1 for an ignored object that may be of any class
    ignored: Mask  # a detection of one counts neither way


@dataclass(frozen=True, eq=False)
class Outcome:
    """The detections of all scenes, from the highest score down, beside their truths."""

    found: Detections
    found_scenes: Ids
    true: Truths
    true_scenes: Ids

    @classmethod
    def of(cls, scenes: Sequence[tuple[Detections, Truths]]) -> "Outcome":
        found, true = zip(*scenes, strict=True)
        found_scenes, true_scenes = (
            np.repeat(np.arange(len(scenes)), [len(each.boxes) for each in side]) for side in (found, true)
        )
        joined = Detections.joined(found)
        order = np.argsort(-joined.scores, kind="stable")
        truths = Truths(*map(np.concatenate, zip(*true, strict=True)))
        return cls(joined.where(order), found_scenes[order], truths, true_scenes)

    @cached_property
    def pairs(self) -> tuple[Ids, Ids, Floats]:
        """Detections and truths that overlap, in the order in which they are tried."""
        i, j, iou = close_pairs(self.found.boxes, self.found_scenes, self.true.boxes, self.true_scenes, _LEAST_IOU)
        order = np.lexsort((-iou, self.true.ignored[j], i))
        return i[order], j[order], iou[order]

    def taken(self, min_iou: float = _IOU, *, any_class: bool = False) -> Ids:
        """Return the truth that each detection takes, or -1."""
        i, j, iou = self.pairs
        allowed = (iou >= min_iou) & (
            any_class | (self.found.classes[i] == self.true.classes[j]) | (self.true.classes[j] < 0)
        )
        return match_in_order(len(self.found.scores), i[allowed], j[allowed], self.true.ignored)

    def ranked_hits(
        self, min_iou: float = _IOU, wanted: tuple[Mask, Mask] | None = None
    ) -> dict[int, tuple[Mask, int]]:
        """For each class with truths, return which of its detections are hits, and its number of truths.

        `wanted` narrows the detections and truths. A match with a truth that is not wanted counts neither way.
        """
        taken, truths = self.taken(min_iou), ~self.true.ignored & (wanted[1] if wanted else True)
        hits = np.append(truths, False)[taken]
        counted = hits | (taken < 0) & (wanted[0] if wanted else True)
        counts = np.bincount(self.true.classes[truths])
        return {c: (hits[counted & (self.found.classes == c)], counts[c]) for c in np.flatnonzero(counts).tolist()}

    def average_precision(self, min_iou: float = _IOU, wanted: tuple[Mask, Mask] | None = None) -> float | None:
        """Return the mean over classes of the area under the precision envelope; None with no truth."""
        ranked = self.ranked_hits(min_iou, wanted).values()
        return fmean(average_precision(*each) for each in ranked) if ranked else None

    def counts(self, min_score: float) -> Counts:
        taken = self.taken()[self.found.scores >= min_score]
        hits = int(np.append(~self.true.ignored, False)[taken].sum())
        return Counts(hits, int((taken < 0).sum()), int((~self.true.ignored).sum()) - hits)

    def best_score(self) -> float:
        """Return the threshold with the best F1, smoothed over its neighbours."""
        f1 = [self.counts(score).f1 for score in _SCORES]
        return float(_SCORES[np.convolve(f1, (1, 2, 1), "same").argmax()])

    def renamed(self, numbers: Ids) -> "Outcome":
        """Return the outcome with each class given another number, so that some become one."""
        found, true = self.found._replace(classes=numbers[self.found.classes]), self.true
        return Outcome(
            found, self.found_scenes, true._replace(classes=np.append(numbers, -1)[true.classes]), self.true_scenes
        )

    def confusion(self, classes: int, min_score: float) -> Ids:
        """Return true classes down and called ones across. The last row is false boxes, and the last column misses."""
        sure = self.found.scores >= min_score
        taken, called = self.taken(any_class=True)[sure], self.found.classes[sure]
        counted = ~np.append(self.true.ignored, False)[taken]
        matrix = np.zeros((classes + 1, classes + 1), dtype=int)
        np.add.at(matrix, (np.append(self.true.classes, classes)[taken][counted], called[counted]), 1)
        labelled = np.bincount(self.true.classes[~self.true.ignored], minlength=classes)
        matrix[:-1, -1] = labelled - matrix[:-1].sum(axis=1)
        return matrix

    def curves(self) -> dict[int, Floats]:
        """Return each class's precision envelope as (n, 2) recall and precision."""
        return {
            number: np.column_stack([np.cumsum(hits) / truths, precision_envelope(hits)])[hits]
            for number, (hits, truths) in self.ranked_hits().items()
        }


def summarise(
    outcome: Outcome, classes: Sequence[str], families: Mapping[str, str], min_score: float, own_pixels: Floats
) -> dict[str, Any]:
    """Return every figure. `own_pixels` is, for each scene, how many of its image's pixels a box's unit is."""
    sides = [
        np.sqrt(each.boxes[:, 2] * each.boxes[:, 3]) * own_pixels[scenes]
        for each, scenes in ((outcome.found, outcome.found_scenes), (outcome.true, outcome.true_scenes))
    ]
    by_size = {
        name: outcome.average_precision(
            wanted=(sides[0].clip(least, most) == sides[0], (sides[1] >= least) & (sides[1] < most))
        )
        for name, (least, most) in _SIZES.items()
    }
    matrix = outcome.confusion(len(classes), min_score)
    return {
        "ap50": outcome.average_precision(),
        "ap25": outcome.average_precision(_LEAST_IOU),
        "ap": fmean(outcome.average_precision(iou) or 0 for iou in np.linspace(0.5, 0.95, 10)),
        "ap50_any_class": outcome.renamed(np.zeros(len(classes), dtype=int)).average_precision(),
        "ap50_by_size": by_size,
        "class_ap50": {classes[number]: average_precision(*each) for number, each in outcome.ranked_hits().items()},
        "min_score": min_score,
        **outcome.counts(min_score).summary(interval=True),
        "classes": list(classes),
        "confusion": matrix.tolist(),
        "families": _by_family(outcome, [families[name] for name in classes], matrix) if families else None,
    }


def _by_family(outcome: Outcome, family_of: list[str], matrix: Ids) -> dict[str, Any]:
    names, numbers = np.unique(family_of, return_inverse=True)
    matched, related = matrix[:-1, :-1], numbers[:, None] == numbers

    def split(rows: Mask) -> dict[str, int]:
        right, kin = int(matched.diagonal()[rows].sum()), int((matched * related)[rows].sum())
        return {"right": right, "within": kin - right, "between": int(matched[rows].sum()) - kin}

    return {
        "ap50": outcome.renamed(numbers).average_precision(),
        **split(numbers >= 0),
        "each": {str(name): split(numbers == number) for number, name in enumerate(names)},
    }
