"""Evaluate a buildings model."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from overlens.engine.scenes import SceneRun
from overlens.errors import LabelError
from overlens.imagery.describe import assumptions
from overlens.imagery.picture import encode_picture
from overlens.imagery.reader import Reader
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.progress import Progress
from overlens.scoring.counts import Counts
from overlens.scoring.matching import Comparison, compare
from overlens.scoring.report import PICTURE_PX, PICTURES, draw_comparison, figures_of, page, table
from overlens.tasks.buildings.footprints import Footprints, join_footprints
from overlens.tasks.buildings.scenes import Search

_MIN_AREA_M2 = 5  # SpaceNet's 20 square pixels, at 0.5 m
_HEADINGS = ("Data", "F1", "95% interval", "Precision", "Recall", "Found", "False", "Missed", "Labelled ground")


def evaluate_buildings(
    opened: Sequence[Dataset], model: str, tile: int | None, workers: int | None, progress: Progress
) -> tuple[dict[str, Any], Callable[[], str]]:
    datasets = [replace(d, scenes=[scene for scene in d.scenes if not scene.loose] or d.scenes) for d in opened]
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    mosaics, regions = [scene.mosaic for scene in scenes], [scene.region for scene in scenes]
    search = Search(mosaics, [model], areas=regions, tile=tile, workers=workers)

    found = defaultdict(list)
    for run, footprints in search.footprints(progress):
        found[run].append(footprints)
    outcomes = {
        run: _compare(scene, run, join_footprints(found[run])) for scene, run in zip(scenes, search.runs, strict=True)
    }
    in_order = (outcome.counts for outcome in outcomes.values())
    counts = [sum(islice(in_order, len(dataset.scenes)), Counts()) for dataset in datasets]
    total = sum(counts, Counts())
    if total == Counts():
        raise LabelError(
            f"{datasets[0].path} has no label and no footprint on the scored ground. Check --aoi and the labels."
        )
    summary = {
        "model": model,
        "task": "buildings",
        **total.summary(interval=True),
        "data": [d.summary() | c.summary(interval=True) for d, c in zip(datasets, counts, strict=True)],
        "notes": assumptions(mosaics, search.model.card.scale) + [note for d in datasets for note in d.notes],
    }
    return summary, lambda: _report(summary, outcomes)


def _report(summary: dict[str, Any], outcomes: dict[SceneRun, Comparison]) -> str:
    lead = (
        f"Footprint F1 is {summary['f1']:.3f}. A footprint is found when its IoU with a labelled building is above 0.5."
    )
    sections = {
        "Each data set": table(_HEADINGS, [_cells(data) for data in summary["data"]]),
        "The scenes with the most errors": figures_of(_worst_pictures(outcomes)),
    }
    return page(summary["model"], lead, sections)


def _cells(data: dict[str, Any]) -> list[str]:
    shares = [f"{data[key]:.3f}" for key in ("precision", "recall")]
    interval = "{:.3f} to {:.3f}".format(*data["f1_interval"])
    counts = [str(data[key]) for key in ("tp", "fp", "fn")]
    return [data["path"], f"{data['f1']:.3f}", interval, *shares, *counts, data["labelled_ground"]]


def _compare(scene: LabelledScene, run: SceneRun, found: Footprints) -> Comparison:
    with Reader(run.mosaic, run.grid) as reader:
        region = reader.valid_area(run.blocks)
    if scene.region is not None:
        region &= scene.region
    min_area = _MIN_AREA_M2 / run.grid.gsd**2 * abs(run.grid.transform.determinant)
    return compare(scene.buildings, *found, region=region, ignored=scene.ignored, min_area=min_area)


def _worst_pictures(outcomes: dict[SceneRun, Comparison]) -> list[tuple[str, bytes]]:
    worst = sorted(outcomes.items(), key=lambda pair: -pair[1].counts.fp - pair[1].counts.fn)[:PICTURES]
    return [
        (
            run.mosaic.name,
            encode_picture(draw_comparison(run.mosaic, run.grid, outcome, "", PICTURE_PX), ".jpg"),
        )
        for run, outcome in worst
    ]
