"""Decide which of a file's bands are red, green and blue, and name the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rasterio.enums import ColorInterp

from overlens.errors import ImageryError

COLOURS = ("red", "green", "blue")
HEIGHT = "height"  # the role of the band that a DSM gives
WORLDVIEW_RGB = (5, 3, 2)
_SENTINEL_RGB = (4, 3, 2)
_USUAL_ROLES = {
    4: ("", "", "", "nir"),
    8: ("coastal", "blue", "green", "yellow", "red", "rededge", "nir", "nir2"),
}
_SYNONYMS = {"n": "nir", "nir1": "nir", "nearir": "nir", "nearir1": "nir", "nearinfrared": "nir", "nearir2": "nir2"}


@dataclass(frozen=True)
class Bands:
    """Band numbers, counted from 1."""

    indexes: tuple[int, ...]  # red, green and blue, or one grey or palette band
    reason: str
    guessed: bool = False
    further: tuple[int, ...] = ()  # read after the colours; 0 stands for a band that the file lacks


def choose_bands(dataset: Any, asked: Sequence[int] | None) -> Bands:
    """Take the user's choice, else band names, else colour tags, else the usual order for the count."""
    if asked is not None:
        if len(asked) not in (1, 3) or not all(1 <= band <= dataset.count for band in asked):
            raise ImageryError(
                f"{dataset.name} has {dataset.count} band(s), but --bands asks for {list(asked)}. "
                "Give one band for grey, or three for red, green and blue, counting from 1."
            )
        return Bands(tuple(asked), "as asked")

    # Names outrank tags, as GDAL tags the first three 8-bit bands as RGB whatever they hold.
    names = [re.sub(r"band|[^a-z]", "", (name or "").lower()) for name in dataset.descriptions]
    tags = [tag.name for tag in dataset.colorinterp]
    for roles, wanted, reason in (
        (names, COLOURS, "by band name"),
        (names, ("r", "g", "b"), "by band name"),
        (tags, COLOURS, "by colour tag"),
    ):
        if all(colour in roles for colour in wanted):
            return Bands(tuple(roles.index(colour) + 1 for colour in wanted), reason)

    count = sum(tag != ColorInterp.alpha for tag in dataset.colorinterp)
    if count == 1:
        return Bands((1,), "palette" if tags[0] == "palette" else "grey")
    if count == 2:
        return Bands((1,), "as grey", guessed=True)
    if count in (3, 4):
        return Bands((1, 2, 3), "in file order", guessed=count == 4)
    if count == 8:
        return Bands(WORLDVIEW_RGB, "in WorldView order", guessed=True)
    if count == 13:
        return Bands(_SENTINEL_RGB, "in Sentinel-2 order", guessed=True)
    raise ImageryError(
        f"{dataset.name} has {count} bands, and none is named red, green or blue. "
        "Choose them with --bands, as in --bands 3,2,1, or give one band for grey."
    )


def name_other_bands(dataset: Any, colours: Bands) -> tuple[tuple[str, int], ...]:
    """Return the role and number of each band that is not a colour: by its name, else by the usual order."""
    numbers = [number for number, tag in enumerate(dataset.colorinterp, 1) if tag != ColorInterp.alpha]
    usual = dict(zip(numbers, _USUAL_ROLES.get(len(numbers), ()), strict=False))
    roles: dict[str, int] = {}
    for number in (number for number in numbers if number not in colours.indexes):
        name = re.sub(r"band|[\W_]", "", (dataset.descriptions[number - 1] or "").lower())
        # A file's own heights would be stretched, so they must not pass for a DSM's.
        name = "" if name.isdigit() or name == HEIGHT or name in roles else _SYNONYMS.get(name, name)
        roles[name or usual.get(number) or f"band{number}"] = number
    return tuple((role, number) for role, number in roles.items() if role not in COLOURS)
