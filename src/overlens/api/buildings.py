"""`overlens.buildings`."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from overlens.api.result import Result
from overlens.api.searches import open_scenes, require_valid_pixels, search_summary
from overlens.api.staging import Layer, Scene, Scenes, Staging, staged
from overlens.engine.cluster import Cluster
from overlens.engine.compute import Compute
from overlens.engine.scenes import SceneRun
from overlens.errors import OutputError, require_positive, require_score
from overlens.files import PathLike, as_list
from overlens.imagery.describe import assumptions
from overlens.imagery.ground import reproject
from overlens.imagery.look import LookLike
from overlens.imagery.mosaic import Mosaic, common_crs
from overlens.imagery.source import find_rasters
from overlens.labels.output import Features, VectorOutput
from overlens.progress import Progress, silent
from overlens.tasks.buildings.footprints import Footprints
from overlens.tasks.buildings.scenes import Search


@staged
def buildings(
    scenes: Scenes,
    output: PathLike | None = None,
    *,
    model: PathLike | Iterable[PathLike] = "starter",
    flips: bool = False,
    fine: bool = False,
    min_score: float | None = None,
    outlines: str = "regular",
    existing: Layer | None = None,
    spacenet: PathLike | None = None,
    look: LookLike | None = None,
    transform: Affine | None = None,
    crs: object = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    dsm: Scene | None = None,
    aoi: Layer | None = None,
    layer: str | None = None,
    tile: int | None = None,
    workers: int | None = None,
    device: str = "auto",
    cluster: "Cluster | None" = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Find building footprints in files or folders of imagery, write them to `output`, and return a summary.

    A scene can also be an open rasterio data set, or an array, which `transform` and `crs` place. A layer of shapes can
    be a GeoDataFrame. With no `output`, the result is in a temporary file, for `to_geopandas()` and the preview.

    `output`'s extension picks the format. Several models form an ensemble, and `flips` averages four mirrored views.
    `fine` runs at the model's finest pixel size, which finds more small buildings and takes longer.
    `outlines` is "regular" or "plain". `existing` is a map, `FILE` or `FILE:LAYER`, to give each building a status
    against. `spacenet` also writes that challenge's CSV file. `look` is the angle off nadir and the azimuth.
    `gsd` states the imagery's pixel size in metres, and `bands` its red, green and blue bands, where the files do not.
    `layer` chooses among the layers of `aoi`, or else of `existing`. `dsm` is for a model that was trained with height.
    `device` is auto, cpu or cuda. `cluster` is a Dask scheduler's address, a `distributed.Client`, or "local".
    A run that was cut short carries on when it is made again.
    """
    started = time.monotonic()
    require_positive(gsd=gsd)
    compute = Compute(workers, device, cluster)
    require_score(min_score)
    staging = Staging(transform, crs)
    scenes, output = staging.scenes(scenes), staging.output(output, "buildings.gpkg")
    aoi, existing, dsm = staging.file(aoi, "aoi"), staging.file(existing, "existing"), staging.file(dsm, "dsm")
    files = find_rasters(scenes)
    inputs = [*map(Path, files), *(_file_of(path) for path in (aoi, existing) if path is not None)]
    destination = VectorOutput(Path(output), overwrite=overwrite, inputs=inputs)
    if spacenet is not None and Path(spacenet).resolve() == Path(output).resolve():
        raise OutputError(f"{output} is both the output and the submission. Give them different names.")
    # A challenge scores each file by itself, even where two adjoin.
    apart = spacenet is not None
    mosaics, areas = open_scenes(files, bands=bands, gsd=gsd, aoi=aoi, layer=layer, dsm=dsm, look=look, apart=apart)
    submission = None
    if spacenet is not None:
        mosaics, submission = _for_spacenet(mosaics, Path(spacenet), overwrite, inputs)
    crs = common_crs(mosaics)
    search = Search(
        mosaics, as_list(model), areas=areas, tile=tile, compute=compute, flips=flips, fine=fine, outlines=outlines
    )
    card = search.model.card
    thresholds = card.thresholds.model_copy(update={} if min_score is None else {"score": min_score})
    area_of = dict(zip(search.runs, areas or [None] * len(mosaics), strict=True))
    notes = assumptions(mosaics, card.scale)
    if look is not None and not search.model.takes_look:
        notes.append("The model does not take the look as an input, so --look changes nothing.")
    if search.model.takes_look and (blind := [mosaic.name for mosaic in mosaics if not mosaic.look]):
        notes.append(f"The model takes the look, but none is known for {blind[0]}. If it is slanted, give --look.")
    if apart and len(mosaics) > 1 and mosaics[0].placed:
        notes.append("For the submission each file is searched by itself, so a building on two comes out twice.")

    def inside(run: SceneRun, found: Footprints) -> Footprints:
        area = area_of[run]
        return found if area is None else found.where(shapely.intersects(area, shapely.point_on_surface(found.shapes)))

    def batches() -> Generator[tuple[SceneRun, Footprints], None, None]:
        with closing(search.footprints(progress, thresholds)) as results:
            for run, found in results:
                if submission:
                    submission.add(run.mosaic.sources[0], *inside(run, found))
                yield run, found
        require_valid_pixels(search.runs, aoi)

    compared = None
    with (
        compute.resumable(Path(output)),
        submission.writing() if submission else nullcontext(),
        closing(batches()) as found,
    ):
        if existing is None:
            columns = {"score": "float64", "image": "string", "area_m2": "float64", "class": "string"}
            if not mosaics[0].measurable:
                del columns["area_m2"]
            features = (_as_features(inside(run, batch), run.mosaic, crs) for run, batch in found)
            count = destination.write(features, columns, crs)
        else:
            from overlens.labels.mapped import read_mapped  # loads a second GDAL, which can otherwise wait
            from overlens.tasks.buildings.statuses import MATCHED, NEW, write_statuses

            mapped = read_mapped(existing, layer if aoi is None else None, mosaics)
            notes += mapped.table.notes
            compared, crs = write_statuses(destination, found, area_of, mapped, compute.workers)
            count = compared["status"][NEW] + compared["status"][MATCHED]

    summary = search_summary(search.runs, card, crs, compute, started, notes)
    for scene, mosaic in zip(summary["scenes"], mosaics, strict=True):
        scene["look"] = mosaic.look._asdict() if mosaic.look else None
    summary = {
        "output": str(output),
        "buildings": count,
        "existing": compared,
        "submission": None if spacenet is None else str(spacenet),
        "min_score": thresholds.score,
        "outlines": outlines,
        "models": as_list(model),
        "flips": flips,
        "fine": fine,
        **summary,
    }
    return staging.result(summary, mosaics, crs)


def _file_of(path: PathLike) -> Path:
    from overlens.labels.aoi import file_and_layer

    return file_and_layer(path, None)[0]


def _for_spacenet(mosaics: list[Mosaic], path: Path, overwrite: bool, inputs: list[Path]) -> tuple[list[Mosaic], Any]:
    """Return the chips, with their bands as training reads them, and the submission."""
    from overlens.labels.folder_formats.spacenet import in_spacenet_order
    from overlens.labels.spacenet_csv import SpaceNetSubmission

    chips = [in_spacenet_order(mosaic.sources[0]) for mosaic in mosaics]
    mosaics = [replace(mosaic, sources=(chip,)) for mosaic, chip in zip(mosaics, chips, strict=True)]
    return mosaics, SpaceNetSubmission(path, chips, overwrite=overwrite, inputs=inputs)


def _as_features(found: Footprints, mosaic: Mosaic, crs: str | None) -> Features:
    columns = {
        "score": np.round(found.scores, 4),
        "image": mosaic.file_names_at(found.shapes),
        "area_m2": np.round(mosaic.areas_m2(found.shapes), 2),
        "class": ["building"] * len(found.shapes),
    }
    return Features(reproject(found.shapes, mosaic.crs, crs), columns)
