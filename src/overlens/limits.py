"""The most that a file may ask for. docs/limits.md lists these, with the limits that belong to one command."""

import re
import tomllib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

MAX_PIXELS = 10**12
MAX_SIDE_PX = 5_000_000
MAX_DECODED_BYTES = 10**9  # at once: a strip, a tile, or a photo that has to be turned
MAX_VERTICES = 10_000_000  # in one shape
MAX_DEPTH = 100
MAX_SETTINGS_CHARS = 1_000_000
MAX_MODEL_BYTES = 2 * 10**9
MAX_PARAMETERS = MAX_MODEL_BYTES // 4
MAX_WINDOW_PX = 4096

# tomllib takes quadratic time and memory over the parts of one key.
_DEEP_KEY = re.compile(
    rf"""(?:^|[\[{{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){{{MAX_DEPTH}}}""", re.MULTILINE
)
# GDAL knows a format by its content. These are instructions, which can name other files to open and to write.
_RECIPES = re.compile(
    rb"<(OGRVRTDataSource|MRF_META|GDAL_WMS|GDAL_WMTS|WCS_GDAL|GDALTileIndex)|gdal_streamed_alg", re.I
)
RECIPE_HEAD = 1024  # the bytes that GDAL goes by


def read_settings(path: Path) -> str:
    """Return the text of a small file that people write. Like the parsers, it raises OSError or ValueError."""
    with path.open("rb") as start:
        wide = start.read(2) in (BOM_UTF16_LE, BOM_UTF16_BE)  # as PowerShell saves text
    with path.open(encoding="utf-16" if wide else "utf-8-sig") as file:
        text = file.read(MAX_SETTINGS_CHARS + 1)
    if len(text) > MAX_SETTINGS_CHARS:
        raise ValueError(f"it has over {MAX_SETTINGS_CHARS:,} characters")
    return text


def parse_toml(text: str) -> dict[str, Any]:
    too_deep = ValueError(f"it is nested over {MAX_DEPTH} levels deep")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None


def wkt_excess(text: str) -> str | None:
    """Say which limit a shape in WKT is over. GEOS follows nesting until its stack overflows.

    >>> wkt_excess("POINT (0 0)"), wkt_excess("GEOMETRYCOLLECTION (" * 101)
    (None, 'is nested over 100 levels deep')
    """
    if len(text) <= MAX_DEPTH:
        return None
    if len(text) > MAX_VERTICES and text.count(",") >= MAX_VERTICES:
        return f"has over {MAX_VERTICES:,} vertices"
    steps = (1 if mark[0] == "(" else -1 for mark in re.finditer("[()]", text)) if text.count("(") > MAX_DEPTH else ()
    return f"is nested over {MAX_DEPTH} levels deep" if any(depth > MAX_DEPTH for depth in accumulate(steps)) else None


def holds_recipe(path: Path) -> bool:
    with suppress(OSError, ValueError), path.open("rb") as file:  # GDAL has its own words for what cannot be opened
        return is_recipe(file.read(RECIPE_HEAD))
    return False


def is_recipe(head: bytes) -> bool:
    return bool(_RECIPES.search(head.partition(b"\0")[0]))
