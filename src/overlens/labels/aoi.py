"""Areas of interest."""

from pathlib import Path
from typing import Any

import shapely
import shapely.affinity

from overlens.errors import LabelError
from overlens.files import PathLike
from overlens.imagery.ground import reproject_extent
from overlens.imagery.mosaic import Mosaic
from overlens.labels.vectors import read_vectors


def file_and_layer(path: PathLike, layer: str | None) -> tuple[Path, str | None]:
    """A layer can also be named in the path, as in `project.gpkg:district`."""
    file, _, named = str(path).rpartition(":")
    return (Path(file), named) if not Path(path).exists() and Path(file).is_file() else (Path(path), layer)


def areas_of_interest(path: PathLike, mosaics: list[Mosaic], layer: str | None = None) -> list[Any]:
    """Return the part of a file's polygons that each mosaic covers, in that mosaic's coordinates."""
    path, layer = file_and_layer(path, layer)
    vectors = read_vectors(path, layer, choose_with=f"--aoi {path}:LAYER")
    areas = []
    for mosaic in mosaics:
        extent = shapely.box(*mosaic.bounds)
        # Cut first: the far parts of a country's outline may have no place in the mosaic's CRS.
        reach = reproject_extent(shapely.affinity.scale(extent, 1.1, 1.1), mosaic.crs, vectors.crs)
        near = shapely.union_all(vectors.shapes[vectors.near(extent, mosaic.crs)]) & reach
        if not mosaic.placed and 0 < near.area < 1:
            raise LabelError(f"{path} is in map coordinates, but {mosaic.name} has no georeference. Give it in pixels.")
        areas.append(
            reproject_extent(near, vectors.crs, mosaic.crs).buffer(0) & extent if near.area else shapely.Polygon()
        )
    if not shapely.area(areas).any():
        raise LabelError(f"{path} does not overlap {mosaics[0].name}. Check the area of interest and its CRS.")
    shapely.prepare(areas)
    return areas
