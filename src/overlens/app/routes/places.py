"""The list of places, what each holds, and its imagery."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response

from overlens.app.catalogue import Entry, id_of
from overlens.app.routes.lookups import ThePlace, TheTile, TheWorkspace, one_of
from overlens.app.tiling import degrees, image_type
from overlens.imagery.grid import own_grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.pairings import phase_of
from overlens.imagery.picture import encode_picture
from overlens.imagery.reader import Reader
from overlens.imagery.source import open_source
from overlens.imagery.strips import Strip

router = APIRouter()

_THUMBNAIL_PX = 480
_QUICK_TO_READ_PX = 30_000_000


@router.get("/places")
def places(workspace: TheWorkspace) -> dict[str, Any]:
    return {"places": list(map(_listed, workspace.entries.values())), "notes": workspace.catalogue.notes}


@router.get("/places/{place}/thumbnail")
def thumbnail(workspace: TheWorkspace, place: str) -> Response:
    files = one_of(workspace.entries, place, "place").scenes
    later = [file for file in files if phase_of(Path(file).stem) != "before"] or files
    source = open_source(later[len(later) // 2], workspace.options.bands) if later else None
    if source and (source.overviews or source.width * source.height < _QUICK_TO_READ_PX):
        grid = own_grid(mosaic := Mosaic((source,)))
        with Reader(mosaic, grid.scaled(max(1, max(grid.size) / _THUMBNAIL_PX))) as reader:
            if image := reader.read(reader.grid.window):
                return Response(encode_picture(image.pixels, ".jpg"), media_type="image/jpeg")
    return Response(status_code=204)


@router.get("/places/{place}")
def open_place(place: ThePlace) -> dict[str, Any]:
    sides = {
        side: {"zoom": imagery.zoom, "scenes": list(map(_scene, place.sides[side]))}
        for side, imagery in place.imagery.items()
    }
    return _listed(place.entry) | {
        "bounds": degrees(place.outline()).bounds,
        "sides": sides,
        "on_earth": place.frame.on_earth,
        "measurable": place.frame.measurable,
        "folder": str(place.folder),
        "notes": place.notes,
    }


@router.get("/places/{place}/contents")
def contents(workspace: TheWorkspace, place: ThePlace) -> dict[str, Any]:
    """What can change while a place is open."""
    # Jobs first: one that is done has its result in the lists.
    jobs = [job.describe() for job in workspace.jobs.values() if job.place == place.entry.id]
    layers, covers = place.results()
    return {
        "layers": [
            {"id": id, "name": own.truth or own.path.name, "truth": bool(own.truth)} for id, own in layers.items()
        ],
        "covers": [{"id": id, **cover.describe()} for id, cover in covers.items()],
        "models": [{"id": id, "name": model.name, "task": model.task} for id, model in workspace.models().items()],
        "jobs": jobs,
    }


@router.get("/places/{place}/imagery/{side}/{z}/{x}/{y}")
def imagery(place: ThePlace, side: str, tile: TheTile) -> Response:
    picture = one_of(place.imagery, side, "imagery").tile(tile)
    return Response(picture, media_type=image_type(picture)) if picture else Response(status_code=204)


def _listed(entry: Entry) -> dict[str, Any]:
    return {
        "id": entry.id,
        "name": entry.name,
        "rendered": entry.rendered,
        "set": entry.xbd and f"xBD, {entry.xbd.resolve().name}",
        "images": len(entry.scenes),
        "results": len(entry.results),
    }


def _scene(strip: Strip) -> dict[str, Any]:
    first, *others = strip.mosaic.sources
    name = first.name + (f" and {len(others):,} adjoining" if others else "")
    return {"id": id_of(first.path), "name": name, "date": strip.date, "gsd": strip.mosaic.gsd}
