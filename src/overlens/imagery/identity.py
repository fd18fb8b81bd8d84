"""Tell whether imagery is still what it was, without reading it all."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rasterio.errors import RasterioError

from overlens.errors import ImageryError
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.opening import open_raster, rasters_of
from overlens.imagery.remote import url_name, url_version
from overlens.imagery.source import gdal_settings
from overlens.links import is_url

_SAMPLES, _SAMPLE_BYTES = 4, 4096


def identity(mosaic: Mosaic) -> str:
    """Return a digest that changes whenever the mosaic's pixels, or the way they are placed and read, could have.

    Imagery whose changes cannot be told, such as a URL with no ETag and no date, never has the same one twice.
    """
    stated = mosaic.stated_gsd, mosaic.roles, mosaic.dsm, mosaic.look, mosaic.sun_azimuth
    digest = hashlib.sha256(repr(stated).encode())
    seen: set[str] = set()
    with gdal_settings():
        for source in (*mosaic.sources, *([mosaic.dsm.source] if mosaic.dsm else ())):
            digest.update(repr(source).encode())
            for file in (file for raster in rasters_of(source.path) for file in _files_behind(raster, seen)):
                digest.update((url_version(file) if is_url(file) else _file_version(file)) or uuid.uuid4().bytes)
    return digest.hexdigest()


def fingerprint(mosaic: Mosaic) -> str:
    """Return a digest of a mosaic's local files that their copies on another machine share."""
    seen: set[str] = set()
    sources = (*mosaic.sources, *([mosaic.dsm.source] if mosaic.dsm else ()))
    rasters = (raster for source in sources if not is_url(source.path) for raster in rasters_of(source.path))
    with gdal_settings():
        files = [file for raster in rasters for file in _files_behind(raster, seen) if not is_url(file)]
    return hashlib.sha256(b"".join(_file_version(file, dated=False) or b"absent" for file in files)).hexdigest()


def _files_behind(path: str, seen: set[str]) -> Iterator[str]:
    """Yield a raster's file, its sidecars, its members and theirs."""
    if (path := url_name(path)) in seen:
        return
    seen.add(path)
    yield path
    others = []
    if not is_url(path) or path.partition("?")[0].lower().endswith(".vrt"):
        with suppress(RasterioError, ImageryError), open_raster(path) as dataset:  # a world file does not open
            others = dataset.files
    for other in others:
        yield from _files_behind(other, seen)


def _file_version(path: str, *, dated: bool = True) -> bytes | None:
    with suppress(OSError), Path(path).open("rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        # Unlike the mtime, the ctime cannot be put back. On Windows it is the time of creation.
        times = status.st_mtime_ns, os.name != "nt" and status.st_ctime_ns
        version = repr((status.st_size, dated and times)).encode()
        for i in range(_SAMPLES):
            file.seek(max(0, status.st_size - _SAMPLE_BYTES) * i // (_SAMPLES - 1))
            version += file.read(_SAMPLE_BYTES)
        return version
    return None
