"""ESRI's Shapefile."""

from pathlib import Path

from overlens.labels import ogr
from overlens.labels.gdal_names import gdal_name
from overlens.labels.rows import Journal, Request, Rows
from overlens.labels.vector_formats import Format


def read(path: Path, request: Request) -> Rows:
    import pyogrio

    name = gdal_name(path)
    layer = ogr.choose_layer(path, name, request)
    # The Arrow reader has to be told what a file without a .cpg is in. GDAL recodes by the .cpg, unless it is told.
    encoding = pyogrio.read_info(name, layer=layer)["encoding"]
    return ogr.read_layer(
        path, name, layer=layer, columns=request.columns, encoding=None if encoding == "UTF-8" else encoding
    )


def _write(journal: Journal, path: Path) -> None:
    ogr.write(journal, path, "ESRI Shapefile")
    ogr.require_last_row(journal, path)
    ogr.require_whole(path.with_suffix(".cpg").stat().st_size)


FORMAT = Format((".shp",), read, _write, companions=(".shx", ".dbf", ".prj", ".qpj", ".cpg", ".qix", ".sbn", ".sbx"))
