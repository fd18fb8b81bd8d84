"""A digital surface model: one band of elevations, in some unit."""

import re
from contextlib import ExitStack
from dataclasses import dataclass

import pyproj

from overlens.errors import ImageryError
from overlens.imagery.opening import open_dataset
from overlens.imagery.source import Source, open_source

_UNITS = {
    "(us|survey).*(ft|foot|feet)|(ft|foot|feet).?us": 1200 / 3937,
    "ft|foot|feet": 0.3048,
    "^(cm|centim)": 0.01,
    "^(mm|millim)": 0.001,
}


@dataclass(frozen=True)
class Dsm:
    """A stored value times `scale`, plus `offset`, is metres."""

    source: Source
    scale: float
    offset: float


def open_dsm(path: str) -> Dsm:
    source = open_source(path, [1])
    with ExitStack() as closing:
        dataset = open_dataset(path, closing)
        if source.dtype == "uint8" and dataset.count >= 3:
            raise ImageryError(f"{path} is a colour picture. Give --dsm a raster with one band of elevations.")
        metres = _unit_metres(dataset.units[0], source.crs)
        return Dsm(source, dataset.scales[0] * metres, dataset.offsets[0] * metres)


def _unit_metres(unit: str | None, crs: str | None) -> float:
    """Go by the band's unit, else by the CRS's vertical axis.

    >>> [round(_unit_metres(*given), 4) for given in (("ft", None), (None, "EPSG:2263+6360"), (None, "EPSG:2263"))]
    [0.3048, 0.3048, 1]
    """
    if unit:
        return next((metres for pattern, metres in _UNITS.items() if re.search(pattern, unit.lower())), 1)
    axes = pyproj.CRS(crs).axis_info if crs else []
    return next((axis.unit_conversion_factor for axis in axes if axis.direction == "up"), 1)
