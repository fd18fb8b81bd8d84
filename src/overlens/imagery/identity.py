"""Tell whether imagery is still what it was, without reading it all."""

import hashlib
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from overlens.files import real_name
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.opening import rasters_of
from overlens.imagery.remote import url_version
from overlens.imagery.source import Source
from overlens.links import is_url

_SAMPLES, _SAMPLE_BYTES = 4, 4096
_REQUESTS_AT_ONCE = 16


def identity(mosaic: Mosaic) -> str:
    """Return a digest that changes whenever the mosaic's pixels, or the way they are placed and read, could have.

    Imagery whose changes cannot be told, such as a URL with no ETag and no date, never has the same one twice.
    """
    heights = mosaic.dsm and (mosaic.dsm.scale, mosaic.dsm.offset)
    stated = mosaic.stated_gsd, mosaic.roles, heights, mosaic.look, mosaic.sun_azimuth
    digest = hashlib.sha256(repr(stated).encode())
    files: list[str] = []
    for source in mosaic.sources_and_dsm:
        digest.update(repr(_by_real_names(source)).encode())
        files += _files_behind(source)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        remote = pool.map(url_version, filter(is_url, files))
        for version in chain((_file_version(file) for file in files if not is_url(file)), remote):
            digest.update(version or uuid.uuid4().bytes)
    return digest.hexdigest()


def fingerprint(mosaic: Mosaic) -> str:
    """Return a digest of a mosaic's local files that their copies on another machine share."""
    local = (source for source in mosaic.sources_and_dsm if not is_url(source.path))
    files = (file for source in local for file in _files_behind(source) if not is_url(file))
    return hashlib.sha256(b"".join(_file_version(file, dated=False) or b"absent" for file in files)).hexdigest()


def _by_real_names(source: Source) -> Source:
    """A file is the same from any working folder."""
    path, *others = (real_name(file) for file in (source.path, *source.storage.other_files))
    return replace(source, path=path, storage=source.storage._replace(other_files=tuple(others)))


def _files_behind(source: Source) -> list[str]:
    return list(dict.fromkeys((*rasters_of(source.path), *source.storage.other_files)))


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
