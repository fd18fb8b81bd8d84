"""Georeference web map tiles from names such as OAM-309606-261636-19.png."""

import math
import re

from affine import Affine

WEB_MERCATOR = "EPSG:3857"
EQUATOR_M = 2 * math.pi * 6378137
_X_Y_Z = re.compile(r"(?:^|[-_])(\d+)-(\d+)-(\d{1,2})$")


def tile_transform(stem: str, width: int, height: int) -> Affine | None:
    """Return the Web Mercator transform of a tile named x-y-z, or None if this is no tile.

    >>> round(tile_transform("OAM-309606-261636-19", 256, 256).a, 4)
    0.2986
    >>> tile_transform("flight-2024-05-19", 256, 256) is None
    True
    """
    match = _X_Y_Z.search(stem)
    if not match or width != height or width not in (256, 512, 1024):
        return None
    x, y, zoom = map(int, match.groups())
    tiles = 2**zoom
    # Dates and counters read as tiles at the pole or at continental scale, where real ones are not.
    if not (12 <= zoom <= 25 and x < tiles and 0.05 < y / tiles < 0.95):
        return None
    side = EQUATOR_M / tiles
    return Affine(side / width, 0, x * side - EQUATOR_M / 2, 0, -side / width, EQUATOR_M / 2 - y * side)
