"""`overlens.train`."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from overlens.errors import OverlensError, require_positive
from overlens.files import PathLike, as_list, publishing, require_model_name
from overlens.labels.dataset import Data
from overlens.labels.names import TASKS
from overlens.progress import Progress, silent

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 10

_Prepared: TypeAlias = tuple[
    Sequence[Data], Callable[[Any], dict[str, Any]]
]  # the data, and what trains on it in a run


def train(
    task: str,
    data: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    from_model: PathLike | None = None,
    config: PathLike | None = None,
    seed: int = 0,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
    hierarchy: PathLike | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train a model on one or more data sets, write it to `output`, and return a summary.

    `minutes` bounds the whole call. `steps` with `seed` gives the same model again on the same machine.
    `from_model` is a model file, or "starter", to go on from. Ctrl-C keeps the best model so far.
    For objects, `object_size` is the side in metres of the box around a point, and `hierarchy` groups the classes.
    """
    started = time.monotonic()
    _check_request(task, Path(output), minutes, steps, seed)
    require_positive(minutes=minutes, steps=steps, gsd=gsd, workers=workers, **{"object-size": object_size})

    labels = {"bands": bands, "gsd": gsd, "layer": layer, "aoi": aoi, "complete": complete}
    request = _Request(task, as_list(data), None if config is None else Path(config), from_model, labels)
    with publishing(Path(output), overwrite=overwrite) as draft:
        if task == "buildings":
            datasets, trainer = _buildings(request)
        elif task == "objects":
            datasets, trainer = _objects(request, class_column, object_size, hierarchy)
        else:
            datasets, trainer = _classifier(request, class_column)
        for dataset in datasets:
            log.info("%s", dataset.describe())

        from overlens.training.run import Run

        deadline = math.inf if steps else started + 60 * (minutes or DEFAULT_MINUTES)
        summary = trainer(Run(draft, steps, deadline, seed, workers, progress, device))
    return {
        "output": str(output),
        "task": task,
        "data": [dataset.summary() for dataset in datasets],
        **summary,
        "seconds": round(time.monotonic() - started, 1),
    }


class _Request(NamedTuple):
    task: str
    paths: list[str]
    config: Path | None
    parent: PathLike | None
    labels: dict[str, Any]  # how to read the data


# Each task imports its own libraries, so that the seconds they take count against `minutes`. It imports torch last,
# so that bad input is refused at once.
def _buildings(request: _Request) -> _Prepared:
    from overlens.labels.layouts import open_datasets
    from overlens.models.runtime import Model
    from overlens.training.config import Config, read_config

    config, parent = read_config(request.config, Config), None if request.parent is None else Model(str(request.parent))
    datasets = open_datasets(request.paths, **request.labels)
    from overlens.training.buildings.train import train_buildings

    return datasets, partial(train_buildings, datasets, config=config, parent=parent)


def _objects(request: _Request, column: str | None, object_size: float | None, hierarchy: PathLike | None) -> _Prepared:
    from overlens.labels.boxes.families import read_hierarchy
    from overlens.labels.boxes.faults import cleaned
    from overlens.labels.boxes.layouts import open_boxes
    from overlens.models.detector import Detector
    from overlens.training.config import DetectorConfig, read_config

    config = read_config(request.config, DetectorConfig)
    parent = None if request.parent is None else Detector(str(request.parent))
    opened = open_boxes(request.paths, column=column, object_size=object_size, purpose="train", **request.labels)
    datasets = list(map(cleaned, opened))
    hierarchy = hierarchy or ("xview" if any(dataset.layout == "xView" for dataset in datasets) else None)
    families = read_hierarchy(hierarchy) if hierarchy else parent.card.families if parent else {}
    from overlens.training.detectors.train import train_detector

    presume = request.labels["aoi"] is None
    return datasets, partial(
        train_detector, datasets, config=config, parent=parent, hierarchy=families, presume_empty=presume
    )


def _classifier(request: _Request, column: str | None) -> _Prepared:
    from overlens.labels.tasks import open_classed
    from overlens.models.runtime import Classifier
    from overlens.training.config import ClassifierConfig, read_config

    config = read_config(request.config, ClassifierConfig)
    parent = None if request.parent is None else Classifier(str(request.parent), request.task)
    datasets = open_classed(request.task, request.paths, column=column, purpose="train", **request.labels)
    from overlens.training.cutouts.train import train_classifier

    return datasets, partial(train_classifier, request.task, datasets, config=config, parent=parent)


def _check_request(task: str, output: Path, minutes: float | None, steps: int | None, seed: int) -> None:
    if task not in TASKS:
        raise OverlensError(f"There is no task named {task!r} to train. Choose from: {', '.join(TASKS)}.")
    if minutes is not None and steps is not None:
        raise OverlensError("Both --minutes and --steps are given. Choose one.")
    if not 0 <= seed < 2**63:
        raise OverlensError(f"--seed is {seed}. Give a whole number from 0 up.")
    require_model_name(output)
    require_torch()


def require_torch() -> None:
    if not all(map(find_spec, ("torch", "timm"))):
        raise OverlensError('Training needs PyTorch. In the overlens folder, run: pip install ".[train]"')
