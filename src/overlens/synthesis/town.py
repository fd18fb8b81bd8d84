"""Lay out a small town. Coordinates are metres, x east and y south of its north-west corner."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from overlens.arrays import Floats

_ROOFS = np.array(
    [
        (150, 82, 62),
        (172, 104, 78),
        (98, 98, 104),
        (128, 126, 124),
        (186, 186, 184),
        (120, 96, 80),
        (88, 112, 146),
    ]
)
_STREET_SPACING = (150, 74)
ROAD_WIDTH = 7.0


@dataclass(frozen=True)
class Building:
    wings: list[Any]  # rectangles, each under a roof of its own
    height: float  # to the eaves
    pitch: float  # the roof's rise for each metre; 0 is flat
    hipped: bool
    colour: Floats

    @property
    def footprint(self) -> Any:
        return shapely.union_all(self.wings)


@dataclass(frozen=True)
class Town:
    side: float
    roads: Any  # centre lines
    drives: list[Any]
    buildings: list[Building]
    trees: Floats  # (n, 3): x, y and the crown's radius


def plan_town(side: float, rng: np.random.Generator) -> Town:
    """Return a square town: a turned grid of streets with houses, terraces, halls and trees along them."""
    turn, reach = rng.uniform(8, 35), side * 0.75

    def placed(shape: Any) -> Any:
        return affinity.translate(affinity.rotate(shape, turn, origin=(0, 0)), side / 2, side / 2)

    avenues, streets = (np.arange(-reach, reach, spacing) for spacing in _STREET_SPACING)
    lines = [[(x, -reach), (x, reach)] for x in avenues] + [[(-reach, y), (reach, y)] for y in streets]
    roads = placed(shapely.MultiLineString(lines))
    buildable = shapely.box(3, 3, side - 3, side - 3) - roads.buffer(ROAD_WIDTH / 2 + 2)

    buildings, drives = [], []
    for y, facing in ((y, facing) for y in streets for facing in (-1, 1)):
        x = -reach
        while x < reach:
            plot, width = _plot(rng)
            to_street = (1, 0, 0, facing, x, y + facing * rng.uniform(8, 12))
            moved = [[placed(affinity.affine_transform(wing, to_street)) for wing in wings] for wings in plot]
            if rng.random() < 0.85 and all(buildable.contains(wing) for wings in moved for wing in wings):
                buildings += [_building(wings, rng) for wings in moved]
                drives.append(placed(shapely.box(x + 1, y, x + 4, to_street[5])))
            x += width + rng.uniform(5, 12)

    taken = shapely.union_all([roads.buffer(ROAD_WIDTH / 2), *(building.footprint for building in buildings)])
    count = int(side**2 / 170)
    trees = np.column_stack([rng.uniform(0, side, (count, 2)), rng.uniform(2, 5.5, count)])
    clear = ~shapely.dwithin(taken, shapely.points(trees[:, :2]), 0.8 * trees[:, 2])
    return Town(side, roads, drives, buildings, trees[clear])


def _plot(rng: np.random.Generator) -> tuple[list[list[Any]], float]:
    """Return the wings of each building on one plot, whose street runs along y = 0, and the plot's width."""
    kind, width, depth = rng.random(), rng.uniform(10, 18), rng.uniform(8, 12)
    if kind < 0.05:
        width = rng.uniform(26, 42)
        return [[shapely.box(0, 0, width, rng.uniform(16, 23))]], width
    if kind < 0.13:
        walls = np.cumsum([0, *rng.uniform(9, 12, rng.integers(2, 4))])
        return [[shapely.box(a, 0, b, depth + rng.uniform(0, 3))] for a, b in pairwise(walls)], walls[-1]
    wings = [shapely.box(0, 0, width, depth)]
    if kind < 0.55:
        left = rng.choice((0, width - 6.5))
        wings.append(shapely.box(left, depth / 2, left + 6.5, depth + rng.uniform(4, 8)))
    return [wings], width


def _building(wings: list[Any], rng: np.random.Generator) -> Building:
    flat = wings[0].area > 400 or rng.random() < 0.1
    return Building(
        wings,
        height=rng.uniform(3, 6.5),
        pitch=0 if flat else rng.uniform(0.35, 0.7),
        hipped=rng.random() < 0.5,
        colour=_ROOFS[rng.integers(3, 5) if flat else rng.integers(len(_ROOFS))] * rng.uniform(0.9, 1.1),
    )
