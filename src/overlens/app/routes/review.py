"""Edits, the queue, refits and estimates."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException
from pydantic import BaseModel, Field

import overlens
from overlens.app.layers import Layer
from overlens.app.place import Place
from overlens.app.routes.lookups import Corners, Reviewable, ThePlace, TheWorkspace, Width, area_of, one_of
from overlens.app.runs import imagery_of
from overlens.errors import OverlensError
from overlens.progress import Progress
from overlens.review.edits import UNDO
from overlens.review.sample import next_in_sample

router = APIRouter(prefix="/places/{place}/layers/{layer}")

_QUEUED_AT_ONCE = 10  # their labels then inform the next choice


class Change(BaseModel):
    action: str
    layout: str  # of the result that the page shows
    tab: Annotated[str, Field(max_length=100)]
    id: Annotated[str | None, Field(max_length=100)] = None  # a browser may send a request twice
    feature: int | None = None
    label: str | None = None
    corners: Corners | None = None
    sample: bool = False


@router.post("/edits")
def edit(layer: Reviewable, change: Change) -> dict[str, Any]:
    """Answer only when the edit is on the disk."""
    if change.layout != layer.reviews.result.layout:
        raise HTTPException(409, f"{layer.path.name} has been replaced since this page was opened. Reload the page.")
    if change.action == UNDO:
        done = layer.reviews.undo(change.tab, change.id)
    else:
        shape, image = area_of(change.corners) if change.corners else None, None
        if shape is not None:
            shape = shape if change.feature is None else layer.shown().redrawn(change.feature, shape)
            shape, image = layer.off_the_map(shape, change.feature)
        details = change.model_dump(include={"label", "sample", "tab", "id"})
        done = layer.reviews.record(change.action, change.feature, shape=shape, image=image, **details)
    return {"id": done.id, "feature": done.feature} if done else {"id": None, "feature": None}


@router.post("/queue")
def queue(layer: Reviewable, skipped: Annotated[list[int], Body(embed=True)]) -> list[int]:
    from overlens.review.queue import next_to_review  # loads onnx, which the first map need not wait for

    return next_to_review(layer.reviews, _QUEUED_AT_ONCE, [*skipped, *layer.shown().unplaced.tolist()])


@router.post("/sample")
def sample(layer: Reviewable) -> list[int]:
    due = next_in_sample(layer.reviews)
    if due and layer.shown().position_of(due[0]) is None:
        raise OverlensError(f"The sample's next item is on an image that is not here. Give all of {layer.path.name}'s.")
    return due


@router.get("/estimate")
def estimate(layer: Reviewable, width: Width = 0.1) -> dict[str, Any]:
    return overlens.estimate(layer.reviews, width=width)


@router.post("/refit")
def refit(
    workspace: TheWorkspace, place: ThePlace, layer: Reviewable, model: Annotated[str | None, Body(embed=True)] = None
) -> dict[str, Any]:
    origin = _unless_remembered(place, layer)
    if origin:
        chosen = one_of(workspace.models(), model or layer.reviews.result.task, "model")
        # Unless it is named, the starter is refused for a result that it did not make.
        origin["model"] = None if chosen.source == chosen.task else chosen.source

    def work(progress: Progress) -> dict[str, Any]:
        output = place.new_name("refit", ".onnx")
        summary = overlens.refit(layer.reviews, output, workers=place.options.workers, progress=progress, **origin)
        return summary | {"of": str(layer.path.absolute())}

    return workspace.start(place, "refit", work).describe()


@router.post("/training")
def training(place: ThePlace, layer: Reviewable) -> dict[str, Any]:
    return overlens.export(layer.reviews, training=place.new_name("training"), **_unless_remembered(place, layer))


def _unless_remembered(place: Place, layer: Layer) -> dict[str, Any]:
    return {} if layer.reviews.origin() else imagery_of(place, layer)
