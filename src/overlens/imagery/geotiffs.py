"""Write GeoTIFFs so that a full disk is an OSError. GDAL only prints a message if it fills as a file is closed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
import rasterio.shutil

from overlens.arrays import Mask, Pixels
from overlens.files import require_room
from overlens.imagery.complaints import GDAL_ERRORS


@contextmanager
def writing_geotiff(path: Path, mode: str = "w", /, **profile: Any) -> Iterator[Any]:
    """Yield a rasterio data set, for a new file or with "r+" for one that exists."""
    with _watching_room(path), rasterio.open(path, mode, "GTiff", **profile) as dataset:
        yield dataset


def copy_as_geotiff(dataset: Any, path: Path) -> None:
    with _watching_room(path):
        rasterio.shutil.copy(dataset, path, driver="GTiff", tiled=True, bigtiff="if_safer")


def write_geotiff(
    path: Path, pixels: Pixels, valid: Mask | None = None, tags: Mapping[str, Any] = {}, **profile: Any
) -> None:
    """Save a picture of (rows, cols, bands)."""
    rows, cols, bands = pixels.shape
    layout = {"width": cols, "height": rows, "count": bands, "dtype": "uint8", "compress": "deflate"}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), writing_geotiff(path, **layout, **profile) as file:
        file.write(pixels.transpose(2, 0, 1))
        file.update_tags(**tags)
        if valid is not None and not valid.all():
            file.write_mask(valid)


@contextmanager
def _watching_room(path: Path) -> Iterator[None]:
    try:
        yield
    except GDAL_ERRORS:
        require_room(path)  # GDAL's own error does not tell a full disk from a bad source
        raise
    require_room(path)
