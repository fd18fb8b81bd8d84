"""OpenStreetMap's own files, which are only read, and its tags in an export to any format."""

from pathlib import Path
from typing import Any

import numpy as np

from overlens.labels import ogr
from overlens.labels.gdal_names import gdal_name
from overlens.labels.rows import Request, Rows
from overlens.labels.vector_formats import Format

_IDS = {"osm_id", "osm_way_id", "osm_type", "full_id", "@id", "other_tags"}
_TAGS = {"highway", "landuse", "amenity", "natural", "leisure", "building:levels"}
_IS_BUILDING = "building IS NOT NULL AND building <> 'no'"


def _read(path: Path, request: Request) -> Rows:
    if not request.buildings:
        return ogr.read(path, request)
    return ogr.read_layer(path, gdal_name(path), layer=request.layer or "multipolygons", where=_IS_BUILDING)


def tagged_as_buildings(columns: Any) -> Any:
    """Return which rows of an OpenStreetMap export are buildings; None if it is no such export."""
    import pyarrow.compute

    if "building" not in columns.column_names:
        return None
    tags = columns["building"].cast("string").fill_null("")
    names = set(columns.column_names)
    if not (_IDS & names or (_TAGS & names and "yes" in tags.unique().to_pylist())):
        return None
    return ~np.asarray(pyarrow.compute.is_in(tags, pyarrow.array(["", "no"])))


FORMAT = Format((".pbf", ".osm"), _read, in_folders=False)
