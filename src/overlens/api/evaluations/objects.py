"""Evaluate a detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from overlens.api.evaluations import Render, Summary
from overlens.errors import LabelError, did_you_mean
from overlens.labels.boxes.dataset import BoxData
from overlens.labels.spelling import class_numbers
from overlens.models.detector import LEAST_SCORE
from overlens.progress import Progress
from overlens.scoring.analysis_tables import share
from overlens.scoring.charts import line_chart
from overlens.scoring.objects import Outcome, summarise
from overlens.scoring.report import figures_of, page, table
from overlens.tasks.objects.drawing import worst_errors
from overlens.tasks.objects.evaluation import compare_with_labels
from overlens.tasks.objects.labels import all_oriented, named_alike
from overlens.tasks.objects.results import own_pixels
from overlens.tasks.objects.search import Search


def detect_on_labelled(
    datasets: Sequence[BoxData], model: str, progress: Progress, **options: Any
) -> tuple[Outcome, Search, bool, list[str]]:
    """Return the boxes beside the labels, the `Search` with these `options`, whether they are oriented, and notes."""
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    search = Search([scene.mosaic for scene in scenes], model, areas=[scene.region for scene in scenes], **options)
    card, notes = search.model.card, search.notes() + [note for dataset in datasets for note in dataset.notes]
    renamed = named_alike(datasets, search.classes, notes)
    scenes = [scene for dataset in renamed for scene in dataset.scenes]
    names = sorted({name for dataset in renamed for name in dataset.counts})
    if unknown := [
        name for name, number in zip(names, class_numbers(names, search.classes), strict=True) if number < 0
    ]:
        hint = did_you_mean(unknown[0], [name for name in search.classes if name not in names])
        notes.append(f"Labels of classes that {model} lacks are left out: {', '.join(unknown)}. {hint}".strip())

    oriented = card.oriented and all_oriented(datasets)
    outcome = Outcome.of(compare_with_labels(search, scenes, LEAST_SCORE, oriented, progress))
    if outcome.true.ignored.all():
        raise LabelError(
            f"{datasets[0].path} has no label of the model's classes: {', '.join(search.classes)}. Check their names."
        )
    return outcome, search, oriented, notes


def evaluate_objects(
    datasets: Sequence[BoxData], model: str, progress: Progress, **options: Any
) -> tuple[Summary, Render]:
    outcome, search, oriented, notes = detect_on_labelled(datasets, model, progress, **options)
    scales = np.array([own_pixels(run) for run in search.runs])
    summary = {
        "model": model,
        "task": "objects",
        "oriented": oriented,
        **summarise(outcome, search.classes, search.families, search.model.card.thresholds.score, scales),
        "data": [dataset.summary() for dataset in datasets],
        "notes": notes,
    }
    return summary, lambda: _report(summary, outcome, search)


def _report(summary: Summary, outcome: Outcome, search: Search) -> str:
    lead = (
        "AP50 is {ap50:.3f}, the mean over classes at an IoU of 0.5. Boxes that score {min_score:g} or more have a "
        "precision of {precision:.3f} and a recall of {recall:.3f}."
    ).format(**summary)
    classes, aps = summary["classes"], summary["class_ap50"]
    curves = {f"{classes[number]} ({aps[classes[number]]:.2f})": curve for number, curve in outcome.curves().items()}
    sizes = ["Under 32 px", "32 to 96 px", "Over 96 px"]
    rows = [
        [name, *map(str, counts)] for name, counts in zip([*classes, "(nothing)"], summary["confusion"], strict=True)
    ]
    sections = {
        "Precision against recall": line_chart(curves, "Recall", "Precision"),
        "AP50 by size": table(sizes, [list(map(share, summary["ap50_by_size"].values()))]),
        "Confusion": table(["Called:", *classes, "(missed)"], rows),
    }
    if summary["families"]:
        rows = [[name, *map(str, counts.values())] for name, counts in summary["families"]["each"].items()]
        sections["Confusion by family"] = table(["Family", "Right", "Within the family", "Between families"], rows)
    misses, false = worst_errors(outcome, search.runs, classes, summary["min_score"])
    sections |= {"The worst misses": figures_of(misses), "The surest false boxes": figures_of(false)}
    return page(summary["model"], lead, sections)
