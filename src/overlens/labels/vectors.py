"""Read polygons from any vector file, and repair broken ones."""

import json
import warnings
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from overlens.arrays import Floats, Ids, Shapes
from overlens.errors import LabelError
from overlens.imagery.ground import parse_crs, reproject_extent
from overlens.labels.roofs import ROOF_COLUMNS
from overlens.labels.vector_files import VECTOR_SUFFIXES as VECTOR_SUFFIXES
from overlens.labels.vector_files import gdal_name
from overlens.labels.wkb import require_modest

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
    with reading(path):
        wkb, crs, columns = (
            _read_parquet(path) if "parquet" in path.suffix.lower() else _read_ogr(path, layer, choose_with)
        )
    require_modest(path, wkb)
    features = shapely.from_wkb(wkb, on_invalid="fix")
    parts, feature_of = shapely.get_parts(features, return_index=True)
    shapes, kept, faults = repair(parts)
    faults["dropped"] += len(features) - len(np.unique(feature_of))  # those with no geometry
    if len(wkb) and not len(shapes):
        raise LabelError(f"{path} has {len(wkb)} feature(s) but no polygons. Give areas, not points or lines.")
    crs = credible_crs(crs, shapely.total_bounds(shapes)) if len(shapes) else crs
    columns = {name.lower(): values[feature_of[kept]] for name, values in columns.items()}
    return Vectors(path, shapes, crs, columns.get("image"), faults, _offsets(path, columns, len(shapes)))


def _offsets(path: Path, columns: dict[str, Any], count: int) -> Floats:
    try:
        return np.column_stack([columns.get(name, np.full(count, np.nan)).astype(float) for name in ROOF_COLUMNS])
    except (TypeError, ValueError) as error:
        raise LabelError(f"{path} has a bad {' or '.join(ROOF_COLUMNS)}: {error}. Give numbers of metres.") from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Explain what goes wrong in reading a vector file."""
    if not path.exists():
        raise LabelError(f"{path} does not exist. Check the path.")
    try:
        yield
    except (DataSourceError, DataLayerError, ValueError, KeyError, BadZipFile, zlib.error, RuntimeError) as error:
        raise LabelError(f"{path} cannot be read as vectors: {_explained(path, error)}") from error


def _explained(path: Path, error: Exception) -> str:
    with suppress(OSError), path.open("rb") as file:
        if not (head := file.read(64)):
            return "it is empty. Export it again."
        if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or isinstance(error, UnicodeError) or "UTF8" in str(error):
            return "its text is not in UTF-8. Save it in UTF-8, which a spreadsheet calls `CSV UTF-8`."
        if head.lstrip().startswith(b"["):
            return "it is a bare JSON list. Give a GeoJSON FeatureCollection."
    if "!" in str(path):
        return "a `!` in a path is taken to lead into an archive. Rename the file or its folder."
    return f"{str(error).partition(';')[0].rstrip('.')}. Export it again."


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


def _read_ogr(path: Path, layer: str | None, choose_with: str) -> tuple[Any, str | None, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # GDAL's remarks on open rings and measures; `repair` sees to both
        layer = layer or only_polygon_layer(path, choose_with)
        meta, _, wkb, fields = pyogrio.raw.read(gdal_name(path), layer=layer, columns=_COLUMNS, force_2d=True)
    if wkb is None:
        raise LabelError(f"{path} has no geometry. Give a file of polygons.")
    return wkb, meta["crs"], dict(zip(meta["fields"], fields, strict=True))


def polygon_layers(path: Path, *, points: bool = False) -> list[str]:
    """List the layers that can hold polygons, or points too. GeoJSON has one, and listing it would parse it all."""
    wanted = ("Polygon", "Surface", "Unknown", *(["Point"] if points else []))
    layers = () if path.suffix.lower() in (".geojson", ".json") else pyogrio.list_layers(gdal_name(path))
    return [name for name, kind in layers if kind and any(word in kind for word in wanted)]


def only_polygon_layer(path: Path, choose_with: str, *, points: bool = False) -> str | None:
    if len(names := polygon_layers(path, points=points)) > 1:
        kind = "labels" if points else "polygons"
        raise LabelError(f"{path} has several layers of {kind}: {', '.join(names)}. Choose one with {choose_with}.")
    return names[0] if names else None


def read_geoparquet(path: Path) -> tuple[Any, str, str | None]:
    """Return the Arrow table, the name of its geometry column, and its CRS."""
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path)
    geo = json.loads((table.schema.metadata or {})[b"geo"])
    crs = geo["columns"][geo["primary_column"]].get("crs", "OGC:CRS84")
    return table, geo["primary_column"], json.dumps(crs) if isinstance(crs, dict) else crs


def _read_parquet(path: Path) -> tuple[Any, str | None, Any]:
    table, geometry, crs = read_geoparquet(path)
    return (
        table[geometry].to_numpy(),
        crs,
        {name: table[name].to_numpy() for name in _COLUMNS if name in table.column_names},
    )
