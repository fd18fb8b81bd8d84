"""Measure a damage model on graded scenes: with their own footprints, and end to end."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.labels.classed import ClassedScene
from overlens.labels.names import GRADES
from overlens.labels.store import ShapeStore
from overlens.models.classifier import Classifier
from overlens.scoring.confusion import calibration_error, class_f1, confusion, harmonic_f1, summarise
from overlens.scoring.xview2 import xview2_score
from overlens.tasks.damage.grading import Grades, grade, grade_located
from overlens.tasks.damage.locating import locate
from overlens.tasks.damage.survey import Survey, plan_blocks
from overlens.tasks.damage.views import NONE, Ground


@dataclass
class Outcome:
    """One scene's results. Areas are in square metres."""

    scene: ClassedScene
    ground: Ground
    truth: Ids  # NONE where ungraded
    areas: Floats
    grades: Grades
    located: Floats | None = None  # the area shared by true and found buildings, and the area of both together
    end_to_end: Floats | None = None  # a confusion matrix of areas

    @property
    def errors(self) -> int:
        return int(((self.truth != NONE) & (self.truth != self.grades.grade)).sum())


def assess(
    scenes: Sequence[ClassedScene],
    model: Classifier,
    survey: Survey,
    localiser: str | None,
    tile: int | None,
    width: int = 0,
) -> list[Outcome]:
    """Grade the labelled footprints and, given a `localiser`, also the ones that it finds. See `grade` for `width`."""
    grounds = [Ground.planned(scene.imagery, model.card.scale) for scene in scenes]
    blocks = [
        block for ground, scene in zip(grounds, scenes, strict=True) for block in plan_blocks(ground, scene.store)
    ]
    supplied = grade(blocks, [scene.store for scene in scenes], model, survey, width)
    outcomes = []
    for scene, ground, grades in zip(scenes, grounds, supplied, strict=True):
        truth = np.array([GRADES.index(label) if label else NONE for label in scene.labels], dtype=int)
        areas = np.nan_to_num(shapely.area(_in_metres(scene.store, np.arange(len(truth)), ground)))
        outcomes.append(Outcome(scene, ground, truth, areas, grades))
    if localiser is not None:
        found = locate(grounds, localiser, survey, None, tile)
        for outcome, located, (rows, grades) in zip(outcomes, found, grade_located(found, model, survey), strict=True):
            _overlay(outcome, _in_metres(located.store, rows, outcome.ground), grades.grade[rows])
    return outcomes


def figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Pool the scenes. A building that is not observed counts as a miss."""
    truth, areas = (np.concatenate([getattr(o, name) for o in outcomes]) for name in ("truth", "areas"))
    chosen = np.concatenate([outcome.grades.grade for outcome in outcomes]).astype(int)
    probabilities = np.concatenate([outcome.grades.probabilities for outcome in outcomes])
    graded = truth != NONE
    observed = graded & (chosen != NONE)
    by_area = confusion(truth[graded], chosen[graded], len(GRADES), areas[graded])
    result = {
        "damage_f1": harmonic_f1(by_area, present_only=True),
        "class_f1_by_area": dict(zip(GRADES, class_f1(by_area).tolist(), strict=True)),
        **summarise(confusion(truth[graded], chosen[graded], len(GRADES)), GRADES),
        "calibration_error": calibration_error(probabilities[observed], truth[observed]),
        "xview2": None,
    }
    if all(outcome.located is not None for outcome in outcomes):
        (shared, both), matrix = (np.sum([getattr(o, n) for o in outcomes], axis=0) for n in ("located", "end_to_end"))
        localisation, damage = float(2 * shared / (both or 1)), harmonic_f1(matrix)
        result["xview2"] = {
            "score": xview2_score(localisation, damage),
            "localization_f1": localisation,
            "damage_f1": damage,
        }
    return result


def figures_by_group(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.scene.group].append(outcome)
    return [{"name": name, **figures(members)} for name, members in sorted(groups.items())]


def _in_metres(store: ShapeStore, rows: Ids, ground: Ground) -> Shapes:
    return np.asarray(
        shapely.transform(ground.grid.to_pixels(store.repaired(rows), store.crs), lambda p: p * ground.grid.gsd)
    )


def _overlay(outcome: Outcome, found: Shapes, grades: Ids) -> None:
    """Tally as xView2 does, by exact areas in place of pixels."""
    true = _in_metres(outcome.scene.store, np.arange(len(outcome.truth)), outcome.ground)
    i, j = shapely.STRtree(found).query(true, "intersects")
    shared = shapely.area(shapely.intersection(shapely.make_valid(true[i]), shapely.make_valid(found[j])))
    outcome.located = np.array([shared.sum(), outcome.areas.sum() + shapely.area(found).sum()])
    missed = (outcome.areas - np.bincount(i, shared, len(true))).clip(0)
    truth = np.concatenate([outcome.truth[i], outcome.truth])
    chosen, areas = np.concatenate([grades[j], np.full(len(true), NONE)]), np.concatenate([shared, missed])
    outcome.end_to_end = confusion(truth[truth != NONE], chosen[truth != NONE], len(GRADES), areas[truth != NONE])
