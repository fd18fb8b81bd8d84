"""Run models, and hand out their results."""

import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import BaseModel
from starlette.background import BackgroundTask

import overlens
from overlens.app.routes.lookups import (
    Corners,
    Reviewable,
    TheCover,
    TheLayer,
    ThePlace,
    TheWorkspace,
    Width,
    area_of,
    one_of,
)
from overlens.app.runs import imagery_of, plan_run
from overlens.labels.output import WRITERS
from overlens.tasks.landcover.rasters import companions

router = APIRouter(prefix="/places/{place}")


class Run(BaseModel):
    model: str  # which also says what the task is
    scenes: set[str]
    area: Corners | None = None
    shapes: str | None = None  # the layer of footprints or sites
    polygons: bool = False


@router.post("/runs")
def start(workspace: TheWorkspace, place: ThePlace, run: Run) -> dict[str, Any]:
    model = one_of(workspace.models(), run.model, "model")
    shapes = one_of(place.results()[0], run.shapes, "result").path if run.shapes else None
    area = area_of(run.area) if run.area else None
    work = plan_run(place, model.task, model.source, run.scenes, area, shapes, run.polygons)
    return workspace.start(place, "run", work).describe()


@router.post("/jobs/{job}/cancel")
def cancel(workspace: TheWorkspace, job: str) -> dict[str, Any]:
    (found := one_of(workspace.jobs, job, "job")).cancel()
    return found.describe()


@router.get("/layers/{layer}/download/{format}")
def download(layer: TheLayer, format: str) -> FileResponse:
    """Give the result with its reviews and its refit applied."""
    one_of(WRITERS, f".{format}", "format")
    layer.load().result()
    return _made(f"{layer.path.stem}.{format}", lambda path: overlens.export(layer.reviews, path))


@router.get("/layers/{layer}/report")
def report(place: ThePlace, layer: Reviewable, width: Width = 0.1) -> FileResponse:
    options = imagery_of(place, layer) if place.sides else {}
    options.pop("pre", None)
    name = f"{layer.path.stem}-report.html"
    return _made(name, lambda path: overlens.estimate(layer.reviews, width=width, report=path, **options))


@router.get("/covers/{cover}/download")
def download_cover(cover: TheCover) -> FileResponse:
    files = [each for file in cover.files for each in (file, *companions(file)) if each.exists()]
    return _made(f"{cover.path.stem}.zip", lambda path: _zip(files, path))


def _made(name: str, write: Callable[[Path], object]) -> FileResponse:
    """Send a file that is written for the purpose, zipped if its format has several."""
    folder = tempfile.TemporaryDirectory(prefix="overlens-", ignore_cleanup_errors=True)
    write(path := Path(folder.name, name))
    if len(files := sorted(path.parent.iterdir())) > 1:
        _zip(files, path := path.with_suffix(".zip"))
    return FileResponse(path, filename=path.name, background=BackgroundTask(folder.cleanup))


def _zip(files: list[Path], path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in files:
            archive.write(file, file.name)
