"""Save a picture that has a place on the map."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rasterio

from overlens.arrays import Mask, Pixels


def write_geotiff(
    path: Path, pixels: Pixels, valid: Mask | None = None, tags: Mapping[str, Any] = {}, **profile: Any
) -> None:
    """It is made in memory, because GDAL does not raise if the disk fills up while it closes a file."""
    rows, cols, bands = pixels.shape
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", cols, rows, bands, dtype="uint8", compress="deflate", **profile) as file:
            file.write(pixels.transpose(2, 0, 1))
            file.update_tags(**tags)
            if valid is not None and not valid.all():
                file.write_mask(valid)
        path.write_bytes(memory.read())
