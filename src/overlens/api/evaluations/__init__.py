"""Evaluate a model of any task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from overlens.api.labelled import Labelled
from overlens.engine.compute import Compute
from overlens.engine.workers import core_count
from overlens.errors import ModelError, OverlensError
from overlens.files import PathLike
from overlens.labels.splits import Purpose
from overlens.labels.vector_files import OBJECT_SUFFIXES
from overlens.models.classifier import Classifier
from overlens.progress import Progress

# The figures that models are compared by, the chief one first.
HEADLINES = {
    "buildings": ("f1", "precision", "recall"),
    "damage": ("damage_f1", "accuracy"),
    "objects": ("ap50", "ap", "f1"),
    "landcover": ("miou", "miou_per_image", "accuracy"),
    "classify": ("macro_f1", "accuracy"),
}
_VIEWS = ("before", "after", "both")


def is_footprints(model: str) -> bool:
    """Whether this names a vector file of results, which stands in for a buildings model."""
    return Path(model).suffix.lower() in OBJECT_SUFFIXES


@dataclass
class Evaluator:
    """Scores any number of models on the same data. Each task loads only its own libraries."""

    task: str
    labelled: Labelled
    progress: Progress
    tile: int | None = None
    workers: int | None = None
    hierarchy: PathLike | None = None
    second_look: PathLike | None = None
    localiser: PathLike | None = None  # for damage end to end
    purpose: Purpose = "evaluate"
    views: str = "before"
    flips: bool = False
    fine: bool = False

    def __post_init__(self) -> None:
        if self.views not in _VIEWS:
            raise OverlensError(f"--views is {self.views!r}. Choose from: {', '.join(_VIEWS)}.")
        if self.task != "buildings" and (self.flips or self.fine or self.views != "before"):
            option = "--flips" if self.flips else "--fine" if self.fine else "--views"
            raise OverlensError(f"{option} is for buildings, not {self.task}. Leave it out.")
        if self.task not in HEADLINES:
            raise ModelError(f"This model is a {self.task}, which maps nothing. `overlens inspect` shows its scores.")

    @cached_property
    def datasets(self) -> Sequence[Any]:
        return self.labelled.open(self.task, self.purpose)

    def several(self, models: Sequence[str]) -> tuple[list[dict[str, Any]], Callable[[], str]]:
        """Return each model's summary, and a function that writes the first one's report."""
        if self.task == "buildings":
            from overlens.api.evaluations.buildings import BuildingsEvaluation

            cores = self.workers or core_count()
            return BuildingsEvaluation(
                self.datasets, self.views, self.flips, self.fine, self.tile, cores, self.progress
            )(models)
        summary, render = self(models[0])
        return [summary, *(self(model)[0] for model in models[1:])], render

    def __call__(self, model: str) -> tuple[dict[str, Any], Callable[[], str]]:
        """Return the summary, and a function that writes the report."""
        datasets, tile, progress, cores = self.datasets, self.tile, self.progress, self.workers or core_count()
        if self.task == "buildings":
            (summary,), render = self.several([model])
            return summary, render
        if self.task == "objects":
            from overlens.api.evaluations.objects import evaluate_objects

            naming = {"second_look": self.second_look, "hierarchy": self.hierarchy}
            return evaluate_objects(datasets, model, progress, tile=tile, compute=Compute(cores), **naming)
        if self.task == "landcover":
            from overlens.api.evaluations.landcover import evaluate_landcover

            return evaluate_landcover(datasets, model, tile, cores, progress)
        classifier = Classifier(model, self.task)
        if self.task == "classify":
            from overlens.api.evaluations.sites import evaluate_sites

            return evaluate_sites(datasets, classifier, cores, progress)
        from overlens.api.evaluations.damage import evaluate_damage
        from overlens.tasks.damage.survey import Survey

        whole = self.labelled.aoi is None and (self.labelled.complete or all(d.layout == "xBD" for d in datasets))
        localiser = str(self.localiser) if whole and self.localiser else None
        return evaluate_damage(
            datasets, classifier, Survey(classifier.card.framing, Compute(cores), progress), localiser, tile
        )
