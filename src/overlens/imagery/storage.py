"""How a raster is stored, and whether that is whole and within the limits. Only headers are read."""

import math
import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from rasterio.enums import Interleaving, MaskFlags

from overlens.errors import ImageryError
from overlens.imagery.complaints import GDAL_ERRORS, cause_of
from overlens.imagery.opening import is_remote, is_vrt, open_raster
from overlens.limits import MAX_DECODED_BYTES, MAX_DEPTH, MAX_PIXELS, MAX_SIDE_PX
from overlens.links import is_url, public_name

_SMALL_FILE_PX = 1024


class Storage(NamedTuple):
    strip: tuple[int, int] | None = None  # the rows and columns of one, unless there are tiles
    remote: bool = False  # in whole or in part
    virtual: bool = False  # a VRT
    other_files: tuple[str, ...] = ()  # its sidecars, its members and theirs


def check_storage(dataset: Any, path: str) -> Storage:
    """Refuse a raster, or a VRT's member on this machine, that is damaged or too large to decode."""
    if dataset.width * dataset.height > MAX_PIXELS or max(dataset.shape) > MAX_SIDE_PX:
        raise ImageryError(
            f"{path} is {dataset.width:,} x {dataset.height:,} pixels, and the limit is {MAX_PIXELS // 10**6:,} "
            f"megapixels and {MAX_SIDE_PX:,} on a side. Split it, or give the files that it is made of."
        )
    own = _check_file(dataset, path)
    if not own.virtual:
        return own._replace(remote=is_remote(path))
    with rasterio.Env(GTIFF_GEOREF_SOURCES="PAM"):  # a member's CRS is slow to look up, and not used
        parts = [own, *_check_members(dataset, own.other_files, path, set())]
    strips = [part.strip for part in parts if part.strip and part.strip[1] > _SMALL_FILE_PX]
    files = tuple(dict.fromkeys(file for part in parts for file in part.other_files))
    widest = max(strips, key=lambda strip: strip[1], default=None)
    return Storage(widest, remote=is_remote(path) or any(map(is_url, files)), virtual=True, other_files=files)


def strip_shape(dataset: Any) -> tuple[int, int] | None:
    rows, cols = dataset.block_shapes[0]
    return (rows, dataset.width) if cols >= dataset.width else None


def decoded_bytes(dataset: Any, shape: tuple[int, int], *, one_band: bool = False) -> int:
    sizes = [np.dtype(dtype.replace("complex_", "")).itemsize for dtype in dataset.dtypes]
    return math.prod(shape) * (max if one_band else sum)(sizes)


def has_mask(dataset: Any, band: int = 1) -> bool:
    """Whether a band has a mask that is neither an alpha band nor its own nodata value. One of its own has no flags."""
    flags = dataset.mask_flag_enums[band - 1]
    return not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)


def _other_files(dataset: Any) -> tuple[str, ...]:
    """Return the public names of a raster's sidecars and members."""
    files = list(dataset.files)
    # That parses vendors' metadata. If it is faulty, rasterio raises GDAL's complaint at the next call such as this.
    with suppress(*GDAL_ERRORS):
        _ = dataset.colorinterp
    if dataset.driver == "VRT" and dataset.count and has_mask(dataset):  # GDAL does not list those of a mask
        from xml.etree import ElementTree

        folder = posixpath.dirname(dataset.name.replace("\\", "/"))
        for name in ElementTree.fromstring(_xml(dataset)).iterfind(".//MaskBand//SourceFilename"):
            if name.text:
                files.append(posixpath.join(folder, name.text) if name.get("relativeToVRT") == "1" else name.text)
    return tuple(public_name(file) for file in dict.fromkeys(files) if file != dataset.name)


def _check_file(dataset: Any, path: str) -> Storage:
    size = decoded_bytes(dataset, dataset.block_shapes[0], one_band=dataset.interleaving == Interleaving.band)
    if size > MAX_DECODED_BYTES:
        raise ImageryError(
            f"{path} is stored in strips or tiles of {size / 1e9:,.1f} GB, and the limit is "
            f"{MAX_DECODED_BYTES / 1e9:g} GB. Tile it, as with `gdal_translate -of COG`."
        )
    # GDAL passes over a mask that it cannot open, and reads the missing end of an ENVI file as zeros.
    if not is_url(path) and Path(f"{path}.msk").is_file() and not has_mask(dataset):
        raise ImageryError(f"{path}.msk cannot be read as the mask of its image. Get a new copy, or remove it.")
    raw = dataset.driver == "ENVI" and dataset.tags(ns="ENVI").get("file_compression", "0") == "0"
    if raw and Path(path).is_file() and Path(path).stat().st_size < decoded_bytes(dataset, dataset.shape):
        raise ImageryError(f"{path} is shorter than its header says. The file is incomplete: get a new copy.")
    return Storage(strip_shape(dataset), virtual=dataset.driver == "VRT", other_files=_other_files(dataset))


def _check_members(vrt: Any, members: Iterable[str], path: str, seen: set[str], depth: int = 0) -> Iterator[Storage]:
    """GDAL complains of a member that does not open only once in a process, and from then on reads it as black."""
    if depth > MAX_DEPTH:
        raise ImageryError(f"{path} lies over {MAX_DEPTH} VRTs deep. Build one VRT of the files themselves.")
    for member in members:
        # A VRT can list thousands of URLs, of which an area needs few. It can also list itself, under any name.
        key = member if is_url(member) else os.path.realpath(member)
        if key in seen or (is_url(member) and not is_vrt(member)):
            continue
        seen.add(key)
        try:
            with open_raster(member) as file:
                yield (storage := _check_file(file, member))
                if storage.virtual:
                    yield from _check_members(file, storage.other_files, member, seen, depth + 1)
        except GDAL_ERRORS as error:
            exists = Path(member).exists()
            if exists and (member.endswith(".aux.xml") or "VRTRawRasterBand" in _xml(vrt)):
                continue  # no raster by itself
            fault = f"cannot be opened: {cause_of(error)}" if exists else "does not exist"
            raise ImageryError(
                f"{path} is made of {member}, which {fault}. Restore it, or build the VRT again."
            ) from None


def _xml(vrt: Any) -> str:
    return str(vrt.tags(ns="xml:VRT")["xml:VRT"])
