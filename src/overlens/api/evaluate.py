"""`overlens.evaluate`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from overlens.engine.workers import core_count
from overlens.errors import OutputError, require_positive
from overlens.files import PathLike, as_list, check_output, publishing
from overlens.models.runtime import Classifier, load
from overlens.progress import Progress, silent


def evaluate(
    model: PathLike,
    data: PathLike | Iterable[PathLike],
    *,
    report: PathLike | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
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
    For objects, it is AP at IoU 0.5, and for sites macro F1. `starter` means the buildings starter, and the others
    go by their task's name.
    """
    require_positive(gsd=gsd, workers=workers, **{"object-size": object_size})
    if report is not None:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{report} is not the name of a web page. End it in .html.")
        check_output(Path(report), overwrite=overwrite)
    name, cores = str(model), workers or core_count()
    task = load(name, "buildings")[1].task
    options: dict[str, Any] = {"bands": bands, "gsd": gsd, "layer": layer, "aoi": aoi, "complete": complete}
    # Each task loads only its own libraries.
    if task == "objects":
        from overlens.api.evaluations.objects import evaluate_objects
        from overlens.labels.boxes.faults import cleaned
        from overlens.labels.boxes.layouts import open_boxes

        boxes = open_boxes(as_list(data), column=class_column, object_size=object_size, purpose="evaluate", **options)
        summary, render = evaluate_objects(
            list(map(cleaned, boxes)),
            name,
            progress,
            tile=tile,
            workers=workers,
            second_look=second_look,
            hierarchy=hierarchy,
        )
    elif task == "buildings":
        from overlens.api.evaluations.buildings import evaluate_buildings
        from overlens.labels.layouts import open_datasets

        summary, render = evaluate_buildings(open_datasets(as_list(data), **options), name, tile, workers, progress)
    else:
        from overlens.api.evaluations.damage import evaluate_damage
        from overlens.api.evaluations.sites import evaluate_sites
        from overlens.labels.tasks import open_classed
        from overlens.tasks.damage.survey import Survey

        classifier = Classifier(name, task)
        datasets = open_classed(task, as_list(data), column=class_column, purpose="evaluate", **options)
        if task == "classify":
            summary, render = evaluate_sites(datasets, classifier, cores, progress)
        else:
            whole = aoi is None and (complete or all(dataset.layout == "xBD" for dataset in datasets))
            survey = Survey(classifier.card.framing, cores, progress)
            summary, render = evaluate_damage(datasets, classifier, survey, str(localiser) if whole else None, tile)
    if report is not None:
        with publishing(Path(report), overwrite=overwrite) as draft:
            draft.write_text(render(), encoding="utf-8")
    return summary
