"""A land-cover result on disk: the names of its files and tags, and reading it."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
import rasterio.windows

from overlens.arrays import Ids
from overlens.imagery.grid import Window
from overlens.models.card import NO_DATA

MODEL_TAG, GSD_TAG = "OVERLENS_MODEL", "OVERLENS_GSD"
_CACHE_BYTES = 64 << 20


def confidence_path(raster: Path) -> Path:
    """Name a result's confidence. Its extension keeps it out of `*.tif`, which should find only the classes."""
    return raster.with_name(f"{raster.stem}.confidence.tiff")


def companions(raster: Path) -> list[Path]:
    """List the files that belong to a result, and so must go when it is replaced."""
    sidecars = [Path(f"{file}{end}") for file in (raster, confidence_path(raster)) for end in (".aux.xml", ".ovr")]
    return [confidence_path(raster), *sidecars]


def small_cache() -> Any:
    """Cap GDAL's cache, which would grow to 5% of memory."""
    return rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES)


def read_padded(dataset: Any, window: Window) -> Ids:
    """Read a window of the first band, with `NO_DATA` for what is masked or past the raster."""
    values = np.full(window.shape, NO_DATA, dtype=np.uint8)
    if (inside := window.clipped(Window(0, 0, dataset.width, dataset.height))).area:
        found = dataset.read(1, window=for_gdal(inside), masked=dataset.nodata != NO_DATA)
        values[inside.within(window)] = np.ma.filled(found, NO_DATA)
    return values


def for_gdal(window: Window) -> Any:
    return rasterio.windows.Window(window.left, window.top, *window.shape[::-1])
