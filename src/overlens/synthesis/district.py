"""Make a town harder to map: towers, sheds, overhanging trees, and flat or parked things in the colours of roofs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats
from overlens.synthesis.mesh import SQUARE, heading, rotation
from overlens.synthesis.town import ROAD_WIDTH, Building, Town, plan_town

_MATERIALS = np.array(
    [
        *((grey, grey, grey + 3) for grey in (52, 70, 88, 104, 126, 160, 190, 225)),
        (150, 82, 62),
        (172, 112, 86),
        (112, 92, 78),
        (140, 126, 102),
        (166, 160, 148),
        (84, 106, 76),
        (88, 112, 146),
    ]
)
_PAVED = 0.05  # metres: the height of a slab
# The least and the most length, width and height, in metres.
_TOWER = (16, 13, 18), (32, 22, 45)
_FLATS = (24, 11, 9), (50, 16, 17)
_HALL = (28, 18, 5), (60, 38, 10)
_YARD = (16, 11, _PAVED), (48, 30, _PAVED)
_SHED = (3.2, 2.8, 2.2), (7.2, 5.5, 3.2)
_PATIO = (4, 3, _PAVED), (13, 9, _PAVED)
_CAR = (4, 1.7, 1.3), (5.2, 2, 1.9)
_LORRY = (7, 2.4, 2.6), (14, 2.6, 3.8)
_ROOF_UNIT = (1.2, 1.2, 0.6), (5, 3.5, 2.5)


@dataclass(frozen=True)
class District:
    town: Town
    fixtures: list[Building]  # slabs, vehicles and units on roofs: drawn like buildings, and not labelled


class _Site:
    """A town while things are added to it, square to its streets."""

    def __init__(self, town: Town, rng: np.random.Generator) -> None:
        self.rng, self.side = rng, town.side
        start, end = shapely.get_coordinates(town.roads)[:2]
        self.turn = np.arctan2(*(end - start)[::-1])
        self.taken = [town.roads.buffer(ROAD_WIDTH / 2 + 1)]

    def block(self, at: Floats, sizes: Any, turn: float | None = None) -> Building:
        length, width, height = self.rng.uniform(*sizes)
        turn = self.turn + self.rng.integers(2) * np.pi / 2 if turn is None else turn
        outline = shapely.Polygon(SQUARE * (length, width) @ rotation(turn).T + at)
        return Building([outline], height, pitch=0, hipped=False, colour=_material(self.rng))

    def claim(self, building: Building, gap: float) -> bool:
        """Take the ground if it is free, and far enough from the border for the roof to stay partly in view."""
        outline, margin = building.footprint, 0.9 * building.height
        inside = all(margin < bound < self.side - margin for bound in outline.bounds)
        if free := inside and not shapely.dwithin(self.taken, outline, gap).any():
            self.taken.append(outline)
        return bool(free)

    def scatter(self, sizes: Any, tries: float, gap: float) -> list[Building]:
        """`tries` is for each hectare."""
        spots = self.rng.uniform(0, self.side, (self.rng.poisson(tries * self.side**2 / 1e4), 2))
        return [block for block in (self.block(at, sizes) for at in spots) if self.claim(block, gap)]

    def beside(self, houses: list[Building], sizes: Any, share: float, gap: float) -> list[Building]:
        centres = [_centre(house) for house in houses if self.rng.random() < share]
        spots = [at + heading(self.rng.uniform(0, 2 * np.pi)) * self.rng.uniform(11, 22) for at in centres]
        return [block for block in (self.block(at, sizes) for at in spots) if self.claim(block, gap)]


def plan_district(side: float, rng: np.random.Generator) -> District:
    town = plan_town(side, rng)
    site, urban = _Site(town, rng), rng.uniform(0.3, 1.7)
    large = [
        block
        for kind, tries in ((_TOWER, 3), (_FLATS, 1.5), (_HALL, 1))
        for block in site.scatter(kind, urban * tries, 3)
    ]
    yards = site.scatter(_YARD, 1.6, 1)
    cleared = shapely.union_all(site.taken[1:])
    houses = [_restyled(house, rng) for house in town.buildings if not shapely.dwithin(cleared, house.footprint, 2)]
    site.taken += [house.footprint for house in houses]
    sheds = [replace(shed, pitch=rng.choice([0, 0.3, 0.5])) for shed in site.beside(houses, _SHED, 0.7, 0.8)]
    patios = site.beside(houses, _PATIO, 0.8, 0.01)

    on_roofs = [
        replace(unit, height=block.height + unit.height)
        for block in large
        for unit in _spread_over(block, _ROOF_UNIT, rng.uniform(0, 0.02), site)
    ]
    parked = [car for yard in yards for car in _spread_over(yard, _CAR, rng.choice([0, 0.01, 0.03]), site)]
    buildings = [*large, *houses, *sheds]
    trees = _trees(side, buildings, shapely.union_all([cleared, town.roads.buffer(2)]), rng)
    fixtures = [*yards, *patios, *on_roofs, *parked, *site.scatter(_LORRY, 1.5, 0.5), *_traffic(town, site)]
    return District(replace(town, buildings=buildings, trees=trees), fixtures)


def _material(rng: np.random.Generator) -> Floats:
    return np.asarray(_MATERIALS[rng.integers(len(_MATERIALS))] * rng.uniform(0.88, 1.1) + rng.normal(0, 3, 3))


def _centre(building: Building) -> Floats:
    return np.asarray(building.footprint.centroid.coords[0])


def _restyled(house: Building, rng: np.random.Generator) -> Building:
    return replace(house, colour=_material(rng), height=house.height + 3 * (rng.random() < 0.15))


def _spread_over(block: Building, sizes: Any, per_m2: float, site: _Site) -> list[Building]:
    outline = block.footprint
    first, second, _, last = shapely.get_coordinates(outline)[:4]
    spots = first + site.rng.random((site.rng.poisson(per_m2 * outline.area), 2)) @ [second - first, last - first]
    return [thing for thing in (site.block(at, sizes, site.turn) for at in spots) if outline.contains(thing.wings[0])]


def _traffic(town: Town, site: _Site) -> list[Building]:
    vehicles = []
    for start, end in shapely.get_coordinates(town.roads).reshape(-1, 2, 2):
        turn = np.arctan2(*(end - start)[::-1])
        for share in site.rng.random(site.rng.poisson(town.side / 40)):
            at = start + share * (end - start) + heading(turn + np.pi / 2) * site.rng.choice([-2, 2])
            if ((at > 0) & (at < town.side)).all():
                vehicles.append(site.block(at, _LORRY if site.rng.random() < 0.1 else _CAR, turn))
    return vehicles


def _trees(side: float, buildings: list[Building], bare: Any, rng: np.random.Generator) -> Floats:
    """Crowns reach over houses, though no trunk stands in one."""
    count = int(side**2 / rng.uniform(90, 450))
    trees = np.column_stack([rng.uniform(0, side, (count, 2)), rng.triangular(1.2, 3.5, 8.5, count)])
    trunks, built = shapely.points(trees[:, :2]), shapely.union_all([building.footprint for building in buildings])
    return np.asarray(trees[~shapely.dwithin(built, trunks, 0.55 * trees[:, 2]) & ~shapely.dwithin(bare, trunks, 2)])
