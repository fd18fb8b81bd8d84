"""A tiled raster that patches go to in any order, and the Cloud-Optimised GeoTIFF that is made from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
import rasterio.windows
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from overlens.arrays import Ids
from overlens.errors import OutputError
from overlens.imagery.geotiffs import writing_geotiff
from overlens.imagery.grid import Grid, Window
from overlens.models.card import NO_DATA
from overlens.tasks.landcover.rasters import for_gdal, read_padded


class Canvas:
    """A raster of bytes that starts as `NO_DATA`. It is opened for each use, as a run may have thousands.

    Opening takes as long as writing a chip, so the file is made with its first values, and `describe` is called then.
    """

    def __init__(self, path: Path, grid: Grid, describe: Callable[[Any], None] = lambda _: None) -> None:
        self.path, self._grid, self._describe = path, grid, describe

    def write(self, window: Window, values: Ids) -> None:
        """Store the values, but for those that are `NO_DATA`."""
        begun = self.path.exists()
        with self._writing() as dataset:
            if begun and values.max() == NO_DATA:
                values = np.minimum(values, dataset.read(1, window=for_gdal(window)))
            dataset.write(values[None], window=for_gdal(window))

    def read(self, window: Window) -> Ids:
        if not self.path.exists():
            return np.full(window.shape, NO_DATA, dtype=np.uint8)
        with self._open("r") as dataset:
            return read_padded(dataset, window)

    def save(self, path: Path) -> None:
        """Convert the canvas to a Cloud-Optimised GeoTIFF, and delete it."""
        if not self.path.exists():
            with self._writing():
                pass
        with self._open("r") as dataset:
            options = {"compress": "deflate", "level": 3, "resampling": "nearest", "bigtiff": "if_safer"}
            rasterio.shutil.copy(dataset, path, driver="COG", **options)
            _require_last_tile(path)
        self.path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[Any]:
        if self.path.exists():
            with self._open("r+") as dataset:
                yield dataset
            return
        grid, (rows, cols) = self._grid, self._grid.window.shape
        layout = {"width": cols, "height": rows, "count": 1, "dtype": "uint8", "nodata": NO_DATA}
        place = {"crs": grid.crs, "transform": None if grid.transform.is_identity else grid.transform}
        storage = {"tiled": True, "sparse_ok": True, "compress": "packbits", "bigtiff": "yes"}
        with self._open("w", **layout, **place, **storage) as dataset:
            self._describe(dataset)
            yield dataset

    @contextmanager
    def _open(self, mode: str, **profile: Any) -> Iterator[Any]:
        try:
            with (
                rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True),  # the folder holds every sheet's files
                rasterio.open(self.path) if mode == "r" else writing_geotiff(self.path, mode, **profile) as dataset,
            ):
                yield dataset
        except (RasterioError, CPLE_BaseError) as error:
            raise OutputError(f"{self.path} cannot be written: {error.__cause__ or error} Check the disk.") from error


def _require_last_tile(path: Path) -> None:
    """GDAL is silent if the disk fills as it closes a COG, and by then it has freed the room of its overviews."""
    with rasterio.open(path, georef_sources="NONE") as cog:  # its CRS is most of the time to open it
        row, col = (np.array(cog.shape) - 1) // cog.block_shapes[0]
        start, size = (int(cog.get_tag_item(f"BLOCK_{key}_{col}_{row}", "TIFF", 1) or 0) for key in ("OFFSET", "SIZE"))
    if not size or start + size > path.stat().st_size:
        raise RasterioError("its end is missing.")
