"""`overlens.evaluate`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from overlens.api.evaluations import HEADLINES, Evaluator, is_footprints
from overlens.api.labelled import Labelled
from overlens.engine.cluster import Cluster
from overlens.engine.compute import Compute
from overlens.errors import LabelError, ModelError, OverlensError, require_paths
from overlens.files import PathLike, as_list, check_report, publishing
from overlens.imagery.look import LookLike
from overlens.models.runtime import read_card
from overlens.progress import Progress, silent


def evaluate(
    model: PathLike,
    data: PathLike | Iterable[PathLike],
    *,
    report: PathLike | None = None,
    against: PathLike | Iterable[PathLike] | None = None,
    views: str = "before",
    look: LookLike | None = None,
    flips: bool = False,
    fine: bool = False,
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
    device: str = "auto",
    cluster: "Cluster | None" = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run a model on labelled data, and return the figures of its task. `report` names an HTML file to write.

    For buildings, that is footprint F1 at IoU 0.5 on the labelled ground. For damage, it is F1 with the true
    footprints and, where every building is labelled, the xView2 score with those that `localiser` finds.
    For objects, it is AP at IoU 0.5, for land cover mIoU, and for sites macro F1. `starter` means the buildings
    starter, and the others go by their task's name. With `against`, `models` compares those models with this one.

    A vector file of footprints can stand in for any buildings model. For buildings, `views` chooses xBD's `before`
    or `after` images or `both`, `look` is the imagery's (angle, azimuth), and `flips` and `fine` are as for
    `buildings`. So are `device` and `cluster`, for any task.
    """
    require_paths(model=model, data=data, against=against, aoi=aoi, dsm=dsm)
    compute = Compute(workers, device, cluster)
    labelled = Labelled(as_list(data), gsd, bands, layer, class_column, object_size, classes, dsm, aoi, complete, look)
    check_report(report, overwrite=overwrite)
    models = [model := os.fspath(model), *(as_list(against) if against else [])]
    task, files = _task_of(models[0], "buildings"), list(filter(is_footprints, models))
    for other in models[1:]:
        if (its := _task_of(other, task)) != task:
            raise ModelError(f"{other} is a model for {its}, and {model} one for {task}. Compare models of one task.")
    if (flips or fine) and files == models:
        raise OverlensError(f"--flips and --fine are for a model, and {model} holds footprints. Leave them out.")
    evaluator = Evaluator(
        task, labelled, compute, progress, tile, hierarchy, second_look, localiser, views=views, flips=flips, fine=fine
    )
    if files:
        _require_unlabelled(files, labelled, evaluator.datasets)
    with compute.connected():
        results, render = evaluator.several(models)
    summary = results[0]
    if len(models) > 1:
        from overlens.models.costs import costs

        summary["notes"] = list(dict.fromkeys(note for each in results for note in each["notes"]))
        if len({frozenset(each.get("class_iou") or each.get("class_ap50") or ()) for each in results}) > 1:
            summary["notes"].append("The models know different classes, so their figures are not on the same labels.")
        summary["models"] = [
            {key: each[key] for key in ("model", *HEADLINES[task])} | ({} if files else costs(each["model"], task))
            for each in results
        ]
    if report is not None:
        with publishing(Path(report), overwrite=overwrite) as draft:
            draft.write_text(render(), encoding="utf-8")
    return summary


def _task_of(model: str, starter_task: str) -> str:
    return "buildings" if is_footprints(model) else read_card(model, starter_task).task


def _require_unlabelled(files: list[str], labelled: Labelled, datasets: Sequence[Any]) -> None:
    """Footprints that were saved beside the labels would be taken for labels too, and match themselves."""
    from overlens.labels.layouts import group_inputs

    known = {dataset.path for dataset in datasets if dataset.layout in ("xBD", "SpaceNet")}
    groups = group_inputs([path for path in labelled.paths if Path(path) not in known], labelled.aoi)
    gathered = {path.resolve() for *_, vectors in groups for path in vectors}
    gathered -= {Path(path).resolve() for path in labelled.paths}
    if mixed := [file for file in files if Path(file).resolve() in gathered]:
        raise LabelError(
            f"{mixed[0]} lies among the labels, and would be scored against itself. "
            "Move it, or name the imagery and the one file that holds the labels."
        )
