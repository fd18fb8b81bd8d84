"""What the functions that search whole scenes share."""

import time
from collections.abc import Sequence
from typing import Any

from overlens.engine.compute import Compute, NoValidPixelError
from overlens.engine.scenes import SceneRun
from overlens.errors import ImageryError
from overlens.files import PathLike
from overlens.imagery.ground import crs_name
from overlens.imagery.look import LookLike
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.models.card import Card


def open_scenes(
    files: Sequence[str],
    *,
    bands: Sequence[int] | None,
    gsd: float | None,
    aoi: PathLike | None,
    layer: str | None,
    dsm: PathLike | None = None,
    apart: bool = False,
    look: LookLike | None = None,
) -> tuple[list[Mosaic], list[Any] | None]:
    """Return the mosaics, and each one's area of interest. `apart` keeps adjoining files from being joined."""
    groups = [[file] for file in files] if apart else [files]
    mosaics = [mosaic for group in groups for mosaic in open_mosaics(group, bands=bands, gsd=gsd, dsm=dsm)]
    mosaics = [mosaic.with_look(look) for mosaic in mosaics]
    if aoi is None:
        return mosaics, None
    from overlens.labels.aoi import areas_of_interest  # loads a second GDAL, which can otherwise wait

    return mosaics, areas_of_interest(aoi, mosaics, layer)


def require_valid_pixels(runs: Sequence[SceneRun], aoi: PathLike | None) -> None:
    if not any(run.valid_pixels for run in runs):
        raise no_valid_pixel(runs[0].mosaic, aoi)


def no_valid_pixel(mosaic: Mosaic, aoi: PathLike | None) -> ImageryError:
    where = "" if aoi is None else f" inside {aoi}"
    return NoValidPixelError(f"{mosaic.name} has no valid pixel{where}. Check its nodata value and its mask.")


def search_summary(
    runs: Sequence[SceneRun], card: Card, crs: str | None, compute: Compute, started: float, notes: list[str]
) -> dict[str, Any]:
    if empty := [run.mosaic.name for run in runs if run.blocks and not run.valid_pixels]:
        notes = [*notes, f"{len(empty)} scene(s) have no valid pixel and were not searched, first {empty[0]}."]
    return {
        "crs": crs_name(crs),
        "licence": card.licence,
        "files": sum(len(run.mosaic.sources) for run in runs),
        "scenes": [
            {
                "name": run.mosaic.name,
                "gsd": run.mosaic.gsd,
                "run_at_gsd": run.grid.gsd,
                "run_at_size": list(run.grid.window[2:]),
                "valid_pixels": run.valid_pixels,
            }
            for run in runs
        ],
        "megapixels": sum(run.valid_pixels for run in runs) / 1e6,
        "reused_blocks": compute.reused,
        "seconds": round(time.monotonic() - started, 2),
        "notes": notes,
    }
