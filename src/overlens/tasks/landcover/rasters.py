"""Land cover on disk: the journal that patches go to in any order, and the Cloud-Optimised GeoTIFFs made from it."""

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
from overlens.imagery.grid import Grid, Window
from overlens.labels.class_tags import name_classes
from overlens.models.card import NO_DATA, LandCoverCard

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
        found = dataset.read(1, window=_for_gdal(inside), masked=dataset.nodata != NO_DATA)
        values[inside.within(window)] = np.ma.filled(found, NO_DATA)
    return values


def _for_gdal(window: Window) -> Any:
    return rasterio.windows.Window(window.left, window.top, *window.shape[::-1])


class Journal:
    """A raster of bytes that starts as `NO_DATA`. It is opened for each use, as a run may have thousands."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.path = path
        rows, cols = grid.window.shape
        layout = {"width": cols, "height": rows, "count": 1, "dtype": "uint8", "nodata": NO_DATA}
        place = {"crs": grid.crs, "transform": None if grid.transform.is_identity else grid.transform}
        storage = {"tiled": True, "sparse_ok": True, "compress": "packbits", "bigtiff": "yes"}
        with self._open("w", driver="GTiff", **layout, **place, **storage):
            pass

    def write(self, window: Window, values: Ids) -> None:
        """Store the values, but for those that are `NO_DATA`."""
        with self._open("r+") as dataset:
            if values.max() == NO_DATA:
                values = np.minimum(values, dataset.read(1, window=_for_gdal(window)))
            dataset.write(values[None], window=_for_gdal(window))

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
        """Convert the journal to a Cloud-Optimised GeoTIFF, and delete it."""
        with self._open("r+") as dataset:
            dataset.set_band_description(1, description)
        with self._open("r") as dataset:
            options = {"compress": "deflate", "level": 3, "resampling": "nearest", "bigtiff": "if_safer"}
            rasterio.shutil.copy(dataset, path, driver="COG", **options)
        self.path.unlink()

    @contextmanager
    def _open(self, mode: str, **profile: Any) -> Iterator[Any]:
        try:
            with rasterio.open(self.path, mode, **profile) as dataset:
                yield dataset
        except (RasterioError, CPLE_BaseError) as error:
            raise OutputError(f"{self.path} cannot be written: {error.__cause__ or error} Check the disk.") from error
