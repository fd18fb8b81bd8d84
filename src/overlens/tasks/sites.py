"""Cut sites out of scenes, and name them."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.engine.cells import group_by_cell
from overlens.engine.compute import Compute
from overlens.engine.readers import Readers
from overlens.engine.stages import Stage
from overlens.imagery.grid import Grid, plan_grid
from overlens.imagery.ground import reproject
from overlens.imagery.mosaic import Mosaic
from overlens.labels.store import ShapeStore
from overlens.models.card import ClassifierCard, Framing
from overlens.models.classifier import Classifier
from overlens.progress import Progress
from overlens.tasks.cutouts import MIN_VISIBLE, Cutouts, covering, cut, frame, imaged, rings_of, visible_shares

Result = TypeVar("Result")

_STAGE = "Classifying sites"
_CELL_PX = 1024
_LEVEL = 4  # a site that is this many times larger than its cut-out is read from a coarser grid


class View(NamedTuple):
    """The rows of a store that one mosaic may show."""

    mosaic: Mosaic
    store: ShapeStore
    rows: Ids


class Named(NamedTuple):
    """A row for each site, which is NaN or None if no view shows it."""

    probabilities: Floats
    embeddings: Floats
    views: Ids
    images: Shapes  # the file of the first view


class _Job(NamedTuple):
    view: int
    mosaic: Mosaic
    grid: Grid
    store: ShapeStore
    rows: Ids


def cut_sites(
    views: Iterable[View],
    card: ClassifierCard,
    use: Callable[[Cutouts], Result],
    *,
    compute: Compute,
    progress: Progress,
    stage: str,
    room: float = 1,
) -> Generator[tuple[int, Ids, Result], None, None]:
    """Yield, for each cell, its view's number, the rows that it shows, and what `use` makes of their cut-outs."""
    jobs = [job for number, view in enumerate(views) for job in _plan(number, view, card)]
    work = partial(_cut_cell, use, card.framing, room)
    sizes, scenes = [len(job.rows) for job in jobs], [(job.mosaic, job.grid) for job in jobs]
    return compute.map(Stage(stage, work, jobs, sizes, scenes, 2 * _CELL_PX), progress)


def classify_sites(
    views: Iterable[View], model: Classifier, compute: Compute, progress: Progress, output: str = "probabilities"
) -> Generator[tuple[int, Ids, Floats], None, None]:
    """Yield a view's number, rows that it shows, and the model's output for them."""
    use = partial(_classify, model, output)
    return cut_sites(views, model.card, use, compute=compute, progress=progress, stage=_STAGE)


def name_sites(views: Sequence[View], model: Classifier, compute: Compute, progress: Progress, width: int = 0) -> Named:
    """Average each site over the views, which share one store. `width` is as for `Classifier.embedded`."""
    store = views[0].store
    totals = [np.zeros((len(store), size), dtype=np.float32) for size in (len(model.card.classes), width)]
    seen, images = np.zeros(len(store), dtype=int), np.full(len(store), None)
    use = partial(_embed, model, width)
    with closing(cut_sites(views, model.card, use, compute=compute, progress=progress, stage=_STAGE)) as results:
        for view, rows, outputs in results:
            first, mosaic = rows[seen[rows] == 0], views[view].mosaic
            images[first] = mosaic.file_names_at(reproject(store.repaired(first), store.crs, mosaic.crs))
            seen[rows] += 1
            for total, output in zip(totals, outputs, strict=True):
                total[rows] += output
    for total in totals:
        total /= np.where(seen, seen, np.nan)[:, None]
    return Named(totals[0], totals[1], seen, images)


def _plan(number: int, view: View, card: ClassifierCard) -> Iterator[_Job]:
    mosaic = view.mosaic.with_bands(card.bands[3:])
    grid = plan_grid(mosaic, card.scale)
    rows, bounds = view.store.on_grid(grid, view.rows)
    squares = frame(bounds, card.framing, grid.gsd)
    zooms = _LEVEL ** (np.log(squares[:, 2] / card.framing.side) // np.log(_LEVEL)).clip(0)
    for zoom in np.unique(zooms).tolist():
        level = grid.scaled(zoom)
        for _, members in group_by_cell(squares[zooms == zoom, :2] / zoom, level, level.even_side(_CELL_PX)):
            yield _Job(number, mosaic, level, view.store, rows[zooms == zoom][members])


def _cut_cell(
    use: Callable[[Cutouts], Result], framing: Framing, room: float, readers: Readers, job: _Job
) -> tuple[int, Ids, Result]:
    shapes = job.grid.to_pixels(job.store.repaired(job.rows), job.store.crs)
    bounds = shapely.bounds(shapes)
    squares = frame(bounds, framing, job.grid.gsd) * (1, 1, room)
    window = covering(squares).clipped(job.grid.window)
    if not window.area or (image := readers.read(job.mosaic, job.grid, window)) is None:
        return job.view, job.rows[:0], use(Cutouts(squares[:0], lambda *_: np.empty(0)))
    offset = -np.array(window[:2])
    seen = visible_shares(imaged(image, job.mosaic), rings_of(shapes), bounds, offset) >= MIN_VISIBLE
    squares = squares[seen] + (*offset, 0)
    return job.view, job.rows[seen], use(Cutouts(squares, lambda i, side: cut(image.pixels, squares[i], side)))


def _classify(model: Classifier, output: str, cutouts: Cutouts) -> Floats:
    return model(cutouts.at(model.card.framing.side), output)


def _embed(model: Classifier, width: int, cutouts: Cutouts) -> list[Floats]:
    return model.embedded(cutouts.at(model.card.framing.side), width)
