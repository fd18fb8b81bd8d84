"""`overlens.buildings`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.api.searches import open_scenes, require_valid_pixels, search_summary
from overlens.engine.scenes import SceneRun
from overlens.errors import require_positive
from overlens.files import PathLike, as_list
from overlens.imagery.describe import assumptions
from overlens.imagery.ground import reproject
from overlens.imagery.mosaic import Mosaic, common_crs
from overlens.imagery.source import find_rasters
from overlens.labels.output import Features, VectorOutput
from overlens.progress import Progress, silent
from overlens.tasks.buildings.footprints import Footprints
from overlens.tasks.buildings.scenes import Search


def buildings(
    scenes: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    model: PathLike | Iterable[PathLike] = "starter",
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    dsm: PathLike | None = None,
    aoi: PathLike | None = None,
    layer: str | None = None,
    tile: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Find building footprints in files or folders of imagery, write them to `output`, and return a summary.

    `output`'s extension picks the format. Several models form an ensemble. `gsd` states the imagery's
    pixel size in metres, and `bands` its red, green and blue bands, where the files do not.
    `layer` chooses among the layers of `aoi`. `dsm` is for a model that was trained with height.
    """
    started = time.monotonic()
    require_positive(gsd=gsd)
    inputs = find_rasters(as_list(scenes))
    destination = VectorOutput(Path(output), overwrite=overwrite, inputs=map(Path, inputs))
    mosaics, areas = open_scenes(inputs, bands=bands, gsd=gsd, aoi=aoi, layer=layer, dsm=dsm)
    crs = common_crs(mosaics)
    search = Search(mosaics, as_list(model), areas=areas, tile=tile, workers=workers)
    area_of = dict(zip(search.runs, areas or (), strict=False))

    def features(batches: Iterator[tuple[SceneRun, Footprints]]) -> Iterator[Features]:
        for run, found in batches:
            if area_of:
                found = found.where(shapely.intersects(area_of[run], shapely.point_on_surface(found.shapes)))
            if len(found.shapes):
                yield _as_features(found, run.mosaic, crs)
        require_valid_pixels(search.runs, aoi)

    columns = {"score": "float64", "image": "string", "area_m2": "float64", "class": "string"}
    if not mosaics[0].measurable:
        del columns["area_m2"]
    with closing(search.footprints(progress)) as batches:
        count = destination.write(features(batches), columns, crs)

    card = search.model.card
    return {
        "output": str(output),
        "buildings": count,
        "models": as_list(model),
        **search_summary(search.runs, card, crs, started, assumptions(mosaics, card.scale)),
    }


def _as_features(found: Footprints, mosaic: Mosaic, crs: str | None) -> Features:
    columns = {
        "score": np.round(found.scores, 4),
        "image": mosaic.file_names_at(found.shapes),
        "area_m2": np.round(mosaic.areas_m2(found.shapes), 2),
        "class": ["building"] * len(found.shapes),
    }
    return Features(reproject(found.shapes, mosaic.crs, crs), columns)
