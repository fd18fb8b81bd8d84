"""Read polygons from any vector file, and repair broken ones."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.errors import LabelError
from overlens.imagery.ground import parse_crs, reproject_extent
from overlens.labels.reading import read_rows
from overlens.labels.roofs import ROOF_COLUMNS
from overlens.labels.rows import Request

_COLUMNS = ["image", *(case(name) for name in ROOF_COLUMNS for case in (str, str.upper, str.title, str.capitalize))]


@dataclass(frozen=True)
class Vectors:
    """The valid polygons of one file."""

    path: Path
    shapes: Shapes
    crs: str | None  # None when the file has none, or claims degrees for numbers that cannot be
    images: Any  # each shape's `image` column, or None
    faults: Counter[str]
    offsets: Floats  # each shape's `ROOF_COLUMNS`, or NaN

    @cached_property
    def _index(self) -> Any:
        return shapely.STRtree(self.shapes)

    def near(self, outline: Any, crs: str | None) -> Ids:
        """Return the positions of the shapes whose bounds reach an outline given in `crs`."""
        return np.unique(self._index.query(shapely.get_parts(reproject_extent(outline, crs, self.crs)))[1])


def read_vectors(path: Path, layer: str | None = None, choose_with: str = "--layer") -> Vectors:
    """Read a file's polygons. A file with several layers of polygons needs `layer`."""
    table, wkb, crs = read_rows(path, Request(layer, choose_with, columns=_COLUMNS))
    features = from_wkb(wkb)
    parts, feature_of = shapely.get_parts(features, return_index=True)
    shapes, kept, faults = repair(parts)
    faults["dropped"] += len(features) - len(np.unique(feature_of))  # those with no geometry
    if len(wkb) and not len(shapes):
        raise LabelError(f"{path} has {len(wkb)} feature(s) but no polygons. Give areas, not points or lines.")
    crs = credible_crs(crs, shapely.total_bounds(shapes)) if len(shapes) else crs
    columns = {
        name.lower(): table[name].to_numpy()[feature_of[kept]] for name in table.column_names if name in _COLUMNS
    }
    return Vectors(path, shapes, crs, columns.get("image"), faults, _offsets(path, columns, len(shapes)))


def _offsets(path: Path, columns: dict[str, Any], count: int) -> Floats:
    try:
        return np.column_stack([columns.get(name, np.full(count, np.nan)).astype(float) for name in ROOF_COLUMNS])
    except (TypeError, ValueError) as error:
        raise LabelError(f"{path} has a bad {' or '.join(ROOF_COLUMNS)}: {error}. Give numbers of metres.") from error


def from_wkb(wkb: Any) -> Shapes:
    """Parse an Arrow array, closing any rings that are open."""
    return np.asarray(shapely.from_wkb(wkb.to_numpy(zero_copy_only=False), on_invalid="fix"))


def credible_crs(crs: str | None, bounds: Iterable[float]) -> str | None:
    """GeoJSON with no crs member is read as WGS84, whatever its numbers are. Return None if they cannot be."""
    west, south, east, north = bounds
    on_earth = max(-west, east) <= 360 and max(-south, north) <= 90
    return crs if crs and (on_earth or not parse_crs(crs).is_geographic) else None


def repair(shapes: Shapes) -> tuple[Shapes, Ids, Counter[str]]:
    """Return valid, flat polygons, their positions in the input, and counts of `repaired` and `dropped`.

    >>> bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    >>> fixed, kept, faults = repair(np.array([bow_tie, shapely.Point(0, 0), None]))
    >>> fixed[0].area, kept.tolist(), dict(faults)
    (2.0, [0], {'repaired': 1, 'dropped': 2})
    """
    shapes = shapely.force_2d(shapes)
    broken = ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
    with np.errstate(invalid="ignore"):
        shapes[broken & ~np.isfinite(shapely.area(shapes))] = None
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    shapes[mixed] = shapely.buffer(shapes[mixed], 0)  # keeps the polygons alone
    usable = shapely.area(shapes) > 0
    faults = Counter(repaired=int((broken & usable).sum()), dropped=int((~usable).sum()))
    return shapes[usable], np.flatnonzero(usable), faults
