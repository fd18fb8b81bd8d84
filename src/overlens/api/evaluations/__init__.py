"""Evaluate a model of any task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from overlens.api.labelled import Labelled
from overlens.engine.workers import core_count
from overlens.errors import ModelError
from overlens.files import PathLike
from overlens.labels.splits import Purpose
from overlens.models.runtime import Classifier
from overlens.progress import Progress

# The figures that models are compared by, the chief one first.
HEADLINES = {
    "buildings": ("f1", "precision", "recall"),
    "damage": ("damage_f1", "accuracy"),
    "objects": ("ap50", "ap", "f1"),
    "landcover": ("miou", "miou_per_image", "accuracy"),
    "classify": ("macro_f1", "accuracy"),
}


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

    def __post_init__(self) -> None:
        if self.task not in HEADLINES:
            raise ModelError(f"This model is a {self.task}, which maps nothing. `overlens inspect` shows its scores.")

    @cached_property
    def datasets(self) -> Sequence[Any]:
        return self.labelled.open(self.task, self.purpose)

    def __call__(self, model: str) -> tuple[dict[str, Any], Callable[[], str]]:
        """Return the summary, and a function that writes the report."""
        datasets, tile, progress, cores = self.datasets, self.tile, self.progress, self.workers or core_count()
        if self.task == "buildings":
            from overlens.api.evaluations.buildings import evaluate_buildings

            return evaluate_buildings(datasets, model, tile, cores, progress)
        if self.task == "objects":
            from overlens.api.evaluations.objects import evaluate_objects

            naming = {"second_look": self.second_look, "hierarchy": self.hierarchy}
            return evaluate_objects(datasets, model, progress, tile=tile, workers=cores, **naming)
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
        return evaluate_damage(datasets, classifier, Survey(classifier.card.framing, cores, progress), localiser, tile)
