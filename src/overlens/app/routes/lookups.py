"""From the ids and numbers in a request to the things that they name."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Path, Query, Request
from pydantic import Field, FiniteFloat

from overlens.app.cover import Cover
from overlens.app.layers import Layer, drawn_area
from overlens.app.place import Place
from overlens.app.shown import Filter
from overlens.app.tiling import MAX_ZOOM, Tile, metres
from overlens.app.workspace import Workspace
from overlens.errors import OverlensError

Thing = TypeVar("Thing")
Corners = Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(max_length=20_000)]  # longitudes and latitudes
Width = Annotated[float, Query(gt=0, le=1)]  # of an interval


def one_of(things: Mapping[str, Thing], id: str, kind: str) -> Thing:
    if id not in things:
        raise HTTPException(404, f"There is no such {kind} here. The map may have been started with other files.")
    return things[id]


def area_of(corners: list[tuple[float, float]]) -> Any:
    return drawn_area(metres(corners))


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


TheWorkspace = Annotated[Workspace, Depends(_workspace)]


def _place(workspace: TheWorkspace, place: str) -> Place:
    return workspace.place(one_of(workspace.entries, place, "place").id)


ThePlace = Annotated[Place, Depends(_place)]


def _layer(place: ThePlace, layer: str) -> Layer:
    one_of(place.results()[0], layer, "result")
    return place.up_to_date(layer)


def _cover(place: ThePlace, cover: str) -> Cover:
    return one_of(place.results()[1], cover, "land cover")


def _reviewable(layer: Annotated[Layer, Depends(_layer)]) -> Layer:
    if layer.truth:
        raise OverlensError(
            f"{layer.truth} are for comparing with, and cannot be changed. Run a model, and review that."
        )
    layer.load().result()
    return layer


async def _tile(z: Annotated[int, Path(ge=0, le=MAX_ZOOM)], x: int, y: int) -> Tile:
    if not (0 <= x < 2**z and 0 <= y < 2**z):
        raise HTTPException(404, "The map has no such tile.")
    return Tile(z, x, y)


async def _filter(score: FiniteFloat = 0, hide: Annotated[tuple[int, ...], Query()] = ()) -> Filter:
    return Filter(score, hide)


TheLayer = Annotated[Layer, Depends(_layer)]
Reviewable = Annotated[Layer, Depends(_reviewable)]
TheCover = Annotated[Cover, Depends(_cover)]
TheTile = Annotated[Tile, Depends(_tile)]
TheFilter = Annotated[Filter, Depends(_filter)]
