"""Put a scene's labels on the grid that a detector sees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Mask, Shapes
from overlens.boxes import corners_of, from_bounds, from_corners
from overlens.imagery.grid import Grid
from overlens.imagery.ground import affine_points
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.spelling import class_numbers
from overlens.scoring.objects import Truths


def all_oriented(datasets: Sequence[BoxData]) -> bool:
    return all(dataset.oriented for dataset in datasets if dataset.counts)


def named_alike(datasets: Sequence[BoxData], classes: Sequence[str], notes: list[str]) -> list[BoxData]:
    """If the labels and a model each have one class, take them for the same whatever they are called."""
    names = list({name for dataset in datasets for name in dataset.counts})
    if not len(names) == len(classes) == 1 or class_numbers(names, classes)[0] == 0:
        return list(datasets)
    notes.append(f"The labels' one class, {names[0]!r}, is taken for the model's {classes[0]!r}.")
    return [
        replace(d, classes=tuple(classes), scenes=[replace(s, classes=[*classes] * len(s.classes)) for s in d.scenes])
        for d in datasets
    ]


def boxes_on(grid: Grid, shapes: Shapes, oriented: bool) -> Floats:
    """Turn four-cornered polygons in the grid's CRS into boxes in its pixels."""
    shapes = grid.to_pixels(shapes, grid.crs)
    if not oriented:
        return from_bounds(shapely.bounds(shapes).reshape(-1, 4))
    starts = np.cumsum(counts := shapely.get_num_coordinates(shapes)) - counts
    return from_corners(shapely.get_coordinates(shapes)[starts[:, None] + np.arange(4)])


def truths_on(grid: Grid, scene: BoxScene, classes: Sequence[str], oriented: bool) -> Truths:
    """Labels of other classes than these have the class -1, and are ignored."""
    numbers = class_numbers(scene.classes, classes)
    return Truths(boxes_on(grid, scene.boxes, oriented), numbers, scene.ignored | (numbers < 0))


def shapes_of(boxes: Floats, grid: Grid) -> Shapes:
    """Turn boxes on a grid into polygons in its CRS."""
    corners = affine_points(corners_of(boxes), grid.transform)
    return np.asarray(shapely.polygons(corners[:, ::-1] if grid.transform.determinant < 0 else corners))


def centred_in(area: Any, boxes: Floats, grid: Grid) -> Mask:
    """Return which boxes on a grid have their centre in an area that is given in its CRS."""
    return np.asarray(shapely.intersects_xy(area, *(grid.transform @ tuple(boxes[:, :2].T))))
