"""Results on the map: their tiles, their counts, and one feature up close."""

from concurrent.futures import wait
from typing import Annotated, Any

import numpy as np
import shapely
from fastapi import APIRouter, Body, Depends, HTTPException, Response
from pydantic import FiniteFloat

from overlens.app.cutouts import CloseUp
from overlens.app.routes.lookups import Corners, TheCover, TheFilter, TheLayer, ThePlace, TheTile, area_of, one_of
from overlens.app.tiling import image_type, metres
from overlens.colours import css, outline_colours
from overlens.review.result import CLASSIFIERS

router = APIRouter(prefix="/places/{place}")

_PATIENCE_S = 1  # a browser has few connections, and the imagery needs them

Area = Annotated[Corners, Body(embed=True)]


def _close_up(place: ThePlace, layer: TheLayer, feature: int) -> CloseUp:
    if (position := layer.shown().position_of(feature)) is None:
        raise HTTPException(404, "That feature is not on this map. It may have been undone, or lie on another image.")
    return CloseUp(place, layer, position)


TheFeature = Annotated[CloseUp, Depends(_close_up)]


@router.get("/layers/{layer}")
def describe(layer: TheLayer) -> dict[str, Any]:
    if wait([layer.load()], _PATIENCE_S).not_done:
        return {"ready": False}
    shown, result = layer.shown(), layer.reviews.result
    totals = np.bincount(shown.kinds, minlength=len(shown.classes)).tolist()
    colours = map(css, outline_colours(shown.classes))
    return {
        "ready": True,
        "revision": shown.revision,
        "task": result.task,
        "path": None if layer.truth else str(layer.path.absolute()),
        "layout": result.layout,
        "classes": [
            {"id": i, "name": name, "colour": colour, "total": total, "own": name in layer.predictions.classes}
            for i, (name, colour, total) in enumerate(zip(shown.classes, colours, totals, strict=True))
        ],
        "scored": bool(np.isfinite(layer.predictions.scores).any()),
        "reviewed": int(shown.reviewed.sum()),
        "unplaced": len(shown.unplaced),
        "refittable": result.task in CLASSIFIERS and layer.predictions.probabilities is not None,
        "model_known": result.task in CLASSIFIERS and layer.reviews.origin() is not None,
    }


@router.get("/layers/{layer}/tiles/{z}/{x}/{y}")
def layer_tile(layer: TheLayer, tile: TheTile, wanted: TheFilter) -> Response:
    return Response(layer.shown().tile(tile, wanted), media_type="application/vnd.mapbox-vector-tile")


@router.post("/layers/{layer}/counts")
def layer_counts(layer: TheLayer, area: Area, wanted: TheFilter) -> dict[str, Any]:
    return layer.shown().count(area_of(area), wanted)


@router.get("/layers/{layer}/features/{feature}")
def feature(close_up: TheFeature) -> dict[str, Any]:
    return close_up.describe()


@router.get("/layers/{layer}/features/{feature}/{side}")
def cutout(place: ThePlace, close_up: TheFeature, side: str) -> Response:
    one_of(place.imagery, side, "imagery")
    return Response(picture := close_up.picture(side), media_type=image_type(picture))


@router.get("/covers/{cover}/tiles/{z}/{x}/{y}")
def cover_tile(cover: TheCover, tile: TheTile, wanted: TheFilter) -> Response:
    return Response(cover.tile(tile.z, tile.window, wanted.hidden), media_type="image/png")


@router.post("/covers/{cover}/counts")
def cover_counts(cover: TheCover, area: Area) -> dict[str, Any]:
    return {"classes": cover.count(area_of(area))}


@router.get("/covers/{cover}/at")
def cover_at(cover: TheCover, lng: FiniteFloat, lat: FiniteFloat) -> dict[str, Any]:
    return {"name": cover.class_at(shapely.Point(metres([(lng, lat)])[0]))}
