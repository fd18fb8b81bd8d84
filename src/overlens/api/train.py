"""`overlens.train`."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from overlens.errors import OutputError, OverlensError, require_positive
from overlens.files import PathLike, as_list, publishing
from overlens.labels.names import TASKS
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
    aoi: PathLike | None = None,
    complete: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train a model on one or more data sets, write it to `output`, and return a summary.

    `minutes` bounds the whole call. `steps` with `seed` gives the same model again on the same machine.
    `from_model` is a model file, or "starter", to go on from. Ctrl-C keeps the best model so far.
    """
    started = time.monotonic()
    _check_request(task, Path(output), minutes, steps, seed)
    require_positive(minutes=minutes, steps=steps, gsd=gsd, workers=workers)

    # Imported here, so that the seconds they take count against `minutes`.
    from overlens.labels.classed import ClassedData
    from overlens.labels.dataset import Dataset
    from overlens.labels.layouts import open_datasets
    from overlens.labels.tasks import open_classed
    from overlens.models.runtime import Classifier, Model
    from overlens.training.config import ClassifierConfig, Config, read_config

    config_file = None if config is None else Path(config)
    with publishing(Path(output), overwrite=overwrite) as draft:
        trainer: Callable[[Any], dict[str, Any]]
        datasets: Sequence[Dataset | ClassedData]
        if task == "buildings":
            settings = read_config(config_file, Config)
            parent = None if from_model is None else Model(str(from_model))
            datasets = open_datasets(as_list(data), bands=bands, gsd=gsd, layer=layer, aoi=aoi, complete=complete)
            from overlens.training.buildings import train_buildings

            trainer = partial(train_buildings, datasets, config=settings, parent=parent)
        else:
            options = read_config(config_file, ClassifierConfig)
            start = None if from_model is None else Classifier(str(from_model), task)
            datasets = open_classed(
                task, as_list(data), bands=bands, gsd=gsd, layer=layer, column=class_column, aoi=aoi, complete=complete
            )
            from overlens.training.cutouts.train import train_classifier

            trainer = partial(train_classifier, task, datasets, config=options, parent=start)
        for dataset in datasets:
            log.info("%s", dataset.describe())

        from overlens.training.run import Run

        deadline = math.inf if steps else started + 60 * (minutes or DEFAULT_MINUTES)
        summary = trainer(Run(draft, steps, deadline, seed, workers, progress))
    return {
        "output": str(output),
        "task": task,
        "data": [dataset.summary() for dataset in datasets],
        **summary,
        "seconds": round(time.monotonic() - started, 1),
    }


def _check_request(task: str, output: Path, minutes: float | None, steps: int | None, seed: int) -> None:
    if task not in TASKS:
        raise OverlensError(f"There is no task named {task!r} to train. Choose from: {', '.join(TASKS)}.")
    if minutes is not None and steps is not None:
        raise OverlensError("Both --minutes and --steps are given. Choose one.")
    if not 0 <= seed < 2**63:
        raise OverlensError(f"--seed is {seed}. Give a whole number from 0 up.")
    if output.suffix.lower() != ".onnx":
        raise OutputError(f"{output} is not the name of a model file. End it in .onnx.")
    if not all(map(find_spec, ("torch", "timm", "onnx"))):
        raise OverlensError('Training needs PyTorch. In the overlens folder, run: pip install ".[train]"')
