"""Put a scene's labels on the grid that a detector sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Mask, Shapes
from overlens.boxes import corners_of, from_bounds, from_corners
from overlens.imagery.grid import Grid
from overlens.labels.boxes.dataset import BoxScene
from overlens.labels.spelling import class_numbers
from overlens.scoring.objects import Truths


def boxes_on(grid: Grid, shapes: Shapes, oriented: bool) -> Floats:
    """Turn four-cornered polygons in the grid's CRS into boxes in its pixels."""
    shapes = grid.to_pixels(shapes, grid.crs)
    if not oriented:
        return from_bounds(shapely.bounds(shapes).reshape(-1, 4))
    starts = np.cumsum(counts := shapely.get_num_coordinates(shapes)) - counts
    return from_corners(shapely.get_coordinates(shapes)[starts[:, None] + np.arange(4)])


def truths_on(grid: Grid, scene: BoxScene, classes: Sequence[str], oriented: bool) -> Truths:
    """Labels of other classes than these are ignored."""
    numbers = class_numbers(scene.classes, classes)
    return Truths(boxes_on(grid, scene.boxes, oriented), numbers.clip(0), scene.ignored | (numbers < 0))


def shapes_of(boxes: Floats, grid: Grid) -> Shapes:
    """Turn boxes on a grid into polygons in its CRS."""
    matrix = np.reshape(grid.transform[:6], (2, 3))
    corners = corners_of(boxes) @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(shapely.polygons(corners[:, ::-1] if grid.transform.determinant < 0 else corners))


def centred_in(area: Any, boxes: Floats, grid: Grid) -> Mask:
    """Return which boxes on a grid have their centre in an area that is given in its CRS."""
    return np.asarray(shapely.intersects_xy(area, *(grid.transform @ tuple(boxes[:, :2].T))))
