"""Write features in any of the vector formats, without holding them in memory."""

import json
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from overlens.arrays import Shapes
from overlens.errors import OutputError
from overlens.files import check_output, publishing, require_apart
from overlens.imagery.ground import parse_crs

DRIVERS = {
    ".gpkg": "GPKG",
    ".geojson": "GeoJSON",
    ".json": "GeoJSON",
    ".fgb": "FlatGeobuf",
    ".parquet": "Parquet",
    ".geoparquet": "Parquet",
    ".shp": "ESRI Shapefile",
    ".csv": "CSV",
}
# Old indexes and logs must go with the old file, or GIS programs would apply them to the new one.
_COMPANIONS = {
    "ESRI Shapefile": (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx"),
    "GPKG": (".gpkg-wal", ".gpkg-shm"),
}
_WORLD_FILES = (".wld", ".tfw", ".pgw", ".jgw")
_FORMULA_STARTS = r"^([=+\-@\t\r])"
_ROW_GROUP = 50_000


class Features(NamedTuple):
    shapes: Shapes  # polygons
    columns: dict[str, Any]  # a sequence for each column


class VectorOutput:
    """An output file. It is checked at once, and appears only when it is complete."""

    def __init__(self, path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
        if path.suffix.lower() not in DRIVERS:
            raise OutputError(f"{path} is in no known format. End its name in one of: {', '.join(DRIVERS)}.")
        self._path = path
        self._overwrite = overwrite
        self._driver = DRIVERS[path.suffix.lower()]
        self._companions = [path.with_name(path.stem + end) for end in _COMPANIONS.get(self._driver, ())]
        inputs = list(inputs)
        # A .prj beside an earlier Shapefile is that file's own, unless an image's world file needs it too.
        namesakes = (file for file in inputs if file.stem == path.stem)
        needed = [f for f in namesakes if not path.exists() or any(f.with_suffix(end).exists() for end in _WORLD_FILES)]
        require_apart([path, *self._companions], [*inputs, *(file.with_suffix(".prj") for file in needed)])
        check_output(path, overwrite=overwrite, companions=self._companions)

    def write(
        self, batches: Iterable[Features], columns: dict[str, Any], crs: str | None, *, keep_order: bool = False
    ) -> int:
        """Stream batches to a journal, convert it, and return the count. `columns` gives Arrow types."""
        import pyarrow
        from pyogrio.errors import DataLayerError, DataSourceError

        names = [as_text(name) if self._driver == "CSV" else name for name in columns]
        schema = pyarrow.schema([*zip(names, columns.values(), strict=True), ("geometry", "binary")])
        count, kinds = 0, {"Polygon"}
        with publishing(self._path, overwrite=self._overwrite, companions=self._companions) as draft:
            journal = str(draft.with_suffix(".journal"))
            try:
                with pyarrow.OSFile(journal, "wb") as file, pyarrow.ipc.new_stream(file, schema) as writer:
                    for shapes, values in batches:
                        if len(shapes):
                            data = [*(values[name] for name in columns), shapely.to_wkb(shapes)]
                            writer.write_batch(self._as_text_where_needed(pyarrow.record_batch(data, schema=schema)))
                            count += len(shapes)
                            if (shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOLYGON).any():
                                kinds.add("MultiPolygon")
                with pyarrow.OSFile(journal) as file, pyarrow.ipc.open_stream(file) as reader:
                    if self._driver == "Parquet":
                        _write_geoparquet(reader, draft, crs, kinds)
                    else:
                        _write_with_gdal(reader, draft, crs, self._driver, kinds, keep_order)
            except (OSError, DataSourceError, DataLayerError) as error:
                raise OutputError(f"{self._path} cannot be written: {error}. Check the disk and the name.") from error
        return count

    def _as_text_where_needed(self, batch: Any) -> Any:
        """A spreadsheet runs a CSV cell that starts like a formula. An apostrophe keeps it text."""
        if self._driver != "CSV":
            return batch
        from pyarrow.compute import replace_substring_regex

        for i, field in enumerate(batch.schema):
            if "string" in str(field.type):
                batch = batch.set_column(i, field, replace_substring_regex(batch[i], _FORMULA_STARTS, r"'\1"))
        return batch


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a CSV cell as a formula."""
    return re.sub(_FORMULA_STARTS, r"'\1", cell)


def as_typed(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def _write_with_gdal(reader: Any, path: Path, crs: str | None, driver: str, kinds: set[str], keep_order: bool) -> None:
    import pyogrio

    options = {
        # RFC 7946 is in WGS84. Its usual seven decimals could round a narrow polygon into an invalid one.
        "GeoJSON": {"RFC7946": "YES", "COORDINATE_PRECISION": "9"} if crs else {},
        "FlatGeobuf": {"SPATIAL_INDEX": "NO"} if keep_order else {},  # the index sorts the rows
        "CSV": {"GEOMETRY": "AS_WKT"},
    }
    if driver == "GeoJSON" and crs and parse_crs(crs).is_engineering:
        raise OutputError("The scene is on a local grid, which GeoJSON's WGS84 cannot hold. Write a .gpkg.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|Normalized/laundered field name")
        pyogrio.write_arrow(
            reader,
            path,
            driver=driver,
            layer=f"_{path.stem}" if path.stem.startswith("gpkg") else None,  # GeoPackage reserves that prefix
            geometry_name="geometry",
            geometry_type="Polygon" if len(kinds) == 1 or driver == "ESRI Shapefile" else "Unknown",
            crs=crs,
            layer_options=options.get(driver),
        )


def _write_geoparquet(reader: Any, path: Path, crs: str | None, kinds: set[str]) -> None:
    import pyarrow.parquet

    column = {"encoding": "WKB", "geometry_types": sorted(kinds), "crs": crs and parse_crs(crs).to_json_dict()}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    with pyarrow.parquet.ParquetWriter(path, reader.schema.with_metadata({"geo": json.dumps(geo)})) as writer:
        group, rows = [], 0
        for batch in reader:
            group.append(batch)
            rows += len(batch)
            if rows >= _ROW_GROUP:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, rows = [], 0
        writer.write_table(pyarrow.Table.from_batches(group, reader.schema))
