"""Render a town from above: paint heights and colours, light them, cast shadows, and lean the view."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from overlens.arrays import Floats, Mask, Pixels
from overlens.synthesis.noise import smooth_noise
from overlens.synthesis.town import ROAD_WIDTH, Building, Town

_OVERSAMPLING = 2
_SUN = np.array([0.38, 0.52, 0.765])  # towards it: east, south, up
_LEAN = np.array([-0.03, -0.11])  # how far a point appears moved for each metre of height
SKY_LIGHT = np.array([0.36, 0.4, 0.48])
_GRASS, _SOIL, _ASPHALT, _CONCRETE = (78, 102, 60), (138, 124, 94), (104, 104, 106), (164, 160, 150)
_LEAVES, _WALLS = (52, 80, 44), (168, 160, 148)


@dataclass
class Surface:
    step: float  # metres a cell
    heights: Floats
    colours: Floats

    def cells(self, left: float, top: float, right: float, bottom: float) -> tuple[Any, Floats]:
        """Return the slices of a box given in metres, and the (rows, cols, 2) positions of its cells."""
        x0, y0, x1, y1 = (
            (np.array([left, top, right, bottom]) / self.step + (0, 0, 1, 1)).clip(0, len(self.heights)).astype(int)
        )
        rows, cols = np.mgrid[y0:y1, x0:x1]
        return np.s_[y0:y1, x0:x1], (np.dstack([cols, rows]) + 0.5) * self.step

    def inside(self, shapes: list[Any]) -> Mask:
        return np.asarray(
            rasterio.features.geometry_mask(shapes, self.heights.shape, Affine.scale(self.step), invert=True)
        )


def render_town(town: Town, gsd: float, rng: np.random.Generator) -> Pixels:
    """Return an RGB image of the town with pixels of `gsd` metres."""
    side = round(town.side / gsd)
    surface = lay_ground(town, side * _OVERSAMPLING, rng)
    plant(surface, town.trees, rng)
    built = surface.inside([building.footprint for building in town.buildings])
    for building in town.buildings:
        build(surface, building)
    surface.colours *= 1 + 0.03 * smooth_noise(len(built), 1 / surface.step, rng)[..., None]

    seen = _lean(surface, _light(surface), built)
    image = cv2.resize(cv2.GaussianBlur(seen, (0, 0), 0.7), (side, side), interpolation=cv2.INTER_AREA)
    return np.asarray((image + rng.normal(8, 1.5, image.shape)).clip(0, 255), dtype=np.uint8)


def lay_ground(town: Town, side: int, rng: np.random.Generator) -> Surface:
    step = town.side / side
    dryness = 0.3 + sum(
        weight * smooth_noise(side, metres / step, rng) for metres, weight in ((45, 0.2), (9, 0.12), (2, 0.07))
    )
    colours = (_GRASS + np.clip(dryness, 0, 1)[..., None] * np.subtract(_SOIL, _GRASS)).astype(np.float32)
    surface = Surface(step, np.zeros((side, side), dtype=np.float32), colours)
    colours[surface.inside([town.roads.buffer(ROAD_WIDTH / 2 + 1), *town.drives])] = _CONCRETE
    colours[surface.inside([town.roads.buffer(ROAD_WIDTH / 2)])] = _ASPHALT
    return surface


def plant(surface: Surface, trees: Floats, rng: np.random.Generator) -> None:
    foliage = smooth_noise(len(surface.heights), 1.3 / surface.step, rng)
    for x, y, radius in trees:
        box, at = surface.cells(x - 1.3 * radius, y - 1.3 * radius, x + 1.3 * radius, y + 1.3 * radius)
        dome = 1 - np.square(at - (x, y)).sum(axis=2) / radius**2 + 0.15 * foliage[box]
        crown = radius * (0.8 + np.sqrt(dome.clip(0))) + 0.25 * foliage[box]
        shows = (dome > 0) & (crown > surface.heights[box])
        surface.heights[box][shows] = crown[shows]
        surface.colours[box][shows] = _LEAVES * rng.uniform(0.85, 1.2, 3) ** 0.5 * rng.uniform(0.8, 1.25)


def build(surface: Surface, building: Building) -> None:
    for wing in building.wings:
        box, at = surface.cells(*wing.bounds)
        first, second, _, last = shapely.get_coordinates(wing)[:4]
        long, short = sorted((second - first, last - first), key=lambda side: -np.linalg.norm(side))
        from_gable, from_eaves = (
            np.linalg.norm(side) * (0.5 - np.abs((at - first) @ side / (side @ side) - 0.5)) for side in (long, short)
        )
        from_wall = np.minimum(from_gable, from_eaves)
        roof = building.height + building.pitch * (from_wall if building.hipped else from_eaves)
        shows = (from_wall >= 0) & (roof > surface.heights[box])
        surface.heights[box][shows] = roof[shows]
        surface.colours[box][shows] = building.colour


def _shifted(array: Floats, by: Floats) -> Floats:
    matrix = np.column_stack([np.eye(2), by])
    return cv2.warpAffine(array, matrix, array.shape[1::-1], flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


def _light(surface: Surface) -> Floats:
    heights = surface.heights
    south, east = (slope.clip(-1.2, 1.2) for slope in np.gradient(heights, surface.step))
    facing = (_SUN[2] - east * _SUN[0] - south * _SUN[1]) / np.sqrt(1 + east**2 + south**2)
    sunlit = np.ones(heights.shape, dtype=bool)
    for metres in np.arange(2, heights.max() / _SUN[2] / surface.step) * surface.step:
        sunlit &= _shifted(heights, -metres * _SUN[:2] / surface.step) <= heights + metres * _SUN[2]
    direct = (facing.clip(0) * sunlit / _SUN[2])[..., None]
    return np.asarray(surface.colours * (SKY_LIGHT + direct * (1 - SKY_LIGHT)), dtype=np.float32)


def _lean(surface: Surface, lit: Floats, built: Mask) -> Floats:
    """Stack slices of the surface from the ground up, each moved a little further, so that walls show."""
    rise = surface.step / np.linalg.norm(_LEAN)
    seen = lit.copy()
    for level in np.arange(0, surface.heights.max(), rise):
        wall = built & (surface.heights >= level + rise)
        move = _LEAN * level / surface.step
        solid = _shifted((surface.heights >= level).astype(np.uint8), move) > 0
        seen[solid] = _shifted(np.where(wall[..., None], np.array(_WALLS, dtype=np.float32), lit), move)[solid]
    return seen
