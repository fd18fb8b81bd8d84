"""`overlens.evaluate`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from overlens.api.evaluations.buildings import evaluate_buildings
from overlens.api.evaluations.damage import evaluate_damage
from overlens.api.evaluations.sites import evaluate_sites
from overlens.engine.workers import core_count
from overlens.errors import OutputError, require_positive
from overlens.files import PathLike, as_list, check_output, publishing
from overlens.labels.layouts import open_datasets
from overlens.labels.tasks import open_classed
from overlens.models.runtime import Classifier, load
from overlens.progress import Progress, silent
from overlens.tasks.damage.survey import Survey


def evaluate(
    model: PathLike,
    data: PathLike | Iterable[PathLike],
    *,
    report: PathLike | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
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
    For sites, it is macro F1. `starter` means the buildings starter, and `damage` the one for damage.
    """
    require_positive(gsd=gsd, workers=workers)
    if report is not None:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{report} is not the name of a web page. End it in .html.")
        check_output(Path(report), overwrite=overwrite)
    name, cores = str(model), workers or core_count()
    task = load(name, "buildings")[1].task
    options: dict[str, Any] = {"bands": bands, "gsd": gsd, "layer": layer, "aoi": aoi, "complete": complete}
    if task == "buildings":
        summary, render = evaluate_buildings(open_datasets(as_list(data), **options), name, tile, workers, progress)
    else:
        classifier, datasets = Classifier(name, task), open_classed(task, as_list(data), column=class_column, **options)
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
