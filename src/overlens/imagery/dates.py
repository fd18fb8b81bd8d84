"""When an image was taken."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from overlens.imagery.opening import gdal_settings, open_dataset
from overlens.imagery.source import Source
from overlens.imagery.stac import find_item

_DATE = re.compile(
    r"(?<![0-9])((?:19|20)\d\d)([-_.:/]?)([01]\d)\2([0-3]\d)(?:[T_ ]?([0-2]\d):?([0-5]\d):?([0-5]\d))?(?![0-9])"
)
_MAXAR_NAME = re.compile(r"\d\d[A-Z]{3}\d{8}(?=-)")
_CAPTURE_TAGS = ("ACQUISITIONDATETIME", "ACQUISITION_TIME", "ACQUISITION_DATE", "EXIF_DateTimeOriginal", "NITF_IDATIM")


class Capture(NamedTuple):
    time: datetime
    told_by: str


def parse_time(text: str) -> datetime | None:
    """Return the first date in a text, with its time of day if it has one.

    >>> [str(parse_time(t)) for t in ("post_2017-09-24", "20170831_172754_101c", "17SEP24151234-S2AS", "tile_20171399")]
    ['2017-09-24 00:00:00', '2017-08-31 17:27:54', '2017-09-24 15:12:34', 'None']
    """
    for match in _DATE.finditer(text):
        with suppress(ValueError):
            year, month, day, hour, minute, second = (int(part or 0) for part in match.group(1, 3, 4, 5, 6, 7))
            return datetime(year, month, day, hour, minute, second)
    for name in _MAXAR_NAME.findall(text):
        with suppress(ValueError):
            return datetime.strptime(name, "%y%b%d%H%M%S")
    return None


def find_capture(source: Source) -> Capture | None:
    """Return the time from the most trustworthy place that has one."""
    found = (Capture(time, place) for place, text in _clues(source) if (time := parse_time(text)))
    # A catalogue number can read as a date, but hardly as one in the time of digital imagery.
    return next((each for each in found if 1970 < each.time.year <= datetime.now(UTC).year), None)


def _clues(source: Source) -> Iterator[tuple[str, str]]:
    if item := find_item(source.path):
        yield "its STAC item", str(item.properties.get("datetime") or item.properties.get("start_datetime"))
    with ExitStack() as closing, gdal_settings():
        dataset = open_dataset(source.path, closing)
        tags = dataset.tags() | dataset.tags(ns="IMAGERY")
    path = Path(source.path)
    yield from (("its metadata", tags[key]) for key in _CAPTURE_TAGS if key in tags)
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        yield "its STAC item", str(json.loads(path.with_suffix(".json").read_bytes())["properties"]["datetime"])
    yield "its name", source.name
    yield "its TIFF date tag", tags.get("TIFFTAG_DATETIME", "")  # often only the day it was saved
    yield from (("its folder's name", name) for name in path.parts[-2:-4:-1] if _DATE.fullmatch(name))
