"""Areas of interest."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.errors import LabelError
from overlens.files import PathLike
from overlens.imagery.ground import reproject
from overlens.imagery.mosaic import Mosaic
from overlens.labels.vectors import read_vectors


def areas_of_interest(path: PathLike, mosaics: list[Mosaic]) -> list[Any]:
    """Return the part of a file's polygons that each mosaic covers, in that mosaic's coordinates."""
    vectors = read_vectors(Path(path))
    areas = []
    for mosaic in mosaics:
        extent = shapely.box(*mosaic.bounds)
        near = vectors.shapes[vectors.near(extent, mosaic.crs)]
        if len(near):  # straight edges curve in another CRS
            near = shapely.segmentize(near, np.min(shapely.length(near)) / 64)
        areas.append(shapely.union_all(shapely.make_valid(reproject(near, vectors.crs, mosaic.crs))) & extent)
    if not shapely.area(areas).any():
        raise LabelError(f"{path} does not overlap {mosaics[0].name}. Check the area of interest and its CRS.")
    shapely.prepare(areas)
    return areas
