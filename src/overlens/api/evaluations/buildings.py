"""Evaluate buildings models, or files of their footprints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from overlens.api.evaluations import Render, Summary, is_footprints
from overlens.api.evaluations.after_images import AfterImages, after_images
from overlens.api.evaluations.predictions import Predicted, from_file, from_model
from overlens.engine.compute import Compute
from overlens.engine.scenes import SceneRun
from overlens.errors import LabelError
from overlens.imagery.picture import encode_picture
from overlens.imagery.reader import Reader
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.progress import Progress
from overlens.scoring.analysis import Conditions, Outcome, agreement, analyse
from overlens.scoring.analysis_report import analysis_sections
from overlens.scoring.analysis_tables import RENDERED, data_sets
from overlens.scoring.counts import Counts
from overlens.scoring.drawing import draw_comparison
from overlens.scoring.matching import compare
from overlens.scoring.report import PICTURE_PX, PICTURES, figures_of, page, paragraphs, table

_MIN_AREA_M2 = 5  # SpaceNet's 20 square pixels, at 0.5 m

_Outcomes = dict[SceneRun, Outcome]


@dataclass
class BuildingsEvaluation:
    """Scores any number of models against the same labels."""

    opened: Sequence[Dataset]
    views: str
    compute: Compute
    progress: Progress
    options: dict[str, Any]  # of the search

    def __call__(self, models: Sequence[str]) -> tuple[list[Summary], Render]:
        """Return each model's summary, and a function that writes the report. The first summary holds the others."""
        summaries, outcomes = zip(*map(self._evaluate, models), strict=True)
        if len(models) > 1:
            comparisons = [[outcome.comparison for outcome in views[0].values()] for views in outcomes]
            summaries[0].update(against=list(summaries[1:]), agreement=agreement(comparisons))
        return list(summaries), lambda: _report(summaries[0], outcomes[0])

    @cached_property
    def _before(self) -> list[Dataset]:
        if self.views == "after":
            return []
        datasets = [replace(d, scenes=[scene for scene in d.scenes if not scene.loose]) for d in self.opened]
        if self.views == "before":  # a folder of after-images alone is then scored as it lies
            return [own if own.scenes else whole for own, whole in zip(datasets, self.opened, strict=True)]
        return [dataset for dataset in datasets if dataset.scenes]

    @cached_property
    def _after(self) -> AfterImages:
        after = after_images(self.opened if self.views != "before" else [], self.compute.workers, self.progress)
        if self.views != "before" and not after.datasets:
            raise LabelError(
                f"--views is {self.views}, but {self.opened[0].path} has no after-images in xBD's layout. Leave it out."
            )
        return after

    def _evaluate(self, model: str) -> tuple[dict[str, Any], list[_Outcomes]]:
        """Return the summary, and the outcomes of each view. The first view gives the headline."""
        views = [datasets for datasets in (self._before, self._after.datasets) if datasets]
        scenes = [scene for datasets in views for dataset in datasets for scene in dataset.scenes]
        if is_footprints(model):
            predicted, notes = from_file(Path(model), scenes)
        else:
            predicted, notes = from_model(model, scenes, self.progress, compute=self.compute, **self.options)
        in_order = ((each.run, _compare(scene, each)) for scene, each in zip(scenes, predicted, strict=True))
        outcomes = [dict(islice(in_order, sum(len(dataset.scenes) for dataset in datasets))) for datasets in views]
        figures = [_figures(datasets, list(each.values())) for datasets, each in zip(views, outcomes, strict=True)]
        if not any(figures[0][key] for key in ("tp", "fp", "fn")):
            raise LabelError(
                f"{views[0][0].path} has no label and no footprint on the scored ground. Check --aoi and the labels."
            )
        summary = {
            "model": model,
            "task": "buildings",
            "views": self.views if self._before else "after",
            **figures[0],
            "notes": notes + [note for dataset in self.opened for note in dataset.notes] + self._notes(),
        }
        if self._after.datasets:
            summary["after"] = figures[-1] | {"aligned": self._after.aligned, "unaligned": self._after.unaligned}
        return summary, outcomes

    def _notes(self) -> list[str]:
        if self._after.unaligned:
            return [f"On {self._after.unaligned:,} after-image(s) no shift stands out, so their labels are not moved."]
        return [
            f"{dataset.path} has only after-images, whose labels can sit some pixels off. --views after aligns them."
            for dataset in self._before
            if dataset.scenes[0].loose
        ]


def _compare(scene: LabelledScene, predicted: Predicted) -> Outcome:
    (run, shapes, scores), mosaic = predicted, scene.mosaic
    with Reader(run.mosaic, run.grid) as reader:
        region = reader.valid_area(run.blocks)
    if scene.region is not None:
        region &= scene.region
    min_area = _MIN_AREA_M2 / run.grid.gsd**2 * abs(run.grid.transform.determinant)
    comparison = compare(scene.buildings, shapes, scores, region=region, ignored=scene.ignored, min_area=min_area)
    angle, azimuth = mosaic.look or (None, None)
    conditions = Conditions(angle, azimuth, scene.sun_azimuth, scene.collect)
    return Outcome(comparison, mosaic.areas_m2(comparison.truths), conditions)


def _figures(datasets: Sequence[Dataset], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    in_order = (outcome.comparison.counts for outcome in outcomes)
    counts = [sum(islice(in_order, len(dataset.scenes)), Counts()) for dataset in datasets]
    data = [dataset.summary() | total.summary(interval=True) for dataset, total in zip(datasets, counts, strict=True)]
    return {
        **sum(counts, Counts()).summary(interval=True),
        "rendered": any(each["rendered"] for each in data),
        "data": data,
        **analyse(outcomes),
    }


def _report(summary: Summary, outcomes: list[_Outcomes]) -> str:
    lead = (
        f"Footprint F1 is {summary['f1']:.3f}. A footprint is found when its IoU with a labelled building is above 0.5."
    )
    if summary["rendered"]:
        lead = f"{RENDERED} {lead}"
    if "after" in summary:
        lead += (
            f" On the after-images F1 is {summary['after']['f1']:.3f}. There, each image's labels are first moved "
            "onto it, and only buildings with no or minor damage count."
        )
    sections = analysis_sections(summary) | {"Each data set": table(*data_sets(summary["data"]))}
    if summary["notes"]:
        sections["Notes"] = paragraphs(*summary["notes"])
    for kind, each in zip(("scenes", "after-images"), outcomes, strict=False):
        sections[f"The {kind} with the most errors"] = figures_of(_worst_pictures(each))
    return page(summary["model"], lead, sections)


def _worst_pictures(outcomes: _Outcomes) -> list[tuple[str, bytes]]:
    comparisons = [(run, outcome.comparison) for run, outcome in outcomes.items()]
    worst = sorted(comparisons, key=lambda pair: -pair[1].counts.fp - pair[1].counts.fn)[:PICTURES]
    return [
        (run.mosaic.name, encode_picture(draw_comparison(run.mosaic, run.grid, comparison, "", PICTURE_PX), ".jpg"))
        for run, comparison in worst
    ]
