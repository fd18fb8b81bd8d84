"""Decide which of a file's bands are red, green and blue, and name the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from overlens.arrays import Floats
from overlens.errors import ImageryError

COLOURS = ("red", "green", "blue")
HEIGHT = "height"  # the role of the band that a DSM gives
WORLDVIEW_RGB = (5, 3, 2)
_SENTINEL_RGB = (4, 3, 2)
_PLANET_ANALYTIC = re.compile(r"_(Analytic(MS)?|BGRN)(?![a-z])", re.IGNORECASE)
_SAMPLE_PX, _SAMPLE_PLACES = 128, (0.25, 0.5, 0.75)
_CLEARLY = 1.1
_LEAST_LAND = 0.1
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


RED_FIRST = Bands((1, 2, 3), "in file order", guessed=True)
BLUE_FIRST = Bands((3, 2, 1), "as its pixels suggest", guessed=True)


def choose_bands(dataset: Any, asked: Sequence[int] | None, path: str, told: tuple[int, ...] | None = None) -> Bands:
    """Take the user's choice, else what a STAC item has `told`, else band names, else colour tags, else a guess."""
    if asked is not None:
        if len(asked) not in (1, 3) or not all(1 <= band <= dataset.count for band in asked):
            raise ImageryError(
                f"{path} has {dataset.count} band(s), but --bands asks for {list(asked)}. "
                "Give one band for grey, or three for red, green and blue, counting from 1."
            )
        return Bands(tuple(asked), "as asked")
    if told and max(told) <= dataset.count:
        return Bands(told, "by its STAC item")

    # Names outrank tags, as GDAL tags the first three 8-bit bands as RGB whatever they hold.
    names = [re.sub(r"band|[^a-z]", "", (name or "").lower()) for name in dataset.descriptions]
    tags = [tag.name for tag in dataset.colorinterp]
    count = sum(tag != ColorInterp.alpha for tag in dataset.colorinterp)
    for wanted in (COLOURS, ("r", "g", "b")):
        if set(wanted) <= set(names):
            return Bands(tuple(names.index(colour) + 1 for colour in wanted), "by band name")
    # These files start with blue, even when their tags say red.
    if count == 4 and _PLANET_ANALYTIC.search(Path(path).name):
        return Bands(BLUE_FIRST.indexes, "in Planet's order", guessed=True)
    if set(COLOURS) <= set(tags):
        return Bands(tuple(tags.index(colour) + 1 for colour in COLOURS), "by colour tag")

    if count == 1:
        return Bands((1,), "palette" if tags[0] == "palette" else "grey")
    if count == 2:
        return Bands((1,), "as grey", guessed=True)
    if count == 3:
        return Bands((1, 2, 3), "in file order")
    if count == 4:
        return BLUE_FIRST if _starts_with_blue(dataset) else RED_FIRST
    if count == 8:
        return Bands(WORLDVIEW_RGB, "in WorldView order", guessed=True)
    if count == 13:
        return Bands(_SENTINEL_RGB, "in Sentinel-2 order", guessed=True)
    raise ImageryError(
        f"{path} has {count} bands, and none is named red, green or blue. "
        "Choose them with --bands, as in --bands 3,2,1, or give one band for grey."
    )


def _starts_with_blue(dataset: Any) -> bool:
    """Whether the scene as a whole suggests it, and its land too: over sea and snow, it is blue that varies most."""
    rows, cols = (min(side, _SAMPLE_PX) for side in dataset.shape)
    tops = [int(share * (dataset.height - rows)) for share in _SAMPLE_PLACES]
    lefts = [int(share * (dataset.width - cols)) for share in _SAMPLE_PLACES]
    windows = [((top, top + rows), (left, left + cols)) for top in tops for left in lefts]
    sample = np.hstack([dataset.read((1, 2, 3, 4), window=window).reshape(4, -1) for window in windows]).real
    recorded = (sample > 0).all(axis=0) & (sample[0] != sample[2])  # fill is alike in every band
    first, green, third, infrared = sample[:, recorded].astype(float)
    if not recorded.any() or np.mean(infrared == infrared.max()) > 0.5:  # an alpha band without its tag
        return False
    land, ends = infrared >= green, np.array([first, third])
    return bool(land.mean() > _LEAST_LAND) and _third_is_red(ends) and _third_is_red(ends[:, land])


def _third_is_red(sample: Floats) -> bool:
    """Over land, red rises further above its darkest value than blue does. Haze only lifts that darkest value."""
    first, third = sample.mean(axis=1) - np.percentile(sample, 1, axis=1)
    return bool(third > first * _CLEARLY)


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
