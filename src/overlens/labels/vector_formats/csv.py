"""CSV, with shapes as WKT or with longitudes and latitudes. It states no CRS."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from overlens.errors import LabelError
from overlens.imagery.ground import WGS84
from overlens.labels import ogr
from overlens.labels.gdal_names import gdal_name
from overlens.labels.rows import Journal, Request, Rows
from overlens.labels.vector_formats import Format

_LONGITUDES = ("longitude", "lon", "lng", "xlong", "long")
_LATITUDES = ("latitude", "lat", "ylat")
_FORMULA_START = r"([=+\-@\t\r])"
_GUARD, _UNGUARD = (f"^{_FORMULA_START}", r"'\1"), (f"^'{_FORMULA_START}", r"\1")


def _read(path: Path, request: Request) -> Rows:
    import pyogrio

    start = _header_start(path)
    name = f"CSV:/vsisubfile/{start},{path}" if start else gdal_name(path)
    info = pyogrio.read_info(name)
    options = {} if info["geometry_type"] else _point_options(path, list(info["fields"]))
    columns, wkb, crs = ogr.read_layer(path, name, **options)
    if options:
        wkb = _without_dashes(wkb, columns, list(options.values()))
    if len(wkb) and wkb.null_count == len(wkb):
        raise LabelError(f"{path} has no row with readable coordinates. Give decimal degrees, or valid WKT.")
    return Rows(as_typed(columns), wkb, WGS84 if options else crs)


def _without_dashes(wkb: Any, columns: Any, axes: list[str]) -> Any:
    """GDAL reads a lone `-` or `.` as a coordinate of 0. Like an empty cell, it means that there is no point."""
    import pyarrow

    points = wkb.to_numpy(zero_copy_only=False)
    shapes, names = shapely.from_wkb(points), {name.lower(): name for name in columns.column_names}
    for axis, coordinates in zip(axes, (shapely.get_x(shapes), shapely.get_y(shapes)), strict=True):
        points[(coordinates == 0) & columns[names[axis]].is_null().to_numpy()] = None
    return pyarrow.array(points, "large_binary")


def _write(journal: Journal, path: Path) -> None:
    import pyarrow

    schema = pyarrow.schema([field.with_name(as_text(field.name)) for field in journal.batches.schema])
    batches = (_replaced(batch, *_GUARD).rename_columns(schema.names) for batch in journal.batches)
    guarded = replace(journal, batches=pyarrow.RecordBatchReader.from_batches(schema, batches))
    ogr.write(guarded, path, "CSV", GEOMETRY="AS_WKT")
    with path.open("rb") as file:
        ogr.require_whole(_whole_rows(file) > journal.count)


def _whole_rows(lines: Iterable[bytes]) -> int:
    """Count the line ends that are not inside quotes."""
    rows = quotes = 0
    for line in lines:
        quotes += line.count(b'"')
        rows += line.endswith(b"\n") and not quotes % 2
    return rows


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe keeps it text."""
    return re.sub(*_GUARD, cell)


def as_typed(table: Any) -> Any:
    """Undo `as_text` in an Arrow table and its names."""
    return _replaced(table, *_UNGUARD).rename_columns([re.sub(*_UNGUARD, name) for name in table.column_names])


def _replaced(table: Any, pattern: str, replacement: str) -> Any:
    from pyarrow.compute import replace_substring_regex

    for i, field in enumerate(table.schema):
        if "string" in str(field.type):
            table = table.set_column(i, field, replace_substring_regex(table[i], pattern, replacement))
    return table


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


FORMAT = Format((".csv",), _read, _write, companions=(".csvt",), in_folders=False)
