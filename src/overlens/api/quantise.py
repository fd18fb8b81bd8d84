"""`overlens.quantise`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from overlens.api.evaluations import HEADLINES, Evaluator
from overlens.api.labelled import Labelled
from overlens.arrays import Floats
from overlens.engine.compute import Compute
from overlens.engine.workers import core_count
from overlens.errors import ModelError, require_positive
from overlens.files import PathLike, as_list, publishing, require_apart, require_model_name
from overlens.imagery.grid import Window
from overlens.imagery.reader import Reader, cells_touching
from overlens.models.card import Card, ClassifierCard, DenseCard, TiledCard
from overlens.models.costs import costs
from overlens.models.dense import dense_input
from overlens.models.graphs import read_graph, write_graph
from overlens.models.grids import grid_for
from overlens.models.inputs import normalise
from overlens.models.int8 import write_int8
from overlens.models.lookup import find_model
from overlens.models.runtime import read_card
from overlens.progress import Progress, silent
from overlens.training.cutouts.prepare import prepare
from overlens.training.cutouts.samples import middle

_MOST_LOSS, _LEAST_FIGURE = 0.01, 0.1
_WINDOWS, _WINDOW_PX, _CUTOUTS = 32, 256, 128


def quantise(
    model: PathLike,
    data: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
    classes: PathLike | None = None,
    dsm: PathLike | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write an int8 copy of a model of any task, if on `data` it loses under one point of its chief figure.

    `kept` says whether it did. `data` also sets the ranges of the network's values, and its test split is left out.
    """
    require_positive(workers=workers)
    require_model_name(Path(output))
    name, card = str(model), read_card(str(model), "buildings")
    if "int8" in card.scores:
        raise ModelError(f"{name} is in int8 already. Give the model that it was made from.")
    source = find_model(name, "buildings")
    require_apart([Path(output)], [source])
    labelled = Labelled(as_list(data), gsd, bands, layer, class_column, object_size, classes, dsm, aoi, complete)
    # A test split must not choose a model.
    evaluator = Evaluator(card.task, labelled, Compute(workers), progress, purpose="train")
    figure = HEADLINES[card.task][0]
    try:
        with publishing(Path(output), overwrite=overwrite) as draft:
            results = {"float": {figure: evaluator(name)[0][figure], **costs(name, card.task)}}
            if results["float"][figure] < _LEAST_FIGURE:
                raise ModelError(
                    f"{name} has {results['float'][figure]:.2f} for {figure} on this data, too little to tell "
                    "what int8 would cost. Give data that it works on."
                )
            scenes = [scene for dataset in evaluator.datasets for scene in dataset.scenes]
            samples = _samples(scenes, card, draft.with_name("cutouts"), workers or core_count())
            write_int8(source, draft, (sample[None] for sample in samples))
            results["int8"] = {figure: evaluator(str(draft))[0][figure], **costs(str(draft), card.task)}
            loss = results["float"][figure] - results["int8"][figure]
            summary = {"model": name, "output": str(output), "figure": figure, "loss": loss, **results}
            if loss >= _MOST_LOSS:
                raise _TooCostlyError
            scores = card.scores | {"int8": {f"{figure}_lost": loss}}
            write_graph(read_graph(draft), card.model_copy(update={"scores": scores}), draft)
    except _TooCostlyError:
        return summary | {"kept": False, "output": None}
    return summary | {"kept": True}


class _TooCostlyError(Exception):
    """Leaves the draft unpublished."""


def _samples(scenes: Sequence[Any], card: Card, scratch: Path, workers: int) -> Iterator[Floats]:
    """Yield inputs from all over the data."""
    rng = np.random.default_rng(0)
    scenes = [scenes[i] for i in rng.permutation(len(scenes))[:_WINDOWS]]
    if isinstance(card, ClassifierCard):
        cutouts = prepare(scenes, card, scratch, workers, silent)
        for i in rng.permutation(len(cutouts))[:_CUTOUTS]:
            yield normalise(middle(cutouts[i].load(), card.framing.side), card.mean, card.std)
        return
    assert isinstance(card, TiledCard)
    side = card.window or _WINDOW_PX
    for mosaic in (scene.mosaic for scene in scenes):
        grid = grid_for(mosaic, card)
        corners = rng.permutation([cell[:2] for cell in cells_touching(mosaic, grid, side)]).tolist()
        with Reader(mosaic.with_bands(card.bands[3:]), grid) as reader:
            images = (reader.read(Window(x, y, x + side, y + side)) for x, y in corners)
            for image in islice(filter(None, images), _WINDOWS // len(scenes)):
                if isinstance(card, DenseCard):  # the look shifts the ranges too
                    yield dense_input(card, image.pixels, mosaic.look.lean if mosaic.look else (0, 0))
                else:
                    yield normalise(image.pixels, card.mean, card.std)
