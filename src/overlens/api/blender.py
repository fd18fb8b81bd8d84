"""What `overlens.train` does for the task `blender`."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from overlens.api.train import DEFAULT_MINUTES
from overlens.files import PathLike, as_list, publishing
from overlens.models.blender import BlenderModel
from overlens.progress import Progress, silent
from overlens.training.blender.config import BlenderConfig
from overlens.training.blender.data import open_imagery
from overlens.training.config import read_config

log = logging.getLogger(__name__)


def train_blender(
    data: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    from_model: PathLike | None = None,
    config: PathLike | None = None,
    seed: int = 0,
    bands: Sequence[int] | None = None,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train the network of `gp-gan` blending on folders or scenes without labels. `train` checks the arguments."""
    started = time.monotonic()
    deadline = math.inf if steps else started + 60 * (minutes or DEFAULT_MINUTES)
    with publishing(Path(output), overwrite=overwrite) as draft:
        settings = read_config(None if config is None else Path(config), BlenderConfig)
        parent = None if from_model is None else BlenderModel(str(from_model))
        datasets = [open_imagery(name, bands) for name in as_list(data)]
        for dataset in datasets:
            log.info("%s", dataset.describe())

        from overlens.training.blender.train import fit_blender  # torch last, so that bad input is refused at once
        from overlens.training.run import Run

        summary = fit_blender(datasets, Run(draft, steps, deadline, seed, workers, progress, device), settings, parent)
    data_used, seconds = [dataset.summary() for dataset in datasets], round(time.monotonic() - started, 1)
    return {"output": str(output), "task": "blender", "data": data_used, **summary, "seconds": seconds}
