"""Turn plain photos the way their EXIF orientation says. GDAL never does, and reports the tag only for JPEG."""

import struct
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import rasterio
from rasterio.enums import ColorInterp

from overlens.arrays import Pixels
from overlens.imagery.storage import has_mask

UPRIGHT = 1
SIDEWAYS = (5, 6, 7, 8)
_ORIENTATION_TAG = 274
_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}


def read_orientation(dataset: Any) -> int:
    """Return 1 to 8. A tag that is missing or damaged means upright, as it does to photo viewers."""
    found = UPRIGHT
    with suppress(OSError, ValueError, KeyError, struct.error):
        if dataset.driver == "JPEG":
            found = int(dataset.tags()["EXIF_Orientation"])
        elif dataset.driver in ("GTiff", "PNG", "WEBP"):
            with Path(dataset.name).open("rb") as file:
                if dataset.driver == "GTiff" or _seek_exif(file, png=dataset.driver == "PNG"):
                    found = _orientation_entry(file)
    return found if 1 <= found <= 8 else UPRIGHT


def turned(planes: Pixels, orientation: int) -> Pixels:
    """Return a view of stored pixels, (..., rows, cols), as they are meant to be seen.

    >>> turned(np.array([[1, 2, 3], [4, 5, 6]]), 6).tolist()
    [[4, 1], [5, 2], [6, 3]]
    """
    planes = planes.swapaxes(-1, -2) if orientation in SIDEWAYS else planes
    return np.flip(planes, ((), (-1,), (-1, -2), (-2,))[(orientation - 1) % 4])


def decode_whole(dataset: Any, orientation: int, closing: ExitStack) -> Any:
    """Return an upright copy in memory. A photo decodes only from its top, so windows would each start again."""
    planes = turned(dataset.read(), orientation)
    count, height, width = planes.shape
    copy = rasterio.open("", "w+", "MEM", width, height, count, dtype=planes.dtype, nodata=dataset.nodata)
    closing.callback(copy.close)
    for band, plane in enumerate(planes, 1):
        copy.write(np.ascontiguousarray(plane), band)
    copy.colorinterp = dataset.colorinterp
    if dataset.colorinterp[0] == ColorInterp.palette:
        copy.write_colormap(1, dataset.colormap(1))
    if has_mask(dataset):
        copy.write_mask(turned(dataset.read_masks(1), orientation))
    return copy


def _seek_exif(file: BinaryIO, *, png: bool) -> bool:
    """Move to the EXIF among the chunks of a PNG or a WebP file."""
    file.seek(8 if png else 12)
    while head := file.read(8):
        size, kind = struct.unpack(">I4s", head) if png else struct.unpack("<4sI", head)[::-1]
        if kind.lower() == b"exif":
            if file.read(6) != b"Exif\0\0":  # some programs keep the marker that JPEG has
                file.seek(-6, 1)
            return True
        file.seek(size + (4 if png else size % 2), 1)
    return False


def _orientation_entry(file: BinaryIO) -> int:
    """EXIF is laid out as a TIFF is, with the orientation in its first directory."""
    start = file.tell()
    order = _BYTE_ORDERS[file.read(4)]
    file.seek(start + struct.unpack(f"{order}I", file.read(4))[0])
    (count,) = struct.unpack(f"{order}H", file.read(2))
    return int(dict(struct.iter_unpack(f"{order}H6xH2x", file.read(12 * count)))[_ORIENTATION_TAG])
