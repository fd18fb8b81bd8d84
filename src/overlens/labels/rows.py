"""What the readers of vector formats give, and their writers take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from overlens.colours import Colour


class Request(NamedTuple):
    """Which part of a file to read. A format may give more."""

    layer: str | None = None
    option: str = "--layer"  # how a user chooses among several layers
    points: bool = False  # a layer of points will do
    buildings: bool = False  # the layer that is about buildings is meant
    columns: Sequence[str] | None = None  # None for all; those that the file lacks are passed over


class Rows(NamedTuple):
    columns: Any  # an Arrow table
    wkb: Any  # an Arrow array
    crs: str | None


@dataclass(frozen=True)
class Journal:
    """All the features of an output, ready to be converted."""

    batches: Any  # an Arrow stream, whose last column is WKB and named `geometry`
    count: int
    kinds: set[str]  # of geometry, as GeoJSON names them
    ends_in_shape: bool  # the last row has a geometry
    crs: str | None
    keep_order: bool
    fills: Mapping[str, Colour] | None  # the classes' own colours, if the polygons cover the ground
