"""The real objects: how many stand together, where, and how large. Lengths are metres if known, else pixels."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask
from overlens.boxes import longest_sides
from overlens.errors import LabelError
from overlens.imagery.grid import Grid, own_grid
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.tasks.objects.labels import all_oriented, boxes_on

_LARGEST_GROUP = 80
_USUAL_IMAGE_PX = 608


@dataclass(frozen=True, eq=False)
class SourceImage:
    """A labelled scene on the grid of its own pixels."""

    scene: BoxScene
    grid: Grid
    boxes: Floats  # of all its labels, in those pixels
    turned: bool  # whether its boxes follow their objects' directions
    dotted: bool  # whether its outlines are only circles around points
    usable: Ids

    @cached_property
    def shapes(self) -> Any:
        """Each label's outline, or else its box."""
        shapes = np.where(shapely.area(self.scene.outlines) > 0, self.scene.outlines, self.scene.boxes)
        return shapely.STRtree(self.grid.to_pixels(shapes, self.grid.crs))

    @cached_property
    def centres(self) -> Any:
        """Those of the usable labels."""
        return shapely.STRtree(shapely.points(self.boxes[self.usable, :2] * self.grid.gsd))

    @cached_property
    def area(self) -> float:
        return self.grid.window.area * self.grid.gsd**2


class Specimen(NamedTuple):
    source: SourceImage
    number: int

    @property
    def name(self) -> str:
        return self.source.scene.classes[self.number]

    @property
    def centre(self) -> Floats:
        return np.asarray(self.source.boxes[self.number, :2] * self.source.grid.gsd)

    @property
    def length(self) -> float:
        return float(self.source.boxes[self.number, 2:4].max() * self.source.grid.gsd)


def trainable(scene: BoxScene) -> Mask:
    """Return the labels that training learns from: those that are not ignored, and are on the labelled ground."""
    inside = scene.region is None or shapely.intersects(scene.region, shapely.centroid(scene.boxes))
    return np.asarray(~scene.ignored & inside)


class Census:
    def __init__(self, datasets: Sequence[BoxData], classes: Collection[str], withheld: dict[int, Any]) -> None:
        """Count these classes, except in `withheld`: from the id of a mosaic to an area in its coordinates."""
        scenes = [(scene, dataset) for dataset in datasets for scene in dataset.scenes if scene.classes]
        known = [scene.mosaic.gsd for scene, _ in scenes if scene.mosaic.gsd]
        self.gsd = statistics.median_low(known) if known else None
        self.oriented = all_oriented(datasets)
        self.specimens: list[Specimen] = []
        weights: list[float] = []
        for scene, dataset in scenes:
            usable = trainable(scene) & np.array([name in classes for name in scene.classes])
            usable &= ~shapely.intersects(scene.boxes, withheld.get(id(scene.mosaic)))
            grid = own_grid(scene.mosaic, self.gsd or 1)
            boxes = boxes_on(grid, scene.boxes, dataset.oriented)
            source = SourceImage(scene, grid, boxes, dataset.oriented, dataset.from_points, np.flatnonzero(usable))
            self.specimens += (Specimen(source, number) for number in source.usable.tolist())
            # Each brings its neighbours along, so one in a crowd is drawn less often.
            crowd = max(1, usable.sum() * min(1, _USUAL_IMAGE_PX**2 / grid.window.area))
            weights += [1 / crowd] * len(source.usable)
        if not self.specimens:
            raise LabelError(f"{datasets[0].path} has no labelled object to take after. Check the labels.")
        self._ends = np.cumsum(weights)
        self.lengths = np.array([specimen.length for specimen in self.specimens])

    def draw(self, rng: np.random.Generator) -> Specimen:
        return self.specimens[int(np.searchsorted(self._ends, rng.random() * self._ends[-1]))]

    @staticmethod
    def group_of(specimen: Specimen, reach: float) -> list[Specimen]:
        """Return an object and then its neighbours within `reach`, from the nearest."""
        source = specimen.source
        square = shapely.box(*(specimen.centre - reach), *(specimen.centre + reach))
        near = source.usable[np.sort(source.centres.query(square))]
        others = near[near != specimen.number]
        boxes = source.boxes[others] * source.grid.gsd
        distances = np.hypot(*(boxes[:, :2] - specimen.centre).T)
        nearest = np.argsort(distances, kind="stable")[: _LARGEST_GROUP - 1]
        within = distances[nearest] + longest_sides(boxes[nearest]) / 2 < reach
        return [specimen, *(Specimen(source, number) for number in others[nearest[within]].tolist())]
