"""`overlens.audit`."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.api.train import DEFAULT_MINUTES
from overlens.engine.compute import Compute
from overlens.errors import require_positive
from overlens.extras import require_extra
from overlens.files import PathLike, as_list
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.mosaic import common_crs
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.boxes.faults import cleaned, find_faults
from overlens.labels.boxes.formats import format_of
from overlens.labels.boxes.layouts import open_boxes
from overlens.labels.boxes.writing import box_output, require_apart_from_data, write_boxes
from overlens.labels.output import Features, VectorOutput
from overlens.labels.spelling import class_numbers
from overlens.models.detector import LEAST_SCORE, Detector
from overlens.progress import Progress, silent
from overlens.tasks.objects.doubts import find_doubts
from overlens.tasks.objects.evaluation import compare_with_labels
from overlens.tasks.objects.fingerprints import has_seen
from overlens.tasks.objects.labels import all_oriented, named_alike, shapes_of
from overlens.tasks.objects.search import Search

_FEWEST_LABELS = 15
_COLUMNS = dict.fromkeys(("kind", "image", "class", "suggestion", "where", "detail"), "string") | {"score": "float64"}
_DETAILS = {
    "wrong-class": "is labelled {name}, but looks like {suggestion} ({score:.2f})",
    "misplaced": "has its {name} beside it, not in it ({score:.2f})",
    "no-object": "shows no {name} to the detector ({score:.2f})",
    "missing": "looks like an unlabelled {suggestion} ({score:.2f})",
}


class _Finding(NamedTuple):
    scene: BoxScene
    shape: Any
    fields: dict[str, Any]


def audit(
    data: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    retrain: bool = False,
    minutes: float = DEFAULT_MINUTES,
    findings: PathLike | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """List the `faults` of a data set of objects and, with `model`, rank the `doubts` about its labels.

    `output` is a folder for a copy without the faults, and `findings` a vector file for both lists. A model that has
    seen this data, or lacks some of its classes, only lends its design to models that are trained out of fold, within
    `minutes`. `retrain` says that it has, where the files do not show it.
    """
    deadline = time.monotonic() + 60 * minutes
    require_positive(minutes=minutes, workers=workers)
    detector = None if model is None else Detector(str(model))
    options: dict[str, Any] = {"bands": bands, "gsd": gsd, "layer": layer, "aoi": aoi, "complete": complete}
    datasets = open_boxes(as_list(data), column=class_column, object_size=object_size, **options)
    if output is not None:
        require_apart_from_data(Path(output), datasets)
        box_output(Path(output), format_of(datasets[0]), overwrite=overwrite)
    if findings is not None:
        files = {Path(origin.rpartition(", ")[0]) for d in datasets for scene in d.scenes for origin in scene.origins}
        destination = VectorOutput(Path(findings), overwrite=overwrite, inputs=[*files, *map(Path, as_list(data))])
        crs = common_crs([scene.mosaic for dataset in datasets for scene in dataset.scenes])

    faults = [
        _finding(dataset.scenes[fault.scene], fault.label, None, kind=fault.kind, detail=fault.detail)
        for dataset in datasets
        for fault in find_faults(dataset)
    ]
    clean, notes = list(map(cleaned, datasets)), [note for dataset in datasets for note in dataset.notes]
    if output is not None:
        notes += write_boxes(clean, Path(output), format_of(datasets[0]), overwrite=overwrite, progress=progress)[
            "notes"
        ]
    doubts = [] if detector is None else list(_doubts(clean, detector, retrain, deadline, workers, progress, notes))
    doubts.sort(key=lambda finding: -finding.fields["score"])
    if findings is not None:
        shapes = np.array([reproject(each.shape, each.scene.mosaic.crs, crs) for each in faults + doubts])
        columns = {name: [each.fields.get(name) for each in faults + doubts] for name in _COLUMNS}
        destination.write([Features(shapes, columns)], _COLUMNS, crs, keep_order=True)
    return {
        "labels": sum(len(scene.classes) for dataset in datasets for scene in dataset.scenes),
        "counts": dict(Counter(each.fields["kind"] for each in faults + doubts)),
        "faults": [each.fields for each in faults],
        "doubts": [each.fields for each in doubts],
        "output": None if output is None else str(output),
        "findings": None if findings is None else str(findings),
        "notes": notes,
    }


def _doubts(
    datasets: Sequence[BoxData],
    model: Detector,
    retrain: bool,
    deadline: float,
    workers: int | None,
    progress: Progress,
    notes: list[str],
) -> Iterator[_Finding]:
    seen, oriented = any(has_seen(model.card, dataset) for dataset in datasets), all_oriented(datasets)
    datasets = named_alike(datasets, model.card.classes, notes)
    known = (class_numbers([name for dataset in datasets for name in dataset.counts], model.card.classes) >= 0).all()
    if known and not seen and not retrain:
        notes.append(f"{model.name} is taken not to have seen these images. If it has, pass --retrain.")
        yield from _compare([scene for d in datasets for scene in d.scenes], model.name, oriented, workers, progress)
        return
    if (count := sum(dataset.counts.total() for dataset in datasets)) < _FEWEST_LABELS:
        notes.append(f"There are {count} labels, too few to train on some and judge the others, so none is doubted.")
        return
    require_extra("train")
    from overlens.training.detectors.folds import FOLDS, train_folds

    cause = "was trained on this data" if seen or retrain else "lacks some of these classes"
    notes.append(f"{model.name} {cause}, so {FOLDS} models like it were trained, each without the labels it judged.")
    inherit = not (seen or retrain) and model.card.output == "boxes" and "int8" not in model.card.scores
    with tempfile.TemporaryDirectory(prefix="overlens-", ignore_cleanup_errors=True) as folder:
        folds = train_folds(
            datasets, model, Path(folder), inherit=inherit, deadline=deadline, workers=workers, progress=progress
        )
        for path, unseen in folds:
            yield from _compare(unseen, str(path), oriented, workers, progress)


def _compare(
    scenes: Sequence[BoxScene], model: str, oriented: bool, workers: int | None, progress: Progress
) -> Iterator[_Finding]:
    search = Search(
        [s.mosaic for s in scenes], model, areas=[s.region for s in scenes], tile=None, compute=Compute(workers)
    )
    pairs = compare_with_labels(search, scenes, LEAST_SCORE, oriented and search.model.card.oriented, progress)
    for scene, run, (found, true) in zip(scenes, search.runs, pairs, strict=True):
        for kind, score, label, box, suggestion in find_doubts(found, true, search.classes):
            detail = _DETAILS[kind].format(
                name="" if label is None else scene.classes[label], suggestion=suggestion, score=score
            )
            shape = shapes_of(box[None], run.grid)[0]
            yield _finding(scene, label, shape, kind=kind, detail=detail, score=round(score, 4), suggestion=suggestion)


def _finding(scene: BoxScene, label: int | None, shape: Any, **fields: Any) -> _Finding:
    shape = shape if label is None else scene.boxes[label]
    image = scene.mosaic.file_names_at(np.array([shape]))[0]
    source = next(source for source in scene.mosaic.sources if source.name == image)
    bounds = shapely.bounds(apply_affine(reproject(shape, scene.mosaic.crs, source.crs), ~source.transform))
    where = (
        "{} at {:.0f}, {:.0f}".format(source.path, *(bounds[:2] + bounds[2:]) / 2)
        if label is None
        else scene.origins[label]
    )
    name = None if label is None else scene.classes[label]
    return _Finding(
        scene, shape, {"image": image, "bounds": bounds.round(1).tolist(), "class": name, "where": where} | fields
    )
