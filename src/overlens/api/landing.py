"""`overlens.landing`."""

import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from overlens.api.result import Result
from overlens.api.staging import Scene, Staging, staged
from overlens.errors import OverlensError, require_positive
from overlens.files import PathLike
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import WGS84, apply_affine, crs_name, parse_crs, reproject_points
from overlens.labels.output import Features, VectorOutput
from overlens.progress import Progress, silent
from overlens.tasks.landcover.canvas import Canvas
from overlens.tasks.landcover.clearance import Limits, plan_cells, rate_cells
from overlens.tasks.landcover.cover import Cover, open_result
from overlens.tasks.landcover.rasters import small_cache
from overlens.tasks.landcover.spots import Spot, find_spots, reach_m
from overlens.tasks.landcover.suitability import CLEAR, HAZARD, rate_classes, unmapped_hazards


@staged
def landing(
    cover: Scene,
    output: PathLike | None = None,
    *,
    radius: float,
    count: int = 20,
    clear: Sequence[str] | None = None,
    avoid: Sequence[str] | None = None,
    min_confidence: float = 0.7,
    dsm: Scene | None = None,
    max_slope: float = 10,
    gsd: float | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Find up to `count` clear circles of `radius` metres in a land-cover raster, write them, and return a summary.

    `cover` can be the result of `landcover`.
    `clear` names the classes to land on, and `avoid` those whose distance ranks the spots. A pixel under
    `min_confidence` is not clear, nor, with a `dsm`, one that is steeper than `max_slope` degrees.
    """
    started = time.monotonic()
    require_positive(radius=radius, count=count, gsd=gsd)
    if not 0 <= min_confidence <= 1:
        raise OverlensError(f"--min-confidence is {min_confidence}. Give 0 to 1.")
    if not 0 < max_slope < 90:
        raise OverlensError(f"--max-slope is {max_slope}. Give degrees, between 0 and 90.")
    staging = Staging()
    cover, dsm = staging.file(cover, "cover"), staging.file(dsm, "dsm")
    output = staging.output(output, "spots.gpkg")
    destination = VectorOutput(Path(output), overwrite=overwrite, inputs=[Path(file) for file in (cover, dsm) if file])
    with small_cache(), ExitStack() as closing:
        result = open_result(Path(cover), closing, gsd=gsd, dsm=dsm, needs_confidence=min_confidence > 0)
        ratings = rate_classes(result.names, clear, avoid, str(cover))
        cells = plan_cells(result.mosaic, radius)
        canvas = Canvas(Path(closing.enter_context(tempfile.TemporaryDirectory()), "ratings"), cells)
        rate_cells(result, ratings, cells, Limits(radius, min_confidence, max_slope), canvas, progress)
        spots = find_spots(canvas, cells, radius, count, progress)
        circles = _circles(spots, result, cells, radius)
        columns = _describe(spots, circles, result, cells, radius)
    types = dict.fromkeys(columns, "float64") | {"rank": "int64", "class": "string", "image": "string"}
    destination.write([Features(circles, columns)], types, cells.crs, keep_order=True)

    notes = [] if dsm else ["Without --dsm, slopes are not known, and a roof is known only by its class."]
    if unmapped := unmapped_hazards(result.names.values()):
        notes.append(f"{cover} has no class named for {' or '.join(unmapped)}, so a spot may lie on or near them.")
    if result.confidence is None:
        notes.append(f"{cover} has no confidence, so each of its pixels is trusted.")
    summary = {
        "output": str(output),
        "spots": len(spots),
        "radius": radius,
        "crs": crs_name(cells.crs),
        "best": {name: values[0] for name, values in columns.items()} if spots else None,
        "clear": [name for index, name in result.names.items() if ratings[index] == CLEAR],
        "avoid": [name for index, name in result.names.items() if ratings[index] == HAZARD],
        "reach_m": reach_m(radius),
        "seconds": round(time.monotonic() - started, 2),
        "notes": notes,
    }
    return staging.result(summary, [result.mosaic], cells.crs)


def _circles(spots: list[Spot], cover: Cover, cells: Grid, radius: float) -> Any:
    """Return each spot's outline in the raster's coordinates, where it may be an ellipse."""
    across, down = cover.mosaic.unit_metres or (1, 1)
    circle = apply_affine(shapely.Point(0, 0).buffer(radius), Affine.scale(1 / across, 1 / down))
    centres = (cells.transform @ (spot.col + 0.5, spot.row + 0.5) for spot in spots)
    return shapely.orient_polygons(np.array([apply_affine(circle, Affine.translation(*at)) for at in centres], object))


def _describe(spots: list[Spot], circles: Any, cover: Cover, cells: Grid, radius: float) -> dict[str, list[Any]]:
    centres = shapely.get_coordinates(shapely.centroid(circles))
    source = cover.mosaic.sources[0]
    pixels = [[int(axis) for axis in ~source.transform @ tuple(centre)] for centre in centres]
    middles = [cover.read(Window(x, y, x + 1, y + 1)) for x, y in pixels]
    columns: dict[str, list[Any]] = {
        "rank": list(range(1, len(spots) + 1)),
        "hazard_m": [round(spot.hazard_m, 2) for spot in spots],
        "clear_m": [round(spot.clear_m, 2) for spot in spots],
        "class": [cover.names[ids.item()] for ids, _ in middles],
        "image": [source.name] * len(spots),
        "area_m2": [round(math.pi * radius**2, 2)] * len(spots),
    }
    if cover.confidence:
        columns["score"] = [percent.item() / 100 for _, percent in middles if percent is not None]
    if cells.crs and not parse_crs(cells.crs).is_engineering:
        columns["longitude"], columns["latitude"] = reproject_points(centres, cells.crs, WGS84).T.round(8).tolist()
    return columns
