"""Go back to the imagery that a result came from."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from overlens.arrays import Floats
from overlens.engine.compute import Compute
from overlens.errors import LabelError, OverlensError
from overlens.files import PathLike, as_list
from overlens.models.classifier import Classifier
from overlens.progress import Progress
from overlens.review.origin import Origin
from overlens.review.result import Result
from overlens.review.store import Reviews

Paths = PathLike | Iterable[PathLike]


def open_reviews(result: PathLike | Reviews) -> Reviews:
    return result if isinstance(result, Reviews) else Reviews(result)


def origin_of(
    reviews: Reviews, scenes: Paths | None, pre: Paths | None, model: PathLike | None, **options: Any
) -> Origin:
    """Return what is remembered of a result's run, with anything that is given in its place."""
    result = reviews.result
    # A run that measured no offset graded each building where it lies.
    blank = Origin((), align=result.task != "damage" or bool(np.isfinite(result.numbers("offset_x_m")).any()))
    options |= {"scenes": scenes and as_list(scenes), "pre": pre and as_list(pre), "model": model and str(model)}
    origin = replace(reviews.origin() or blank, **{name: value for name, value in options.items() if value})
    if not origin.scenes:
        wanted = "--post, and with --pre if there was any" if result.task == "damage" else "--scene"
        raise OverlensError(f"It is not known which imagery {reviews.path} came from. Name it with {wanted}.")
    if result.task == "damage" and not origin.pre and any(result.text("pre_image").unique().to_pylist()):
        raise OverlensError(f"{reviews.path} was graded with imagery from before. Name that too, with --pre.")
    return origin


def embed(result: Result, origin: Origin, model: Classifier, workers: int, progress: Progress) -> Floats:
    """Return each row's embedding, by the code that graded it."""
    return (_embed_buildings if result.task == "damage" else _embed_sites)(result, origin, model, workers, progress)


def _embed_buildings(result: Result, origin: Origin, model: Classifier, workers: int, progress: Progress) -> Floats:
    from overlens.imagery.pairings import open_sides, pair_strips
    from overlens.tasks.damage.assessment import grade_supplied
    from overlens.tasks.damage.notes import sharp_enough
    from overlens.tasks.damage.survey import Survey
    from overlens.tasks.damage.views import Ground

    sides = open_sides(origin.pre, origin.scenes, origin.bands, origin.gsd, origin.pre_bands)
    pairings = pair_strips(*(sharp_enough(side, model.card.scale)[0] for side in sides))
    grounds = [Ground.planned(pairing, model.card.scale) for pairing in pairings]
    survey = Survey(model.card.framing, Compute(workers), progress, align=origin.align)
    graded, _ = grade_supplied(result.table, np.arange(len(result)), grounds, model, survey, model.embedding_width())
    return graded[0].grades.embeddings


def _embed_sites(result: Result, origin: Origin, model: Classifier, workers: int, progress: Progress) -> Floats:
    from overlens.imagery.source import find_rasters
    from overlens.imagery.strips import open_strips
    from overlens.tasks.sites import View, name_sites

    mosaics = [strip.mosaic for strip in open_strips(find_rasters(origin.scenes), origin.bands, origin.gsd)]
    views = [View(m, result.store, result.table.rows_on([m], alone=len(mosaics) == 1)) for m in mosaics]
    if not any(len(view.rows) for view in views):
        raise LabelError(f"No site of {result.path} lies on {mosaics[0].name}. Give the imagery that it came from.")
    return name_sites(views, model, Compute(workers), progress, model.embedding_width()).embeddings.astype(np.float16)
