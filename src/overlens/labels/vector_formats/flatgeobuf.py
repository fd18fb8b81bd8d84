"""FlatGeobuf."""

from pathlib import Path

from overlens.labels import ogr
from overlens.labels.rows import Journal, Request, Rows
from overlens.labels.vector_formats import Format


def _read(path: Path, request: Request) -> Rows:
    import pyogrio

    # The driver's own Arrow reader garbles the rows after one that has no geometry.
    pyogrio.set_gdal_config_options({"OGR_FLATGEOBUF_STREAM_BASE_IMPL": True})
    return ogr.read(path, request)


def _write(journal: Journal, path: Path) -> None:
    ogr.write(journal, path, "FlatGeobuf", SPATIAL_INDEX="NO" if journal.keep_order else "YES")  # it sorts the rows
    ogr.require_last_row(journal, path)


FORMAT = Format((".fgb",), _read, _write)
