"""`overlens.train`."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from overlens.api.labelled import Labelled
from overlens.errors import OverlensError, require_positive
from overlens.files import PathLike, as_list, publishing, require_model_name
from overlens.labels.dataset import Data
from overlens.labels.names import REVIEWS, TASKS
from overlens.progress import Progress, silent

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 10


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
    classes: PathLike | None = None,
    dsm: PathLike | None = None,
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
    For land cover, `classes` is a table that names the masks' values. `dsm` adds height, there and for buildings.
    """
    started = time.monotonic()
    _check_request(task, Path(output), minutes, steps, seed)
    require_positive(minutes=minutes, steps=steps, workers=workers)

    labelled = Labelled(as_list(data), gsd, bands, layer, class_column, object_size, classes, dsm, aoi, complete)
    with publishing(Path(output), overwrite=overwrite) as draft:
        settings, parent = _config_and_parent(task, None if config is None else Path(config), from_model)
        datasets = labelled.open(task, "train")
        for dataset in datasets:
            log.info("%s", dataset.describe())
        bounded = aoi is not None or any(dataset.layout == REVIEWS for dataset in datasets)
        trainer = _trainer(task, datasets, parent, hierarchy, presume_empty=not bounded)

        from overlens.training.run import Run

        deadline = math.inf if steps else started + 60 * (minutes or DEFAULT_MINUTES)
        run = Run(draft, steps, deadline, seed, workers, progress, device, stated=bool(minutes or steps))
        summary = trainer(datasets, run, settings, parent)
    return {
        "output": str(output),
        "task": task,
        "data": [dataset.summary() for dataset in datasets],
        **summary,
        "seconds": round(time.monotonic() - started, 1),
    }


# Libraries are imported late, so that the seconds they take count against `minutes`, and torch last of all,
# so that bad input is refused at once.
def _config_and_parent(task: str, file: Path | None, parent: PathLike | None) -> tuple[Any, Any]:
    from overlens.models.detector import Detector
    from overlens.models.landcover import LandCoverModel
    from overlens.models.runtime import Classifier, Model
    from overlens.training import config

    kinds: dict[str, tuple[Any, Callable[[str], Any]]] = {
        "buildings": (config.Config, Model),
        "objects": (config.DetectorConfig, Detector),
        "landcover": (config.CoverConfig, LandCoverModel),
    }
    settings, model = kinds.get(task, (config.ClassifierConfig, partial(Classifier, task=task)))
    return config.read_config(file, settings), None if parent is None else model(str(parent))


def _trainer(
    task: str, datasets: Sequence[Data], parent: Any, hierarchy: PathLike | None, *, presume_empty: bool
) -> Callable[..., dict[str, Any]]:
    if task == "buildings":
        from overlens.training.buildings.train import train_buildings

        return train_buildings
    if task == "landcover":
        from overlens.training.landcover.train import train_landcover

        return train_landcover
    if task == "objects":
        from overlens.labels.boxes.families import read_hierarchy

        hierarchy = hierarchy or ("xview" if any(dataset.layout == "xView" for dataset in datasets) else None)
        families = read_hierarchy(hierarchy) if hierarchy else parent.card.families if parent else {}
        from overlens.training.detectors.train import train_detector

        return partial(train_detector, hierarchy=families, presume_empty=presume_empty)
    from overlens.training.cutouts.train import train_classifier

    return partial(train_classifier, task)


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
