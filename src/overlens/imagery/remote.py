"""Open rasters over HTTP and S3, which GDAL reads by range requests.

GDAL repeats a request that a busy server refuses. It takes a dropped connection for the end of the file, though,
and remembers that, so those are tried again here.
"""

import ctypes
import os
import re
import threading
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import rasterio

from overlens.errors import ImageryError
from overlens.imagery.complaints import GDAL_ERRORS
from overlens.links import lacks_secrets, requestable, whole_url, without_secrets

_PATIENCE = {
    "GDAL_HTTP_MAX_RETRY": "5",
    "GDAL_HTTP_RETRY_DELAY": "1",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",  # bytes a second, for
    "GDAL_HTTP_LOW_SPEED_TIME": "60",  # this many seconds, is a dead connection
}
_FIRST_RETRIES = 2  # an address that has never answered is more likely mistyped than down
# Answers that asking again will not change, and what to do about each.
_REMEDIES = {
    r"AWS_NO_SIGN_REQUEST|No valid AWS credentials": "Set AWS credentials, or AWS_NO_SIGN_REQUEST=YES for open data.",
    r"(code|Error):? 40[0139]|Denied|Forbidden|expired|signature|Access Key": (
        "Check the credentials. A signed URL may have expired, and needs quotes in a shell."
    ),
    r"(code|Error):? 4(04|10)|does not exist|No such file": "Check the address.",
    r"SSL certificate|CERTIFICATE_VERIFY": "If a proxy signs the traffic, name its certificate in SSL_CERT_FILE.",
    r"Range downloading not supported": "Download the file, and give its path.",
    r"code: (429|5\d\d)": "The server is failing. Run the command again later.",
}

_headers: dict[tuple[str, str], str] = {}
_locks: dict[str, threading.Lock] = {}


def patience() -> dict[str, str]:
    """Return GDAL's options for retries and time limits. The user's own outrank them."""
    return {key: os.environ.get(key, value) for key, value in _PATIENCE.items()}


def network_settings(**options: str) -> Any:
    # Each of the dozens of sidecars that GDAL looks for would be a request.
    return rasterio.Env(**patience() | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} | options)


def pauses(*, answered_before: bool = True) -> list[float]:
    """Return the seconds to wait before each further try."""
    options = patience()
    try:
        count, first = int(options["GDAL_HTTP_MAX_RETRY"]), float(options["GDAL_HTTP_RETRY_DELAY"])
    except ValueError as error:
        raise ImageryError(f"GDAL_HTTP_MAX_RETRY and GDAL_HTTP_RETRY_DELAY must be numbers: {error}.") from None
    return [first * 2 ** min(i, 6) for i in range(count if answered_before else min(count, _FIRST_RETRIES))]


def request_url(name: str) -> str:
    """Return the URL to ask for, secrets and all. It must reach no message and no file."""
    if lacks_secrets(url := whole_url(name)):
        raise ImageryError(
            f"{name} needs its signature or password, which is never stored. Give the whole URL again, "
            "with --scene if it is a result's imagery."
        )
    return requestable(url) if url.lower().startswith("http") else url


def gdal_path(name: str) -> str:
    """Given a plain URL, rasterio would have boto3 search for credentials that GDAL finds by itself."""
    scheme, _, rest = (url := request_url(name)).partition("://")
    if scheme.lower() == "s3":
        return f"/vsis3/{rest}"
    return f"/vsicurl/{scheme.lower()}://{rest}" if scheme.lower() in ("http", "https") else url


def url_version(name: str) -> bytes | None:
    """Return the ETag, the date and the size that a URL has now; None if its server tells neither of the first two."""
    if (gdal := _gdal_library()) is None:
        return None
    with _turn(name), network_settings():
        headers = gdal.VSIGetFileMetadata(gdal_path(name).encode(), b"HEADERS", None)
    keys = (b"ETag", b"Last-Modified", b"Content-Range", b"Content-Length")
    tag, date, span, length = (gdal.CSLFetchNameValue(headers, key) or b"" for key in keys)
    gdal.CSLDestroy(headers)
    return b"\n".join((tag, date, span.rpartition(b"/")[2] or length)) if tag or date else None


def open_url(name: str, **options: Any) -> Any:
    """Open a raster once two reads agree on its header. One cut short can open with no CRS or no mask."""
    key, previous = (name, repr(options)), None
    waits = pauses(answered_before=key in _headers)
    while True:
        cause = "Its header changes from one read to the next."
        with _turn(name), network_settings(), ExitStack() as closing:
            try:
                dataset = rasterio.open(gdal_path(name), **options)
                closing.callback(dataset.close)
                if (header := _header(dataset)) in (_headers.get(key), previous):
                    _headers[key] = header
                    closing.pop_all()
                    return dataset
                cause, previous = cause if previous else "", header
            except GDAL_ERRORS as error:
                cause = str(error)
        forget(name)
        if cause:
            if remedy_for(cause) or not waits:
                raise unreachable(name, cause)
            time.sleep(waits.pop(0))


def forget(name: str) -> None:
    """Empty GDAL's cache of a URL, which it does on closing a file that it was told not to cache."""
    settings = network_settings(CPL_VSIL_CURL_NON_CACHED="/vsi", GDAL_HTTP_MAX_RETRY="0")
    with _turn(name), settings, suppress(*GDAL_ERRORS):
        rasterio.open(gdal_path(name), driver="PNG").close()  # the driver that asks least of a TIFF


def forget_all() -> None:
    if gdal := _gdal_library():
        gdal.VSICurlClearCache()


def remedy_for(cause: str) -> str | None:
    """Return what the user can do about a lasting failure; None if it may pass."""
    cause = without_secrets(cause)
    return next((remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, cause)), None)


def unreachable(name: str, cause: str) -> ImageryError:
    remedy = remedy_for(cause) or "Check the connection, and that the address is that of a raster or a STAC item."
    return ImageryError(f"{name} cannot be opened: {without_secrets(cause).rstrip('. ')}. {remedy}")


def _turn(name: str) -> threading.Lock:
    """rasterio parses a header under the interpreter lock. If the cache went meanwhile, all threads would wait."""
    return _locks.setdefault(name, threading.Lock())


def _header(dataset: Any) -> str:
    bands = dataset.colorinterp, dataset.descriptions, dataset.mask_flag_enums, dataset.count and dataset.overviews(1)
    return repr((dataset.shape, dataset.meta if dataset.count else None, dataset.tags(), len(dataset.gcps[0]), bands))


@cache
def _gdal_library() -> Any:
    """rasterio has no way to a response's headers, or to the cache. Only GDAL signs a request as its settings say."""
    on_windows = next(Path(rasterio.__file__).parents[1].glob("rasterio.libs/gdal*.dll"), "gdal.dll")
    with suppress(OSError, AttributeError):
        gdal = ctypes.CDLL(str(on_windows if os.name == "nt" else rasterio._base.__file__))
        text, texts = ctypes.c_char_p, ctypes.c_void_p
        gdal.VSIGetFileMetadata.argtypes, gdal.VSIGetFileMetadata.restype = (text, text, texts), texts
        gdal.CSLFetchNameValue.argtypes, gdal.CSLFetchNameValue.restype = (texts, text), text
        gdal.CSLDestroy.argtypes, gdal.CSLDestroy.restype = (texts,), None
        return gdal
    return None
