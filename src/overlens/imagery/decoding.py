"""Turn a window of an open raster into pixels, and a mask of those that are valid."""

from typing import Any

import cv2
import numpy as np
import rasterio.windows
from rasterio.enums import Resampling

from overlens.arrays import Mask, Pixels
from overlens.imagery.grid import Window
from overlens.imagery.source import Source

_FILL_BELOW, _FILL_ABOVE = -9999, 1e30


def is_measurement(values: Pixels) -> Mask:
    """Sensors never record NaN or -9999. Those are fill."""
    return np.asarray((values > _FILL_BELOW) & (values < _FILL_ABOVE))


def stored_window(source: Source, window: Window) -> Any:
    """Return a window of an overview in the pixels of the full resolution."""
    (rows, cols), (across, down) = window.shape, source.step
    return rasterio.windows.Window(window.left * across, window.top * down, cols * across, rows * down)


def decode(dataset: Any, source: Source, window: Window) -> tuple[Pixels, Mask] | None:
    where = {"window": stored_window(source, window), "resampling": Resampling.average}
    shape, indexes = window.shape, source.bands.indexes

    if source.alpha_band:
        valid = dataset.read(source.alpha_band, out_shape=shape, **where) > 0
    elif source.has_mask:
        valid = dataset.read_masks(indexes[0], out_shape=shape, **where) > 0
    else:
        valid = np.ones(shape, dtype=bool)
    if not valid.any():
        return None

    planes = dataset.read(indexes, out_shape=(len(indexes), *shape), **where)
    fills = [dataset.nodatavals[band - 1] for band in indexes]
    if None not in fills:
        recorded = np.array([plane != fill for plane, fill in zip(planes, fills, strict=True)])
        # Any 8-bit value occurs in a picture, and so does a black band. One such as -9999 does not.
        valid &= recorded.any(axis=0) if planes.dtype == np.uint8 or fills[0] in (0, 255) else recorded.all(axis=0)
    if source.palette:
        colours = np.array(list(dataset.colormap(indexes[0]).values()), dtype=np.uint8)
        rgba = colours.take(planes[0], axis=0, mode="clip")
        planes, valid = np.moveaxis(rgba[..., :3], 2, 0), valid & (rgba[..., 3] > 0)
    if planes.dtype != np.uint8:
        # Zero in every band is fill too, and would skew the stretch.
        valid &= is_measurement(planes).all(axis=0) & planes.any(axis=0)
        planes = np.where(valid, planes, 0).astype(np.float32, copy=False)
    further = [
        np.where(valid, np.nan_to_num(dataset.read(band, out_shape=shape, **where)) if band else 0, 0)
        for band in source.bands.further
    ]
    return cv2.merge([*planes] * (3 // len(planes)) + [band.astype(planes.dtype) for band in further]), valid
