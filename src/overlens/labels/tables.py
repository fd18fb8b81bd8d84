"""Read polygons with all their columns, one row for each feature."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyogrio
import shapely

from overlens.arrays import Floats, Ids
from overlens.errors import LabelError, did_you_mean
from overlens.imagery.ground import parse_crs
from overlens.imagery.mosaic import Mosaic
from overlens.labels.output import as_typed
from overlens.labels.store import ShapeStore
from overlens.labels.vector_files import gdal_name
from overlens.labels.vectors import credible_crs, only_polygon_layer, polygon_layers, read_geoparquet, reading
from overlens.labels.wkb import SURELY_SMALL, require_modest

CLASS_COLUMNS = ("class", "category", "label")

_OSM_IDS = {"osm_id", "osm_way_id", "osm_type", "full_id", "@id", "other_tags"}
_OSM_TAGS = {"highway", "landuse", "amenity", "natural", "leisure", "building:levels"}
_IS_BUILDING = "building IS NOT NULL AND building <> 'no'"
_CURVED_WKB = range(8, 18)
_LONGITUDES = ("longitude", "lon", "lng", "xlong", "long")
_LATITUDES = ("latitude", "lat", "ylat")
_WGS84 = "EPSG:4326"
_ENOUGH_TO_PLACE = 500  # shapes


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    store: ShapeStore
    columns: Any  # an Arrow table
    notes: list[str]

    def column(self, name: str | None, usual: tuple[str, ...]) -> list[str] | None:
        """Return a column as text: the one named, else the first of `usual`. None if none is named or found."""
        names = {each.strip().lower(): each for each in self.columns.column_names}
        found = next((names[each] for each in ((name.lower(),) if name else usual) if each in names), None)
        if name and not found:
            hint = did_you_mean(name, names.values()).strip() or f"It has: {', '.join(names.values())}."
            raise LabelError(f"{self.path} has no column {name!r}. {hint}")
        if found is None:
            return None
        return ["" if value is None else tidied(str(value)) for value in self.columns[found].to_pylist()]

    def rows_on(self, mosaics: Sequence[Mosaic], *, alone: bool) -> Ids:
        """Return the rows that reach these mosaics. `alone` says that the table is for no other imagery."""
        among = None if mosaics[0].placed else self._in_pixels_of(mosaics, alone)
        return np.unique(np.concatenate([self.store.reaching(shapely.box(*m.bounds), m.crs, among) for m in mosaics]))

    def check_placeable(self, mosaic: Mosaic) -> None:
        if not mosaic.placed and self._on_map:
            raise LabelError(
                f"{self.path} is in map coordinates, but {mosaic.name} has no georeference. Give it in pixels."
            )

    def _in_pixels_of(self, mosaics: Sequence[Mosaic], alone: bool) -> Ids | None:
        self.check_placeable(mosaics[0])
        rows = [row for mosaic in mosaics for row in self._by_image.get(mosaic.sources[0].name, ())]
        if rows or len(self._by_image) > (1 if alone else 0):  # one other name may be that of a copy
            return np.array(rows, dtype=int)
        if not alone:
            raise LabelError(
                f"{self.path} does not say which image each shape is on, and {mosaics[0].name} is one of several "
                "without a georeference. Add a column `image` with the file's name."
            )
        return None

    @cached_property
    def _on_map(self) -> bool:
        """GeoJSON in small pixel coordinates reads as degrees, but nothing labelled is a degree wide."""
        if not len(self.store) or self.store.crs is None:
            return False
        widths = self.store.bounds[:, 2] - self.store.bounds[:, 0]
        return not parse_crs(self.store.crs).is_geographic or bool(np.nanmedian(widths) < 1)

    @cached_property
    def _by_image(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, name in enumerate(self.columns["image"].to_pylist() if "image" in self.columns.column_names else ()):
            rows[name].append(row)
        return rows


def tidied(text: str) -> str:
    return " ".join(text.split())


class _AsWritten(ShapeStore):
    """Gives points, and polygons with no area, a place too."""

    @cached_property
    def bounds(self) -> Floats:
        return np.concatenate([np.empty((0, 4)), *(shapely.bounds(self.as_given(rows)) for rows in self.batches())])


def rows_by_mosaic(mosaics: Sequence[Mosaic], tables: Sequence[Table]) -> Iterator[list[tuple[Table, Ids]]]:
    """Yield the tables that label each mosaic, with their rows on it. One named after an image labels only that."""
    stems = {Path(source.path).stem for mosaic in mosaics for source in mosaic.sources}
    own = defaultdict(list)
    for table in tables:
        own[table.path.stem if table.path.stem in stems else None].append(table)
    for mosaic in mosaics:
        named = [table for source in mosaic.sources for table in own.get(Path(source.path).stem, ())]
        yield [(t, t.rows_on([mosaic], alone=t in named or len(mosaics) == 1)) for t in named + own[None]]


def read_table(
    path: Path, layer: str | None = None, *, buildings: bool = False, points: bool = False, option: str = "--layer"
) -> Table:
    """Read a layer without its lines and, unless asked for, its points.

    With `buildings`, an OpenStreetMap export gives only those.
    """
    with reading(path):
        if "parquet" in path.suffix.lower():
            table, geometry, crs = read_geoparquet(path)
            columns, wkb = table.drop_columns(geometry), table[geometry]
        else:
            layer = layer or (_building_layer(path) if buildings else None)
            layer = layer or only_polygon_layer(path, option, points=points)
            columns, wkb, crs = _read_ogr(path, layer, buildings)
        return _table(path, columns, wkb, crs, buildings=buildings, points=points)


def read_unchecked(path: Path) -> Table:
    """Read every row of a layer that overlens wrote. Few shapes are parsed, so a million rows are read quickly."""
    with reading(path):
        if "parquet" in path.suffix.lower():
            table, geometry, crs = read_geoparquet(path)
            columns, wkb = table.drop_columns(geometry), table[geometry]
        else:
            columns, wkb, crs = _read_ogr(path, only_polygon_layer(path, "a copy that has only one"), False)
        columns = _writable(columns)
    wkb = _modest(path, wkb)
    some = Table(path, ShapeStore(wkb[:: 1 + len(wkb) // _ENOUGH_TO_PLACE], crs), columns, [])
    if len(wkb) and np.isnan(some.store.bounds).all():
        raise LabelError(f"{path} has {len(wkb)} feature(s) but no polygons. Give areas, not points or lines.")
    placed = not len(wkb) or (some._on_map and credible_crs(crs, some.store.total_bounds))
    return Table(path, ShapeStore(wkb, crs if placed else None), columns, [])


def _table(path: Path, columns: Any, wkb: Any, crs: str | None, *, buildings: bool = False, points: bool) -> Table:
    make_store = _AsWritten if points else ShapeStore
    columns = _writable(columns)
    store = make_store(_modest(path, wkb), crs)
    kinds = np.concatenate([[], *(shapely.get_dimensions(store.as_given(rows)) for rows in store.batches())])
    wanted = (points | (kinds != 0)) & (kinds != 1)
    unwanted = "line(s)" if points else "point(s) and line(s)"
    notes = [] if wanted.all() else [f"{(~wanted).sum():,} {unwanted} of {path} are left out."]
    if buildings and (tagged := _tagged_as_buildings(columns)) is not None:
        if others := int((wanted & ~tagged).sum()):
            notes.append(f"{others:,} OpenStreetMap area(s) of {path} have no `building` tag and are left out.")
        wanted &= tagged
    if len(store) and not (kinds[wanted] >= 0).any():
        kind = "building outlines" if buildings else "polygons"
        advice = "areas or points, not lines" if points else "areas, not points or lines"
        raise LabelError(f"{path} has {len(store)} feature(s) but no {kind}. Give {advice}.")
    if not wanted.all():
        store, columns = make_store(store.wkb.filter(wanted), crs), columns.filter(wanted)
    if len(store) and not credible_crs(crs, store.total_bounds):
        store = make_store(store.wkb, None)
    return Table(path, store, columns, notes)


def read_csv(path: Path, mosaics: Sequence[Mosaic]) -> Table:
    """Read shapes from a WKT column, or else points from longitudes and latitudes. A CSV file states no CRS."""
    with reading(path):
        start = _header_start(path)
        name = f"CSV:/vsisubfile/{start},{path}" if start else gdal_name(path)
        info = pyogrio.read_info(name)
        options = {} if info["geometry_type"] else _point_options(path, list(info["fields"]))
        columns, wkb, crs = _read_ogr(path, None, False, name, **options)
        if len(wkb) and wkb.null_count == len(wkb):
            raise LabelError(f"{path} has no row with readable coordinates. Give decimal degrees, or valid WKT.")
        if (i := columns.schema.get_field_index("image")) >= 0:  # a name such as -122_37.tif was written as text
            names = [as_typed(name) if isinstance(name, str) else name for name in columns[i].to_pylist()]
            columns = columns.set_column(i, "image", pyarrow.array(names, columns[i].type))
        table = _table(path, columns, wkb, crs, points=True)
    store = table.store
    if not len(store):
        return table
    if blank := int(np.isnan(store.bounds[:, 0]).sum()):
        table.notes.append(f"{blank:,} row(s) of {path} have no readable coordinates, and are left out.")
    if options and not credible_crs(_WGS84, store.total_bounds):
        raise LabelError(f"{path} has longitudes or latitudes that are not degrees. Give them in WGS84.")
    return replace(table, store=replace(store, crs=_WGS84 if options else store.crs or _fitting_crs(table, mosaics)))


def _header_start(path: Path) -> int:
    """Return the bytes before the line that names the coordinates. Spreadsheets put a title or `sep=;` there."""
    names = "|".join((*_LATITUDES, "wkt")).encode()
    with path.open("rb") as file:
        header = re.search(
            rb"(?im)^(?:.*[,;\t|]|\xef\xbb\xbf)?[ \"]*(?:%b)[ \"]*(?:[,;\t|\r]|$)" % names, file.read(4096)
        )
    return header.start() if header else 0


def _point_options(path: Path, fields: list[str]) -> dict[str, str]:
    names = {field.lower() for field in fields}
    x, y = (next((name for name in usual if name in names), None) for usual in (_LONGITUDES, _LATITUDES))
    if not x or not y:
        raise LabelError(
            f"{path} has no coordinates among its columns: {', '.join(fields)}. Give `lon` and `lat`, or `WKT`."
        )
    return {"X_POSSIBLE_NAMES": x, "Y_POSSIBLE_NAMES": y}


def _fitting_crs(table: Table, mosaics: Sequence[Mosaic]) -> str | None:
    """Of the imagery's CRSs and WGS84, return the one that puts shapes on the imagery."""
    placed = [mosaic for mosaic in mosaics if mosaic.placed and mosaic.crs]
    systems = {parse_crs(mosaic.crs): mosaic.crs for mosaic in placed if mosaic.crs}
    if not any(system.is_geographic for system in systems) and credible_crs(_WGS84, table.store.total_bounds):
        systems[parse_crs(_WGS84)] = _WGS84
    stores = {system: replace(table.store, crs=crs) for system, crs in systems.items()}
    fitting = [
        s for s, store in stores.items() if any(len(store.reaching(shapely.box(*m.bounds), m.crs)) for m in placed)
    ]
    if len(fitting) > 1:
        raise LabelError(
            f"{table.path} states no CRS, and lies on the imagery both in {fitting[0].name} and in {fitting[1].name}. "
            "Give the labels as a .gpkg."
        )
    return systems[fitting[0]] if fitting else None


def _read_ogr(
    path: Path, layer: str | None, buildings: bool, name: str = "", **options: str
) -> tuple[Any, Any, str | None]:
    name = name or gdal_name(path)
    where = _IS_BUILDING if buildings and path.suffix.lower() in (".pbf", ".osm") else None
    # The FlatGeobuf driver's own Arrow reader garbles the rows after one that has no geometry.
    pyogrio.set_gdal_config_options({"OGR_FLATGEOBUF_STREAM_BASE_IMPL": True})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Unlike the other reader, this one has to be told what a Shapefile without a .cpg is in.
        encoding = pyogrio.read_info(name, layer=layer)["encoding"] if path.suffix.lower() in (".shp", ".zip") else None
        encoding = None if encoding == "UTF-8" else encoding  # GDAL recodes by the .cpg, unless it is told one
        meta, table = pyogrio.raw.read_arrow(
            name, layer=layer, where=where, encoding=encoding, return_fids=True, **options
        )
        geometry = meta["geometry_name"] or "wkb_geometry"
        if meta["geometry_type"] is None:
            raise LabelError(f"{path} has no geometry. Give a file of polygons.")
        wkb = table[geometry]
        if _has_curves(wkb):  # only the other reader turns them into polygons
            wkb = pyarrow.chunked_array([pyogrio.raw.read(name, layer=layer, where=where, columns=[])[2]], "binary")
    return _own_columns(table, geometry, keyed=where is None), wkb, meta["crs"]


def _own_columns(table: Any, geometry: str, *, keyed: bool) -> Any:
    """The first column is GDAL's key. It is worth keeping unless it only numbers the rows, or repeats `id`."""
    key, ids = table.column_names[0], table[0].to_numpy()
    columns = {name: table[i] for i, name in enumerate(table.column_names) if i and name != geometry}
    generic = key.lower() in ("fid", "ogc_fid")
    numbers_rows = generic and np.array_equal(ids - ids[:1].clip(0, 1), np.arange(len(ids)))
    if keyed and not numbers_rows and not ("id" in columns and np.array_equal(columns["id"], ids)):
        columns = {"fid" if generic else key: table[0]} | columns
    return pyarrow.table(columns) if columns else table.select([])


def _modest(path: Path, wkb: Any) -> Any:
    """Return the shapes as one array, if they are within the limits."""
    wkb = _plain(wkb.combine_chunks()).cast("large_binary")
    lengths = pyarrow.compute.binary_length(wkb).fill_null(0).to_numpy()
    require_modest(path, (wkb[row].as_py() for row in np.flatnonzero(lengths > SURELY_SMALL).tolist()))
    return wkb


def _plain(array: Any) -> Any:
    return array.storage if isinstance(array, pyarrow.ExtensionArray) else array


def _has_curves(wkb: Any) -> bool:
    kinds = (pyarrow.compute.binary_slice(_plain(chunk), 1, 5).unique().drop_null() for chunk in wkb.chunks)
    return any(int.from_bytes(head, "little") % 1000 in _CURVED_WKB for heads in kinds for head in heads.to_pylist())


def _building_layer(path: Path) -> str | None:
    """Among several layers of polygons, return the only one that is about buildings."""
    if path.suffix.lower() in (".pbf", ".osm"):
        return "multipolygons"
    if len(names := polygon_layers(path)) < 2:
        return None
    about = [name for name in names if re.search("building|footprint", name, re.IGNORECASE)]
    about = about or [name for name in names if "building" in pyogrio.read_info(gdal_name(path), layer=name)["fields"]]
    return about[0] if len(about) == 1 else None


def _tagged_as_buildings(columns: Any) -> Any:
    """Return which rows of an OpenStreetMap export are buildings; None if it is no such export."""
    if "building" not in columns.column_names:
        return None
    tags = columns["building"].cast("string").fill_null("")
    names = set(columns.column_names)
    if not (_OSM_IDS & names or (_OSM_TAGS & names and "yes" in tags.unique().to_pylist())):
        return None
    return ~np.asarray(pyarrow.compute.is_in(tags, pyarrow.array(["", "no"])))


def _writable(columns: Any) -> Any:
    """Give each column a type that every format can hold. Lists and records become JSON text."""
    columns.validate(full=True)  # text that is not UTF-8 would spoil the output
    types = pyarrow.types
    for i, field in enumerate(columns.schema):
        if types.is_dictionary(field.type) or types.is_string_view(field.type):
            plain = columns[i].cast(getattr(field.type, "value_type", "string"))
        elif types.is_nested(field.type) or types.is_null(field.type) or types.is_duration(field.type):
            values = columns[i].to_pylist()
            plain = pyarrow.array(
                [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values], "string"
            )
        else:
            continue
        columns = columns.set_column(i, field.name, plain)
    return columns
