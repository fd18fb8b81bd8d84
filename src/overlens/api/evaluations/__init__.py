"""Evaluate a model of any task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from overlens.api.labelled import Labelled
from overlens.engine.compute import Compute
from overlens.errors import ModelError, OverlensError
from overlens.files import PathLike
from overlens.labels.splits import Purpose
from overlens.labels.vector_files import OBJECT_SUFFIXES
from overlens.progress import Progress

Summary: TypeAlias = dict[str, Any]
Render: TypeAlias = Callable[[], str]  # writes the report, which is done only if one is asked for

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
    compute: Compute
    progress: Progress
    tile: int | None = None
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

    def __call__(self, model: str) -> tuple[Summary, Render]:
        (summary,), render = self.several([model])
        return summary, render

    def several(self, models: Sequence[str]) -> tuple[list[Summary], Render]:
        """Return each model's summary, and the first one's report."""
        if self.task == "buildings":
            from overlens.api.evaluations.buildings import BuildingsEvaluation

            options = {"tile": self.tile, "flips": self.flips, "fine": self.fine}
            return BuildingsEvaluation(self.datasets, self.views, self.compute, self.progress, options)(models)
        evaluate = {"objects": self._objects, "landcover": self._cover, "classify": self._sites, "damage": self._damage}
        summary, render = evaluate[self.task](models[0])
        return [summary, *(evaluate[self.task](model)[0] for model in models[1:])], render

    def _objects(self, model: str) -> tuple[Summary, Render]:
        from overlens.api.evaluations.objects import evaluate_objects

        options = {"tile": self.tile, "second_look": self.second_look, "hierarchy": self.hierarchy}
        return evaluate_objects(self.datasets, model, self.progress, compute=self.compute, **options)

    def _cover(self, model: str) -> tuple[Summary, Render]:
        from overlens.api.evaluations.landcover import evaluate_landcover

        return evaluate_landcover(self.datasets, model, self.tile, self.compute, self.progress)

    def _sites(self, model: str) -> tuple[Summary, Render]:
        from overlens.api.evaluations.sites import evaluate_sites

        return evaluate_sites(self.datasets, model, self.compute, self.progress)

    def _damage(self, model: str) -> tuple[Summary, Render]:
        from overlens.api.evaluations.damage import evaluate_damage

        labelled = self.labelled
        whole = labelled.aoi is None and (labelled.complete or all(data.layout == "xBD" for data in self.datasets))
        localiser = str(self.localiser) if whole and self.localiser else None
        return evaluate_damage(self.datasets, model, localiser, self.tile, self.compute, self.progress)
