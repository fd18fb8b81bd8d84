"""GeoParquet, through pyarrow, since pyogrio's GDAL has no driver for it."""

import json
from pathlib import Path

from overlens.errors import LabelError
from overlens.imagery.ground import parse_crs
from overlens.labels import ogr
from overlens.labels.rows import Journal, Request, Rows
from overlens.labels.vector_formats import Format

_ROW_GROUP = 50_000


def _read(path: Path, request: Request) -> Rows:
    from pyarrow.parquet import ParquetDataset

    dataset = ParquetDataset(path)
    if b"geo" not in (dataset.schema.metadata or {}):
        raise LabelError(f"{path} is Parquet, but does not say which column is geometry. Save it as GeoParquet.")
    geo = json.loads(dataset.schema.metadata[b"geo"])
    geometry = geo["primary_column"]
    about = geo["columns"][geometry]
    if (encoding := about.get("encoding", "WKB")) != "WKB":
        raise LabelError(f"{path} has its geometry in the encoding {encoding!r}. Save it with WKB.")
    # The bounds that speed up queries are no column of the user's, and would be wrong in another CRS.
    skipped = {geometry, *about.get("covering", {}).get("bbox", {}).get("xmin", [])[:1]}
    own = [name for name in dataset.schema.names if name not in skipped]
    own = [name for name in own if request.columns is None or name in request.columns]
    table = dataset.read([*own, geometry])
    crs = about.get("crs", "OGC:CRS84")  # null, unlike no entry, says that it is unknown
    return Rows(table.select(own), ogr.plain_wkb(table[geometry]), json.dumps(crs) if isinstance(crs, dict) else crs)


def _write(journal: Journal, path: Path) -> None:
    import pyarrow.parquet

    crs = journal.crs and parse_crs(journal.crs).to_json_dict()
    about = {"encoding": "WKB", "geometry_types": sorted(journal.kinds), "crs": crs}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": about}}
    schema = journal.batches.schema
    with pyarrow.parquet.ParquetWriter(path, schema.with_metadata({"geo": json.dumps(geo)})) as writer:
        group, rows = [], 0
        for batch in journal.batches:
            group.append(batch)
            rows += len(batch)
            if rows >= _ROW_GROUP:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, rows = [], 0
        writer.write_table(pyarrow.Table.from_batches(group, schema))


FORMAT = Format((".parquet", ".geoparquet"), _read, _write)
