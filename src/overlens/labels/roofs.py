"""Roofs, for labels that give each building's base and how far from it the roof appears."""

import numpy as np
import shapely

from overlens.arrays import Floats, Shapes
from overlens.imagery.mosaic import Mosaic

ROOF_COLUMNS = ("roof_east", "roof_north")  # in metres; for an image with no georeference, pixels right and up


def place_roofs(mosaic: Mosaic, bases: Shapes, offsets: Floats) -> Shapes | None:
    """Return each base moved by its row of `offsets`; None unless all of them are known."""
    if not len(bases) or not np.isfinite(offsets).all():
        return None
    moves = offsets / (mosaic.unit_metres if mosaic.placed and mosaic.unit_metres else (1, -1))
    each_corner = np.repeat(moves, shapely.get_num_coordinates(bases), axis=0)
    return np.asarray(shapely.transform(bases, lambda corners: corners + each_corner))
