"""Tell whether imagery is still what it was, without reading it all."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from overlens.errors import ImageryError
from overlens.imagery.complaints import GDAL_ERRORS
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.opening import gdal_settings, open_raster, rasters_of
from overlens.imagery.remote import url_version
from overlens.imagery.source import Source
from overlens.imagery.storage import other_files, unseen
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
        for source in _sources(mosaic):
            digest.update(repr(source).encode())
            for file in _files_behind(rasters_of(source.path), seen):
                digest.update((url_version(file) if is_url(file) else _file_version(file)) or uuid.uuid4().bytes)
    return digest.hexdigest()


def fingerprint(mosaic: Mosaic) -> str:
    """Return a digest of a mosaic's local files that their copies on another machine share."""
    rasters = (raster for source in _sources(mosaic) if not is_url(source.path) for raster in rasters_of(source.path))
    with gdal_settings():
        files = [file for file in _files_behind(rasters, set()) if not is_url(file)]
    return hashlib.sha256(b"".join(_file_version(file, dated=False) or b"absent" for file in files)).hexdigest()


def _sources(mosaic: Mosaic) -> tuple[Source, ...]:
    return (*mosaic.sources, mosaic.dsm.source) if mosaic.dsm else mosaic.sources


def _files_behind(rasters: Iterable[str], seen: set[str]) -> Iterator[str]:
    """Yield each raster's file, its sidecars, its members and theirs."""
    for path in unseen(rasters, seen):
        yield path
        others = []
        if not is_url(path) or path.partition("?")[0].lower().endswith(".vrt"):
            with suppress(*GDAL_ERRORS, ImageryError), open_raster(path) as dataset:  # a world file does not open
                others = other_files(dataset)
        yield from _files_behind(others, seen)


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
