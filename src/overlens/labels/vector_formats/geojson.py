"""GeoJSON. Georeferenced features are written in WGS84, as RFC 7946 says."""

import json
import os
from pathlib import Path
from typing import Any

from overlens.errors import LabelError, OutputError, did_you_mean
from overlens.imagery.ground import parse_crs
from overlens.labels import ogr
from overlens.labels.gdal_names import gdal_name
from overlens.labels.rows import Journal, Request, Rows
from overlens.labels.vector_formats import Format

# The usual seven decimals could round a narrow polygon into an invalid one.
_IN_WGS84 = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
_SHAPES = ("Polygon", "MultiPolygon", "Point", "MultiPoint", "LineString", "MultiLineString", "GeometryCollection")


def _read(path: Path, request: Request) -> Rows:
    """It has one layer, and listing that would parse the whole file."""
    written = path.read_bytes().count(b'"coordinates"')
    rows = ogr.read_layer(path, gdal_name(path), layer=request.layer, columns=request.columns)
    if written > len(rows.wkb) - rows.wkb.null_count:  # only then is the file worth parsing again
        _require_known_types(path)
    return rows


def _require_known_types(path: Path) -> None:
    """GDAL passes over a feature, or its shape, whose `type` it does not know."""
    try:
        features = json.loads(path.read_bytes(), object_hook=_only_types)["features"]
    except (ValueError, KeyError, TypeError, RecursionError):  # GDAL reads more than collections in strict JSON
        return
    for number, feature in enumerate(features or (), 1):
        if not isinstance(feature, dict):
            continue
        if (kind := feature.get("type")) != "Feature":
            fault = "has no `type`" if kind is None else f"has the `type` {kind!r}"
            raise LabelError(f"{path}: feature {number} {fault}, and would be lost. Make it 'Feature'.")
        kind = shape.get("type") if isinstance(shape := feature.get("geometry"), dict) else None
        if kind is not None and str(kind).lower() not in map(str.lower, _SHAPES):
            remedy = did_you_mean(str(kind), _SHAPES).strip() or "Give a 'Polygon'."
            raise LabelError(f"{path}: the geometry of feature {number} has the unknown `type` {kind!r}. {remedy}")


def _only_types(member: dict[str, Any]) -> dict[str, Any]:
    """Let go of the coordinates as they are parsed, which would take many times the file's size."""
    return {key: member[key] for key in ("type", "features", "geometry") if key in member}


def _write(journal: Journal, path: Path) -> None:
    ogr.write(journal, path, "GeoJSON", **(_IN_WGS84 if journal.crs else {}))
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 16, 0))
        ogr.require_whole(file.read().splitlines()[-2:] == [b"]", b"}"])


def _check_crs(crs: str) -> None:
    if parse_crs(crs).is_engineering:
        raise OutputError("The scene is on a local grid, which GeoJSON's WGS84 cannot hold. Write a .gpkg.")


FORMAT = Format((".geojson", ".json"), _read, _write, check_crs=_check_crs)
