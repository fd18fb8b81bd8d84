"""GeoJSON. Georeferenced features are written in WGS84, as RFC 7946 says."""

import os
from pathlib import Path

from overlens.errors import OutputError
from overlens.imagery.ground import parse_crs
from overlens.labels import ogr
from overlens.labels.gdal_names import gdal_name
from overlens.labels.rows import Journal, Request, Rows
from overlens.labels.vector_formats import Format

# The usual seven decimals could round a narrow polygon into an invalid one.
_IN_WGS84 = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}


def _read(path: Path, request: Request) -> Rows:
    """It has one layer, and listing that would parse the whole file."""
    return ogr.read_layer(path, gdal_name(path), layer=request.layer, columns=request.columns)


def _write(journal: Journal, path: Path) -> None:
    ogr.write(journal, path, "GeoJSON", **(_IN_WGS84 if journal.crs else {}))
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 16, 0))
        ogr.require_whole(file.read().splitlines()[-2:] == [b"]", b"}"])


def _check_crs(crs: str) -> None:
    if parse_crs(crs).is_engineering:
        raise OutputError("The scene is on a local grid, which GeoJSON's WGS84 cannot hold. Write a .gpkg.")


FORMAT = Format((".geojson", ".json"), _read, _write, check_crs=_check_crs)
