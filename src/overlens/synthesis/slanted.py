"""Render one district as a satellite sees it from any look."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import rasterio.features
from affine import Affine

from overlens.arrays import Floats, Pixels
from overlens.imagery.look import Look
from overlens.synthesis.district import District
from overlens.synthesis.noise import smooth_noise
from overlens.synthesis.rays import shadow_heights, trace
from overlens.synthesis.render import SKY_LIGHT, build, lay_ground, plant

GSD = 0.5  # of the delivered image, whatever the sensor resolved
_STEP = GSD / 2
# Degrees off nadir and the metres resolved there, close to those of SpaceNet 4's collects.
_RESOLUTIONS = (7, 20, 30, 40, 45, 50, 54), (0.51, 0.55, 0.62, 0.8, 0.97, 1.27, 1.67)
_BLUR = 0.58  # a standard deviation in the sensor's pixels; it leaves a fifth of the contrast at their Nyquist limit
_HAZE = np.array([128, 138, 156], dtype=np.float32)
_WALLS = np.array([(205, 200, 188), (170, 160, 144), (146, 92, 74), (124, 124, 126), (92, 108, 124), (222, 222, 220)])
_STOREY = 3.0
_SHADOW_SLACK = 0.4  # metres, for the rounding of cells in turning them


class Sky(NamedTuple):
    sun_azimuth: float
    sun_elevation: float
    haze: float  # optical depth, straight down


def resolution(angle: float) -> float:
    """Return the metres that the sensor resolves: the geometric mean of those along and across the look.

    >>> resolution(7), resolution(54)
    (0.51, 1.67)
    """
    return float(np.interp(angle, *_RESOLUTIONS))


class Diorama:
    """A district's heights and colours, painted once for all its views."""

    def __init__(self, district: District, rng: np.random.Generator) -> None:
        town, side = district.town, 2 * round(district.town.side / GSD)
        surface = lay_ground(town, side, rng)
        plant(surface, town.trees, rng)
        surface.colours *= rng.uniform(0.8, 1.2) * rng.uniform((0.95, 0.96, 0.9), (1.15, 1.04, 1.08))
        canopy = surface.heights.copy()
        solids = [*town.buildings, *district.fixtures]
        for solid in solids:
            build(surface, solid)
        grain, stains, self._leaves = (smooth_noise(side, metres / _STEP, rng) for metres in (0.8, 4, 1.2))
        self._heights = surface.heights
        self._colours = (surface.colours * (1 + 0.05 * grain + 0.05 * stains)[..., None]).reshape(-1, 3)

        numbered = [(solid.footprint, number) for number, solid in enumerate(town.buildings, 1)]
        owners = np.zeros((side, side), dtype=np.int32)
        if numbered:
            rasterio.features.rasterize(numbered, out=owners, transform=Affine.scale(_STEP))
        self._owners = np.where(self._heights > canopy, owners, 0)
        count = len(numbered) + 1
        self._walls = _WALLS[rng.integers(len(_WALLS), size=count)] * rng.uniform(0.8, 1.1, (count, 1))
        self._glazed = np.where(grain > -0.4, np.float32(0.5), np.float32(1))

        south, east = (slope.clip(-1.2, 1.2) for slope in np.gradient(self._heights, np.float32(_STEP)))
        self._up = _unit(np.dstack([-east, -south, np.ones_like(east)]))
        south, east = np.gradient(cv2.GaussianBlur(self._heights, (0, 0), 1.5))
        self._outward = _unit(np.dstack([-east, -south, np.zeros_like(east)]))

    def render(self, look: Look, sky: Sky, rng: np.random.Generator) -> Pixels:
        """Return an RGB image with pixels of `GSD` metres."""
        radiance = cv2.resize(self._radiance(look, sky), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        # Up to 0.8 when looking against the sun, and down to -0.8 with it.
        against = math.sin(math.radians(look.angle)) * math.cos(math.radians(look.azimuth - sky.sun_azimuth))
        clear = math.exp(-sky.haze * (1 + 0.6 * max(against, 0)) / math.cos(math.radians(look.angle)))
        image = (radiance * clear + _HAZE * (1 - clear)) * (1 - 0.3 * max(against, -0.3))

        spread = _point_spread(look)
        noise = rng.standard_normal((*image.shape[:2], 1), dtype=np.float32)
        noise = noise + 0.5 * rng.standard_normal(image.shape, dtype=np.float32)
        image += noise * ((1.5 + 2.5 * max(against, 0)) / np.linalg.norm(spread))  # its strength after the blur
        return np.asarray(cv2.filter2D(image, -1, spread).round().clip(0, 255), dtype=np.uint8)

    def _radiance(self, look: Look, sky: Sky) -> Floats:
        sun = _unit(np.array([*Look(90 - sky.sun_elevation, sky.sun_azimuth).lean, 1], dtype=np.float32))[0]
        ceiling = shadow_heights(self._heights / _STEP, sky.sun_azimuth, sky.sun_elevation) * _STEP - _SHADOW_SLACK
        # Eroding keeps a lit roof's rim from the shadow of its own rounded edge. A wall takes that of the ground by it.
        shadows, front_shadows = (cv2.erode(ceiling, np.ones((3, 3)), iterations=cells) for cells in (1, 2))
        direct = (self._up @ sun).clip(0) * (self._heights >= shadows).ravel()
        hits = trace(self._heights / _STEP, look)
        colours, direct = self._colours.take(hits.cells, axis=0), direct.take(hits.cells)

        wall = ~np.isnan(hits.up_wall)
        cells, heights = hits.cells[wall], hits.up_wall[wall] * _STEP
        owners = self._owners.take(cells)
        windows = np.where(np.abs(heights % _STOREY - 1.7) < 0.65, self._glazed.take(cells), 1)
        leaves = 0.75 + 0.15 * self._leaves.ravel()[wall.ravel()]  # or the side of a vehicle
        built = (owners > 0)[:, None]
        colours[wall] = np.where(built, self._walls[owners] * windows[:, None], colours[wall] * leaves[:, None])
        direct[wall] = (self._outward[cells] @ sun).clip(0) * (heights >= front_shadows.take(cells))

        exposed = (direct / max(sun[2], 0.6)).clip(max=1.35)
        return np.asarray(colours * cv2.merge([share + exposed * (1 - share) for share in SKY_LIGHT.tolist()]))


def _unit(vectors: Floats) -> Floats:
    """Return (..., 3) vectors as an (n, 3) array, each of length one."""
    flat = vectors.reshape(-1, 3)
    return np.asarray(flat / (np.sqrt(np.einsum("ij,ij->i", flat, flat))[:, None] + 1e-9))


def _point_spread(look: Look) -> Floats:
    """Return the sensor's blur as a kernel. It is longer along the look, where a pixel meets the ground aslant."""
    sigma, stretch = _BLUR * resolution(look.angle) / GSD, math.cos(math.radians(look.angle)) ** -0.5
    reach = math.ceil(3 * sigma * stretch)
    down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    x, y = Look(45, look.azimuth).lean
    along, across = (right * x + down * y) / stretch, (right * y - down * x) * stretch
    kernel = np.exp(-(along**2 + across**2) / (2 * sigma**2))
    return np.asarray(kernel / kernel.sum(), dtype=np.float32)
