"""Evaluate a damage model."""

from collections.abc import Sequence

import numpy as np

from overlens.api.evaluations import Render, Summary
from overlens.engine.compute import Compute
from overlens.errors import LabelError
from overlens.imagery.describe import assumptions
from overlens.imagery.picture import encode_picture
from overlens.labels.classed import ClassedData
from overlens.labels.names import GRADES
from overlens.models.classifier import Classifier
from overlens.progress import Progress
from overlens.scoring.report import PICTURE_PX, PICTURES, confusion_table, figures_of, page, table
from overlens.tasks.damage.drawing import draw_grades
from overlens.tasks.damage.evaluation import Outcome, assess, figures, figures_by_group
from overlens.tasks.damage.survey import Survey


def evaluate_damage(
    datasets: Sequence[ClassedData],
    name: str,
    localiser: str | None,
    tile: int | None,
    compute: Compute,
    progress: Progress,
) -> tuple[Summary, Render]:
    model = Classifier(name, "damage", device=compute.device)
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    if not any(dataset.counts for dataset in datasets):
        raise LabelError(f"{datasets[0].path} has no graded building on the scored ground. Check --aoi and the labels.")
    outcomes = assess(scenes, model, Survey(model.card.framing, compute, progress), localiser, tile)
    mosaics = [mosaic for scene in scenes for mosaic in scene.mosaics]
    summary = {
        "model": model.name,
        "task": "damage",
        "classes": list(GRADES),
        **figures(outcomes),
        "disasters": figures_by_group(outcomes),
        "data": [dataset.summary() for dataset in datasets],
        "notes": assumptions(mosaics, model.card.scale, overlaps=False) + [n for d in datasets for n in d.notes],
    }
    return summary, lambda: _report(summary, outcomes)


def _report(summary: Summary, outcomes: list[Outcome]) -> str:
    lead = f"With the true footprints, damage F1 (harmonic, by area) is {summary['damage_f1']:.3f}."
    if xview2 := summary["xview2"]:
        lead += " The xView2 score is {score:.3f}: localisation {localization_f1:.3f}, damage {damage_f1:.3f}.".format(
            **xview2
        )
    rows = [
        [
            group["name"],
            str(group["labels"]),
            *(
                f"{f1:.3f}" if sum(true) else "none"
                for f1, true in zip(group["class_f1_by_area"].values(), group["confusion"], strict=True)
            ),
        ]
        for group in summary["disasters"]
    ]
    pictures = [
        (
            o.scene.place,
            encode_picture(draw_grades(o.ground, o.scene.store, np.arange(len(o.truth)), o.grades, PICTURE_PX), ".jpg"),
        )
        for o in sorted(outcomes, key=lambda outcome: -outcome.errors)[:PICTURES]
    ]
    sections = {
        "Buildings by true grade": confusion_table(summary),
        "F1 by area in each disaster": table(["Disaster", "Buildings", *GRADES], rows),
        "The model's grades in the scenes with the most errors": figures_of(pictures),
    }
    return page(summary["model"], lead, sections)
