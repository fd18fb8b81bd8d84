"""Try a read again when the network may be to blame, and say what failed when it is not."""

import time
from collections.abc import Callable
from html import escape
from typing import TypeVar

import rasterio

from overlens.errors import ImageryError
from overlens.imagery.complaints import GDAL_ERRORS, cause_of
from overlens.imagery.opening import is_vrt, rasters_of
from overlens.imagery.remote import forget, forget_all, pauses
from overlens.imagery.stac import forget_item, is_item
from overlens.links import is_url

Result = TypeVar("Result")

_fetched_for: dict[str, float] = {}


def patiently(read: Callable[[], Result], path: str, *, remote: bool, place: Callable[[], str] = str) -> Result:
    """Return what `read` does. `place` says where in the raster that was, should it fail."""
    waits = pauses() if remote else []
    while True:
        try:
            return read()
        except GDAL_ERRORS as error:
            if remote:
                start_afresh(path)
            if not waits:
                raise unreadable(path, error, remote=remote, place=place()) from None  # it can quote a signed URL
        time.sleep(waits.pop(0))


def unreadable(path: str, error: Exception, *, remote: bool, place: str = "") -> ImageryError:
    remedy = (
        "The connection keeps failing, or the file is damaged. Run the command again, or download the file."
        if remote
        else "The file is damaged or incomplete: get a new copy."
    )
    return ImageryError(f"{path} cannot be read{place}: {cause_of(error)}. {remedy}")


def start_afresh(path: str) -> None:
    """Drop what was fetched of a scene. Some of it may have been cut short, and an item's signatures expire."""
    for raster in rasters_of(path):
        if is_vrt(raster):
            forget_all()  # GDAL does not tell which of its members failed
        if is_url(raster):
            forget(raster)
    forget_item(path)


def forget_failed_members() -> None:
    """Crowd out of GDAL's pool of open members those that did not open.

    It would fail them again without a message, which rasterio takes for success, and so for black pixels.
    """
    size = min(int(rasterio.env.get_gdal_config("GDAL_MAX_DATASET_POOL_SIZE") or 100), 1000)
    vrt = '<VRTDataset rasterXSize="{}" rasterYSize="1"><VRTRasterBand>{}</VRTRasterBand></VRTDataset>'.format
    member = "<SimpleSource><SourceFilename>{}</SourceFilename></SimpleSource>".format
    with rasterio.open(vrt(1, "".join(member(escape(vrt(width + 1, ""))) for width in range(size)))) as crowd:
        crowd.read()


def require_fresh(path: str, opened: float) -> None:
    """Drop what was fetched for an earlier opening of a scene, in a notebook or on a worker. It may have changed."""
    if (is_url(path) or is_item(path)) and _fetched_for.setdefault(path, opened) < opened:
        _fetched_for[path] = opened
        start_afresh(path)
