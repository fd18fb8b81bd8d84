"""Open labelled data as a task reads it. Each task loads only its own libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError, require_positive
from overlens.files import PathLike
from overlens.imagery.look import LookLike, parse_look
from overlens.labels.names import REVIEWS_FILE, TASKS
from overlens.labels.splits import Purpose

SYNTHESIS_OPTIONS = ("synthetic_ratio", "method", "mesh", "blender", "screen", "background_gsd")
_TASKS_OF_OPTION = {
    **dict.fromkeys(("gsd", "layer", "class_column", "aoi", "complete"), TASKS),
    **dict.fromkeys(("object_size", "hierarchy", "backgrounds", *SYNTHESIS_OPTIONS), ("objects",)),
    **dict.fromkeys(("look", "teacher"), ("buildings",)),
    "classes": ("landcover",),
    "dsm": ("buildings", "landcover"),
}


def refuse_unsuited(task: str, options: Mapping[str, Any]) -> None:
    """Refuse the first option that is given although the task has no use for it."""
    for name, tasks in _TASKS_OF_OPTION.items():
        if task not in tasks and options.get(name) is not None and options[name] is not False:
            whose = f"for {' and '.join(tasks)}, not {task}"
            if tasks == TASKS:
                whose = f"not for the {task}, which needs no labels"
            raise OverlensError(f"--{name.replace('_', '-')} is {whose}. Leave it out.")


@dataclass(frozen=True)
class Labelled:
    """The paths of data sets, and the options that say how to read them."""

    paths: Sequence[str]
    gsd: float | None = None
    bands: Sequence[int] | None = None
    layer: str | None = None
    class_column: str | None = None
    object_size: float | None = None
    classes: PathLike | None = None
    dsm: PathLike | None = None
    aoi: PathLike | None = None
    complete: bool = False
    look: LookLike | None = None  # outranks every scene's own

    def __post_init__(self) -> None:
        require_positive(gsd=self.gsd, **{"object-size": self.object_size})
        if self.look is not None:
            parse_look(self.look)

    def open(self, task: str, purpose: Purpose) -> Sequence[Any]:
        """Return the task's own kind of data sets."""
        refuse_unsuited(task, vars(self))
        if task == "blender":
            from overlens.training.blender.data import open_imagery

            return [open_imagery(path, self.bands) for path in self.paths]
        if reviewed := [path for path in self.paths if Path(path, REVIEWS_FILE).is_file()]:
            from overlens.review.training_data import open_reviewed

            if self.complete or self.aoi is not None:
                raise OverlensError(f"{reviewed[0]} says itself which ground is known. Leave out --complete and --aoi.")
            others = [path for path in self.paths if path not in reviewed]
            datasets = [open_reviewed(Path(path), task, self.dsm) for path in reviewed]
            return [*datasets, *(replace(self, paths=others).open(task, purpose) if others else ())]
        options: dict[str, Any] = {"bands": self.bands, "gsd": self.gsd, "layer": self.layer, "aoi": self.aoi}
        options["purpose"] = purpose
        if task == "buildings":
            from overlens.labels.layouts import open_datasets

            return open_datasets(self.paths, complete=self.complete, dsm=self.dsm, look=self.look, **options)
        options["column"] = self.class_column
        if task == "landcover":
            if self.complete:
                raise OverlensError("--complete is not for land cover, where every pixel needs a class. Leave it out.")
            from overlens.labels.cover.layouts import open_cover

            return open_cover(self.paths, classes=self.classes, dsm=self.dsm, **options)
        if task == "objects":
            from overlens.labels.boxes.faults import cleaned
            from overlens.labels.boxes.layouts import open_boxes

            return list(
                map(cleaned, open_boxes(self.paths, object_size=self.object_size, complete=self.complete, **options))
            )
        from overlens.labels.tasks import open_classed

        return open_classed(task, self.paths, complete=self.complete, **options)
