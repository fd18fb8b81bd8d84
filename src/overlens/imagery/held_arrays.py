"""Save an array as the GeoTIFF that holds the same pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from overlens.arrays import Mask, Pixels
from overlens.errors import ImageryError
from overlens.imagery.geotiffs import writing_geotiff

_MOST_BANDS = 16
_BLOCK_PX = 256
_STORED_AS = {"bool": "uint8", "float16": "float32", "float128": "float64"}  # GDAL lacks these types


def save_array(array: Any, path: Path, transform: Affine | None = None, crs: Any = None) -> None:
    """Write a plain or masked array of (bands, rows, cols), (rows, cols, bands) or (rows, cols)."""
    _save(_bands_first(np.asanyarray(array), path.stem), path, transform=transform, crs=crs)


def save_xarray(array: Any, path: Path) -> None:
    """Write a DataArray with the place, the nodata value and the band names that it carries."""
    if not hasattr(array, "rio"):
        raise ImageryError(f"{path.stem} is a DataArray, whose place only rioxarray can tell. Import rioxarray first.")
    try:
        array = array.transpose(..., array.rio.y_dim, array.rio.x_dim)
    except RuntimeError as error:
        raise ImageryError(f"{path.stem} has no x and y among its dimensions, {array.dims}. Rename them.") from error
    if np.count_nonzero(np.array(array.shape[:-2]) > 1) > 1:
        raise ImageryError(f"{path.stem} has the dimensions {array.dims}. Select until only bands, y and x are left.")
    planes = np.asarray(array).reshape(-1, *array.shape[-2:])
    labels = (np.ravel(each) for each in (*(array[dim] for dim in array.dims[:-2]), array.attrs.get("long_name", ())))
    names = next((each for each in labels if len(each) == len(planes) and each.dtype.kind in "OTU"), ())
    transform = array.rio.transform(recalc=array.rio.transform().is_rectilinear)  # a slice keeps the old pixel size
    if array.rio.crs is None and transform.is_identity:
        transform = None
    _save(planes, path, [*map(str, names)], transform=transform, crs=array.rio.crs, nodata=array.rio.nodata)


def _bands_first(array: Pixels, name: str) -> Pixels:
    """Tell the bands from the rows and the columns by how few they are.

    >>> [_bands_first(np.zeros(shape), "a").shape for shape in ((3, 50, 60), (50, 60, 3), (50, 60))]
    [(3, 50, 60), (3, 50, 60), (1, 50, 60)]
    """
    if array.ndim > 3:
        raise ImageryError(f"{name} has the shape {array.shape}. Give one image, or a list of them.")
    if array.ndim == 2:
        return array[None]
    first, last = array.shape[0] <= _MOST_BANDS, array.shape[2] <= _MOST_BANDS
    if first == last:
        raise ImageryError(
            f"{name} has the shape {array.shape}, which does not tell whether its bands come first or last. "
            f"Give at most {_MOST_BANDS} bands, of more than {_MOST_BANDS} pixels a side."
        )
    return array if first else array.transpose(2, 0, 1)


def _save(planes: Pixels, path: Path, names: Sequence[str] = (), **profile: Any) -> None:
    if planes.dtype.kind not in "biuf" or not planes.size:
        raise ImageryError(f"{path.stem} holds {planes.size} values of type {planes.dtype}. Give real numbers.")
    count, height, width = planes.shape
    dtype, has_alpha = _STORED_AS.get(planes.dtype.name, planes.dtype.name), _ends_in_alpha(planes)
    tags = [ColorInterp.gray, *[ColorInterp.undefined] * (count - 1)]
    if dtype == "uint8" and count in (3, 4):  # as GDAL tags a new file
        tags[:3] = ColorInterp.red, ColorInterp.green, ColorInterp.blue
    if has_alpha:
        tags[-1] = ColorInterp.alpha
    masked = np.ma.is_masked(planes)
    storage = {"tiled": True, "bigtiff": "if_safer", "photometric": "minisblack"}
    with writing_geotiff(path, width=width, height=height, count=count, dtype=dtype, **profile, **storage) as file:
        file.colorinterp = tags
        for band, name in enumerate(names, 1):
            file.set_band_description(band, name)
        for top in range(0, height, _BLOCK_PX):  # an array that is mapped from a file need not fit in memory
            part = planes[:, top : top + _BLOCK_PX]
            values, window = np.ma.getdata(part).astype(dtype), Window(0, top, width, part.shape[1])
            if masked and has_alpha:
                values[-1, _hidden(part[:-1])] = 0
            elif masked:
                file.write_mask(~_hidden(part), window=window)
            file.write(values, window=window)


def _ends_in_alpha(planes: Pixels) -> bool:
    """An alpha band is mostly opaque wherever it is not clear, which near infrared never is."""
    if len(planes) not in (2, 4):
        return False
    some = np.ma.getdata(planes[-1, :: 1 + planes.shape[1] // 500, :: 1 + planes.shape[2] // 500])
    return bool(2 * np.isin(some, (1, 255, 65535)).sum() > np.count_nonzero(some))


def _hidden(planes: Pixels) -> Mask:
    """rasterio masks each band by its nodata value, but one black or saturated band is still a picture."""
    mask = np.ma.getmaskarray(planes)
    return np.asarray(mask.all(axis=0) | (mask & ~np.isin(np.ma.getdata(planes), (0, 255))).any(axis=0))
