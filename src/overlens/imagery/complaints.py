"""Listen to what GDAL logs. It reports some damage only there, and it quotes URLs whole."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError, RasterioIOError

from overlens.links import without_secrets

GDAL_ERRORS = (RasterioError, CPLE_BaseError)  # rasterio lets some of the second kind through

# After these GDAL carries on: with grey for the lost pixels, or without the mask in a lost directory.
# Stray bytes between a JPEG's markers, which many cameras write, are no damage.
_DAMAGE = re.compile(
    r"Corrupt JPEG data: (premature end of data segment|bad \w+ code|found marker)|Premature end of JPEG file|"
    r"PackBitsDecode:Discarding \d+ bytes|Failed to read directory at offset \d+"
)
_RASTERIO = logging.getLogger("rasterio")
_FROM_GDAL = [logging.getLogger("rasterio._err"), logging.getLogger("rasterio._env")]
_thread = threading.local()


@contextmanager
def heeding_damage() -> Iterator[None]:
    """Raise the damage that GDAL only logs, on this thread."""
    for logger in _FROM_GDAL:
        if logger.getEffectiveLevel() > logging.INFO:
            logger.setLevel(logging.INFO)
    _thread.damage = None
    yield
    if _thread.damage:
        raise RasterioIOError(_thread.damage)


def cause_of(error: BaseException) -> str:
    """Return GDAL's own words, which rasterio puts in the cause of its error."""
    return without_secrets(str(error.__cause__ or error)).rstrip(". ")


def _overhear(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), None
    if damage := _DAMAGE.search(record.msg):
        _thread.damage = damage[0]
    # What we lowered the level to hear goes no further.
    return logging.getLogger(record.name) not in _FROM_GDAL or _RASTERIO.isEnabledFor(record.levelno)


for _name in [name for name in logging.root.manager.loggerDict if name.partition(".")[0] == "rasterio"]:
    logging.getLogger(_name).addFilter(_overhear)
