"""A tiled raster that patches go to in any order, and the Cloud-Optimised GeoTIFF that is made from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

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
from overlens.labels.class_tags import name_classes
from overlens.models.card import NO_DATA, LandCoverCard
from overlens.tasks.landcover.rasters import for_gdal, read_padded


class Canvas:
    """A raster of bytes that starts as `NO_DATA`. It is opened for each use, as a run may have thousands."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.path = path
        rows, cols = grid.window.shape
        layout = {"width": cols, "height": rows, "count": 1, "dtype": "uint8", "nodata": NO_DATA}
        place = {"crs": grid.crs, "transform": None if grid.transform.is_identity else grid.transform}
        storage = {"tiled": True, "sparse_ok": True, "compress": "packbits", "bigtiff": "yes"}
        with self._open("w", **layout, **place, **storage):
            pass

    def write(self, window: Window, values: Ids) -> None:
        """Store the values, but for those that are `NO_DATA`."""
        with self._open("r+") as dataset:
            if values.max() == NO_DATA:
                values = np.minimum(values, dataset.read(1, window=for_gdal(window)))
            dataset.write(values[None], window=for_gdal(window))

    def read(self, window: Window) -> Ids:
        with self._open("r") as dataset:
            return read_padded(dataset, window)

    def save_classes(self, path: Path, sidecar: Path, card: LandCoverCard, tags: dict[str, Any]) -> None:
        named = dict(zip(card.ids, card.classes, strict=True))
        with self._open("r+") as dataset:
            dataset.write_colormap(1, dict(zip(card.ids, card.colours, strict=True)))
            dataset.update_tags(**tags)
            name_classes(dataset, named)
        self.save(path, "class")
        # GIS programs take the names for a legend only from an .aux.xml.
        names = "".join(f"<Category>{escape(named.get(i, ''))}</Category>" for i in range(max(named) + 1))
        legend = (
            f'<PAMDataset><PAMRasterBand band="1"><CategoryNames>{names}</CategoryNames></PAMRasterBand></PAMDataset>'
        )
        sidecar.write_text(legend, encoding="utf-8")

    def save(self, path: Path, description: str) -> None:
        """Convert the canvas to a Cloud-Optimised GeoTIFF, and delete it."""
        with self._open("r+") as dataset:
            dataset.set_band_description(1, description)
        with self._open("r") as dataset:
            options = {"compress": "deflate", "level": 3, "resampling": "nearest", "bigtiff": "if_safer"}
            rasterio.shutil.copy(dataset, path, driver="COG", **options)
            _require_last_tile(path)
        self.path.unlink()

    @contextmanager
    def _open(self, mode: str, **profile: Any) -> Iterator[Any]:
        try:
            with rasterio.open(self.path) if mode == "r" else writing_geotiff(self.path, mode, **profile) as dataset:
                yield dataset
        except (RasterioError, CPLE_BaseError) as error:
            raise OutputError(f"{self.path} cannot be written: {error.__cause__ or error} Check the disk.") from error


def _require_last_tile(path: Path) -> None:
    """GDAL is silent if the disk fills as it closes a COG, and by then it has freed the room of its overviews."""
    with rasterio.open(path) as cog:
        row, col = (np.array(cog.shape) - 1) // cog.block_shapes[0]
        start, size = (int(cog.get_tag_item(f"BLOCK_{key}_{col}_{row}", "TIFF", 1) or 0) for key in ("OFFSET", "SIZE"))
    if not size or start + size > path.stat().st_size:
        raise RasterioError("its end is missing.")
