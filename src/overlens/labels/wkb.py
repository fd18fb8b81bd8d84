"""Refuse shapes that are too large or too deeply nested, before GEOS is given them."""

import struct
from collections.abc import Iterable
from pathlib import Path

from overlens.errors import LabelError
from overlens.limits import MAX_DEPTH, MAX_VERTICES

SURELY_SMALL = 10_000  # bytes; such a shape can do no harm, and measuring a million would take seconds
_POINT, _RUNS, _POLYGON = 1, (2, 8), 3


def require_modest(path: Path, shapes: Iterable[bytes]) -> None:
    for wkb in shapes:
        vertices, depth = _measure(wkb)
        if vertices > MAX_VERTICES:
            raise LabelError(f"{path} has a shape of over {MAX_VERTICES:,} vertices. Simplify it, or split it.")
        if depth > MAX_DEPTH:
            raise LabelError(f"{path} has a shape that is nested over {MAX_DEPTH} levels deep. Give polygons.")


def _measure(wkb: bytes) -> tuple[int, int]:
    """Return the vertices and the depth, from the headers alone. It stops at a limit, or where the shape is cut off."""
    at = vertices = 0
    waiting = [1]  # how many parts are still to come, at each level
    try:
        while 0 < len(waiting) <= MAX_DEPTH:
            if not waiting[-1]:
                waiting.pop()
                continue
            waiting[-1] -= 1
            number = "<I" if wkb[at] else ">I"
            (code,) = struct.unpack_from(number, wkb, at + 1)
            extras, kind = divmod(code & 0xFFFF, 1000)
            # Heights and measures are told by thousands in ISO's form, and by the top bits in PostGIS's.
            point = 8 * (2 + ((extras if extras < 4 else 0) | code >> 31 | code >> 29 & 2).bit_count())
            at += 9 if code & 1 << 29 else 5
            if kind == _POINT:
                at, vertices = at + point, vertices + 1
                continue
            (count,) = struct.unpack_from(number, wkb, at)
            at += 0 if kind in _RUNS else 4
            if kind not in (*_RUNS, _POLYGON):
                waiting.append(count)
                continue
            for _ in range(count if kind == _POLYGON else 1):
                (length,) = struct.unpack_from(number, wkb, at)
                at, vertices = at + 4 + length * point, vertices + length
    except (struct.error, IndexError):
        return vertices, 0
    return vertices, len(waiting)
