"""`overlens.train`."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from overlens.api.labelled import Labelled
from overlens.errors import OverlensError, require_positive, require_seed
from overlens.extras import require_extra
from overlens.files import PathLike, as_list, publishing, require_model_name
from overlens.imagery.look import LookLike
from overlens.labels.dataset import Data
from overlens.labels.names import REVIEWS, TASKS
from overlens.progress import Progress, silent

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 10
DEFAULT_RATIO, _LARGEST_RATIO = 0.75, 100


def train(
    task: str,
    data: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    from_model: PathLike | None = None,
    teachers: PathLike | Iterable[PathLike] | None = None,
    config: PathLike | None = None,
    seed: int = 0,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    look: LookLike | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
    hierarchy: PathLike | None = None,
    classes: PathLike | None = None,
    dsm: PathLike | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    backgrounds: PathLike | Iterable[PathLike] | None = None,
    synthetic_ratio: float | None = None,
    method: str | None = None,
    mesh: PathLike | Iterable[PathLike] | None = None,
    blender: PathLike | None = None,
    screen: PathLike | None = None,
    background_gsd: float | None = None,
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
    For buildings, `look` is the imagery's (angle, azimuth), and the mean of the `teachers` is learnt beside the labels.
    With `backgrounds`, objects are also learnt from `synthetic_ratio` (0.75) fresh images for each real one, made as by
    `synth`. The task "blender" trains the network of the method gp-gan on imagery without labels.
    """
    started = time.monotonic()
    _check_request(task, Path(output), minutes, steps, seed)
    require_positive(minutes=minutes, steps=steps, workers=workers)
    synthesis = {
        "synthetic_ratio": synthetic_ratio,
        "method": method,
        "mesh": mesh,
        "blender": blender,
        "screen": screen,
        "background_gsd": background_gsd,
    }
    if task != "objects":
        _refuse(f"is for objects, not {task}. Leave it out.", backgrounds=backgrounds, **synthesis)
    if task != "buildings":
        _refuse(f"is for buildings, not {task}. Leave it out.", teacher=teachers or None, look=look)
    if backgrounds is None:
        _refuse("is for synthetic images. Give --backgrounds too.", **synthesis)
    if task == "blender":
        from overlens.api.blender import train_blender

        unused = {"gsd": gsd, "layer": layer, "class_column": class_column, "object_size": object_size, "aoi": aoi}
        _refuse(
            "is not for the blender, which needs no labels. Leave it out.",
            **unused,
            hierarchy=hierarchy,
            classes=classes,
            dsm=dsm,
            complete=complete or None,
        )
        return train_blender(
            data,
            output,
            minutes=minutes,
            steps=steps,
            from_model=from_model,
            config=config,
            seed=seed,
            bands=bands,
            workers=workers,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )

    ratio, recipe = DEFAULT_RATIO if synthetic_ratio is None else synthetic_ratio, None
    if not 0 <= ratio <= _LARGEST_RATIO:
        raise OverlensError(f"--synthetic-ratio is {ratio}. Give a number from 0 to {_LARGEST_RATIO}, such as 0.75.")
    if backgrounds is not None:
        from overlens.api.synth import open_recipe

        recipe = open_recipe(backgrounds, method or "auto", mesh, blender, screen, bands, background_gsd)
    labelled = Labelled(as_list(data), gsd, bands, layer, class_column, object_size, classes, dsm, aoi, complete, look)
    with publishing(Path(output), overwrite=overwrite) as draft:
        settings, parent = _config_and_parent(task, None if config is None else Path(config), from_model)
        datasets = labelled.open(task, "train")
        for dataset in datasets:
            log.info("%s", dataset.describe())
        bounded = aoi is not None or any(dataset.layout == REVIEWS for dataset in datasets)
        trainer = _trainer(task, datasets, parent, hierarchy, recipe, ratio, presume_empty=not bounded)
        if teachers:
            from overlens.training.buildings.teachers import Teachers

            trainer = partial(trainer, teachers=Teachers(as_list(teachers)))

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
    from overlens.models.classifier import Classifier
    from overlens.models.dense import Model
    from overlens.models.detector import Detector
    from overlens.models.landcover import LandCoverModel
    from overlens.training import config

    kinds: dict[str, tuple[Any, Callable[[str], Any]]] = {
        "buildings": (config.Config, Model),
        "objects": (config.DetectorConfig, Detector),
        "landcover": (config.CoverConfig, LandCoverModel),
    }
    settings, model = kinds.get(task, (config.ClassifierConfig, partial(Classifier, task=task)))
    return config.read_config(file, settings), None if parent is None else model(str(parent))


def _trainer(
    task: str,
    datasets: Sequence[Data],
    parent: Any,
    hierarchy: PathLike | None,
    recipe: Any,
    ratio: float,
    *,
    presume_empty: bool,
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
        from overlens.training.detectors.train import train_detector, train_with_synthetic

        trainer = partial(train_with_synthetic, recipe=recipe, ratio=ratio) if recipe and ratio else train_detector
        return partial(trainer, hierarchy=families, presume_empty=presume_empty)
    from overlens.training.cutouts.train import train_classifier

    return partial(train_classifier, task)


def _check_request(task: str, output: Path, minutes: float | None, steps: int | None, seed: int) -> None:
    if task not in (tasks := (*TASKS, "blender")):
        raise OverlensError(f"There is no task named {task!r} to train. Choose from: {', '.join(tasks)}.")
    if minutes is not None and steps is not None:
        raise OverlensError("Both --minutes and --steps are given. Choose one.")
    require_seed(seed)
    require_model_name(output)
    require_extra("train")


def _refuse(reason: str, **options: object) -> None:
    """Refuse the first of these options that is given."""
    if name := next((name for name, value in options.items() if value is not None), None):
        raise OverlensError(f"--{name.replace('_', '-')} {reason}")
