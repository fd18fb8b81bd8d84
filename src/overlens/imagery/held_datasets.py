"""Find or make a file that shows what an open rasterio data set does.

A handle serves one thread, so the workers cannot share the user's.
"""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import rasterio.shutil
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from overlens.errors import ImageryError
from overlens.imagery.complaints import GDAL_ERRORS
from overlens.imagery.geotiffs import copy_as_geotiff
from overlens.imagery.opening import gdal_settings, open_raster
from overlens.imagery.photos import UPRIGHT, read_orientation
from overlens.links import is_url, public_name, without_secrets

_SAMPLE_PX = 64
_MADE_UP_NAME = re.compile(r"[0-9a-f-]{36}|")  # a MemoryFile's, or none


def file_name(dataset: Any) -> str | None:
    """Return the name of the file behind a data set, as that of a GeoTIFF; None if it has no name of its own."""
    name = PurePosixPath(_innermost(dataset).name.partition("?")[0].replace("\\", "/"))
    if _MADE_UP_NAME.fullmatch(name.stem) or re.search(r'[:*"<>|]', name.name):
        return None
    return name.name if name.suffix.lower() in (".tif", ".tiff") else f"{name.stem}.tif"


def files_behind(dataset: Any) -> list[Path]:
    return [Path(file) for file in _innermost(dataset).files]


def as_file(dataset: Any, copy: Path) -> str:
    """Return the data set's own file or URL if that shows the same. Else write `copy`, and return that."""
    try:
        # A warp, an overview level or an unsaved edit exists only in the handle.
        if type(dataset) is DatasetReader and not dataset.options:
            name = public_name(dataset.name)
            if dataset.name.startswith("/vsimem/") and dataset.driver == "GTiff":
                rasterio.shutil.copyfiles(dataset.name, name := str(copy))  # byte for byte, with its compression
            if (is_url(name) or Path(name).is_file()) and _shows_the_same(name, dataset):
                return name if is_url(name) else str(Path(name).absolute())
        copy_as_geotiff(dataset, copy)
    except (*GDAL_ERRORS, OSError) as error:
        cause = without_secrets(f"{dataset.name} cannot be copied to {copy.parent}: {error}")
        raise ImageryError(f"{cause} Check that it can be read, and that the disk has room.") from None
    return str(copy)


def _innermost(dataset: Any) -> Any:
    return _innermost(dataset.src_dataset) if hasattr(dataset, "src_dataset") else dataset


def _shows_the_same(name: str, dataset: Any) -> bool:
    """The file may have been replaced since it was opened, or opened under other settings or in another folder."""
    if dataset.transform.is_identity and read_orientation(dataset) != UPRIGHT:
        return False  # as a file it would be turned
    with suppress(RasterioError, ImageryError), gdal_settings(), open_raster(name) as file:
        return _appearance(file) == _appearance(dataset)
    return False


def _appearance(dataset: Any) -> tuple[object, ...]:
    corners = [(dataset.height * part // 4, dataset.width * part // 4) for part in (1, 2, 3) if dataset.count]
    windows = (((top, top + _SAMPLE_PX), (left, left + _SAMPLE_PX)) for top, left in corners)
    pixels = [dataset.read(1, window=window).tobytes() for window in windows]
    place = dataset.shape, dataset.transform, dataset.crs, len(dataset.gcps[0])
    return place, dataset.dtypes, repr(dataset.nodatavals), dataset.colorinterp, dataset.descriptions, pixels
