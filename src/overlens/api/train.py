"""`overlens.train`."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from overlens.api.labelled import SYNTHESIS_OPTIONS, Labelled, refuse_unsuited
from overlens.claims import claiming
from overlens.errors import OverlensError, require_device, require_paths, require_positive, require_seed
from overlens.extras import require_extra
from overlens.files import PathLike, as_list, check_output, publishing, real_name, require_model_name
from overlens.imagery.look import LookLike
from overlens.labels.dataset import Data
from overlens.labels.names import REVIEWS, TASKS
from overlens.progress import Progress, silent

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 10
DEFAULT_RATIO, _LARGEST_RATIO = 0.75, 100
# These do not change what is learnt, or count by their contents, or by what they come to on this machine.
_NOT_IN_KEY = {"output", "overwrite", "progress", "workers", "device"}
_NOT_IN_KEY |= {"data", "config", "from_model", "teachers", "backgrounds", "mesh"}
_FILES_IN_KEY = ("hierarchy", "classes", "dsm", "aoi", "blender", "screen")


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
    After a kill or a failure, the same call goes on where that one was, and `resumed_from` gives the step.
    For objects, `object_size` is the side in metres of the box around a point, and `hierarchy` groups the classes.
    For land cover, `classes` is a table that names the masks' values. `dsm` adds height, there and for buildings.
    For buildings, `look` is the imagery's (angle, azimuth), and the mean of the `teachers` is learnt beside the labels.
    With `backgrounds`, objects are also learnt from `synthetic_ratio` (0.75) fresh images for each real one, made as by
    `synth`. The task "blender" trains the network of the method gp-gan on imagery without labels.
    """
    options, started = dict(locals()), time.monotonic()
    _check_request(task, Path(output), options)
    require_paths(data=data, aoi=aoi, dsm=dsm)
    labelled = Labelled(as_list(data), gsd, bands, layer, class_column, object_size, classes, dsm, aoi, complete, look)
    # Libraries are imported late, so that the seconds they take count against `minutes`, and torch last of all.
    from overlens.training.config import read_config
    from overlens.training.trainable import TRAINABLE, trainer_of

    own: dict[str, Any] = {}  # what this task's trainer alone takes
    if backgrounds is not None:
        from overlens.api.synth import open_recipe

        own["recipe"] = open_recipe(backgrounds, method or "auto", mesh, blender, screen, bands, background_gsd)
        own["ratio"] = DEFAULT_RATIO if synthetic_ratio is None else synthetic_ratio
    with _workplace(Path(output), overwrite) as (draft, checkpoint):
        settings = read_config(None if config is None else Path(config), TRAINABLE[task].config)
        parent = None if from_model is None else TRAINABLE[task].open_model(str(from_model))
        datasets = labelled.open(task, "train")
        for dataset in datasets:
            log.info("%s", dataset.describe())
        if task == "objects":
            own["hierarchy"] = _families(hierarchy, datasets, parent)
            own["presume_empty"] = aoi is None and all(dataset.layout != REVIEWS for dataset in datasets)
        if teachers:
            own["teachers"] = [TRAINABLE[task].open_model(name) for name in as_list(teachers)]

        from overlens.training.run import Run
        from overlens.training.savepoint import Savepoint

        savepoint = Savepoint(checkpoint, _request_key(options, settings, datasets, own.get("teachers")), draft.parent)
        deadline = math.inf if steps else started + 60 * (minutes or DEFAULT_MINUTES)
        run = Run(draft, steps, deadline, seed, workers, progress, device, bool(minutes or steps), savepoint)
        summary = trainer_of(task)(datasets, run, settings, parent, **own)
    return {
        "output": str(output),
        "task": task,
        "data": [dataset.summary() for dataset in datasets],
        **summary,
        "seconds": round(time.monotonic() - started, 1),
    }


@contextmanager
def _workplace(output: Path, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield the model's draft, whose folder takes the prepared data too, and a checkpoint that a failure leaves."""
    check_output(output, overwrite=overwrite)
    with claiming(output) as folder:
        checkpoint = folder / "training.safetensors"
        with publishing(output, overwrite=overwrite) as draft:
            yield draft, checkpoint
        checkpoint.unlink(missing_ok=True)


def _request_key(options: Mapping[str, Any], settings: Any, datasets: Sequence[Data], teachers: Any) -> str:
    """Digest all that is known before the data is prepared. The run itself adds the prepared data and the parent."""
    from overlens.engine.cluster import code_version
    from overlens.engine.keys import key_of

    plain = {name: str(value) for name, value in options.items() if name not in _NOT_IN_KEY}
    plain |= {name: real_name(options[name]) for name in _FILES_IN_KEY if options[name]}
    config = settings.model_dump_json(exclude_unset=True)
    # The notes quote paths as they were typed.
    data = [dataset.summary() | {"path": real_name(dataset.path), "notes": None} for dataset in datasets]
    return key_of(code_version(), plain, config, data, teachers)


def _check_request(task: str, output: Path, options: Mapping[str, Any]) -> None:
    if task not in (tasks := (*TASKS, "blender")):
        raise OverlensError(f"There is no task named {task!r} to train. Choose from: {', '.join(tasks)}.")
    if options["minutes"] is not None and options["steps"] is not None:
        raise OverlensError("Both --minutes and --steps are given. Choose one.")
    require_positive(**{name: options[name] for name in ("minutes", "steps", "workers")})
    require_seed(options["seed"])
    require_device(options["device"])
    require_model_name(output)
    require_extra("train")
    refuse_unsuited(task, {**options, "teacher": options["teachers"] or None})
    for name in SYNTHESIS_OPTIONS:
        if options[name] is not None and options["backgrounds"] is None:
            raise OverlensError(f"--{name.replace('_', '-')} is for synthetic images. Give --backgrounds too.")
    if not 0 <= (ratio := options["synthetic_ratio"] or 0) <= _LARGEST_RATIO:
        raise OverlensError(f"--synthetic-ratio is {ratio}. Give a number from 0 to {_LARGEST_RATIO}, such as 0.75.")


def _families(hierarchy: PathLike | None, datasets: Sequence[Data], parent: Any) -> Mapping[str, str]:
    from overlens.labels.boxes.families import read_hierarchy

    hierarchy = hierarchy or ("xview" if any(dataset.layout == "xView" for dataset in datasets) else None)
    return read_hierarchy(hierarchy) if hierarchy else parent.card.families if parent else {}
