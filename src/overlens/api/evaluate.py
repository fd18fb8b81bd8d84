"""`overlens.evaluate`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from overlens.api.evaluations import HEADLINES, Evaluator
from overlens.api.labelled import Labelled
from overlens.errors import ModelError, require_positive
from overlens.files import PathLike, as_list, check_output, publishing, require_page_name
from overlens.models.runtime import load
from overlens.progress import Progress, silent


def evaluate(
    model: PathLike,
    data: PathLike | Iterable[PathLike],
    *,
    report: PathLike | None = None,
    against: PathLike | Iterable[PathLike] | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
    classes: PathLike | None = None,
    dsm: PathLike | None = None,
    hierarchy: PathLike | None = None,
    second_look: PathLike | None = None,
    localiser: PathLike = "starter",
    aoi: PathLike | None = None,
    complete: bool = False,
    tile: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run a model on labelled data, and return the figures of its task. `report` names an HTML file to write.

    For buildings, that is footprint F1 at IoU 0.5 on the labelled ground. For damage, it is F1 with the true
    footprints and, where every building is labelled, the xView2 score with those that `localiser` finds.
    For objects, it is AP at IoU 0.5, for land cover mIoU, and for sites macro F1. `starter` means the buildings
    starter, and the others go by their task's name. With `against`, `models` compares those models with this one.
    """
    require_positive(workers=workers)
    labelled = Labelled(as_list(data), gsd, bands, layer, class_column, object_size, classes, dsm, aoi, complete)
    if report is not None:
        require_page_name(Path(report))
        check_output(Path(report), overwrite=overwrite)
    task, others = load(str(model), "buildings")[1].task, as_list(against) if against else []
    for other in others:
        if (its := load(other, task)[1].task) != task:
            raise ModelError(f"{other} is a model for {its}, and {model} one for {task}. Compare models of one task.")
    evaluator = Evaluator(task, labelled, progress, tile, workers, hierarchy, second_look, localiser)
    summary, render = evaluator(str(model))
    if report is not None:
        with publishing(Path(report), overwrite=overwrite) as draft:
            draft.write_text(render(), encoding="utf-8")
    if others:
        from overlens.models.costs import costs

        results = [summary, *(evaluator(other)[0] for other in others)]
        summary["notes"] = list(dict.fromkeys(note for each in results for note in each["notes"]))
        if len({frozenset(each.get("class_iou") or each.get("class_ap50") or ()) for each in results}) > 1:
            summary["notes"].append("The models know different classes, so their figures are not on the same labels.")
        summary["models"] = [
            {"model": each["model"], **{key: each[key] for key in HEADLINES[task]}, **costs(each["model"], task)}
            for each in results
        ]
    return summary
