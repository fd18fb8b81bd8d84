"""Draw batches of crops with a class for each pixel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Pixels, four_bands_at_a_time
from overlens.training.colour import vary_colours
from overlens.training.crops import Chip, place_near, random_turn
from overlens.training.pool import Pool

_PIXELS_A_POINT = 16
_MIRRORED = 0.8  # the share of crops that go on past their chip in its mirror image, and so waste no work
_GRID_CELLS = 5


class Batch(NamedTuple):
    images: Floats  # (batch, bands, side, side), normalised
    points: Floats  # see `point_loss`
    labels: Ids


@dataclass(frozen=True)
class CoverCropper:
    """A chip's ids are its classes counted from 1, with 0 where it is unlabelled."""

    normalise: Callable[[Pixels], Floats]
    crop: int
    batch: int
    zoom: tuple[float, float]
    turns: str
    flips: bool
    grid_distortion: float
    colour: float
    brightness_contrast: float
    noise: float
    mix: float

    def draw(self, chips: Sequence[Chip], pool: Pool, rng: np.random.Generator) -> Batch:
        places = [pool.draw(rng) for _ in range(self.batch)]
        crops = [self._crop(chips[home], point, rng) for home, point in places]
        for (pixels, ids), (other_pixels, other_ids) in pairwise(crops):
            if rng.random() < self.mix:  # things in surroundings that they never have
                corner, sides = (
                    rng.integers(self.crop // 2, size=2),
                    rng.integers(self.crop // 4, self.crop * 3 // 4, 2),
                )
                part = tuple(map(slice, corner, corner + sides))
                pixels[part], ids[part] = other_pixels[part], other_ids[part]
        points, labels = zip(*(self._sample(ids, rng) for _, ids in crops), strict=True)
        return Batch(np.stack([self.normalise(pixels) for pixels, _ in crops]), np.stack(points), np.stack(labels))

    def _crop(self, chip: Chip, point: Floats, rng: np.random.Generator) -> tuple[Pixels, Ids]:
        arrays, zoom = chip.load(), np.exp(rng.uniform(*np.log(self.zoom)))
        linear = random_turn(self.turns, self.flips, rng) * zoom
        to_chip = place_near(point, linear, self.crop, np.array(arrays.ids.shape[::-1]), rng)
        border = cv2.BORDER_REFLECT if rng.random() < _MIRRORED else cv2.BORDER_CONSTANT
        warp = self._warper(to_chip, border, rng)
        # Prediction averages the pixels that it reduces.
        smooth = cv2.GaussianBlur(arrays.pixels, (3, 3), 0.3 * zoom) if zoom > 1.4 else arrays.pixels
        pixels = four_bands_at_a_time(lambda bands: warp(bands, cv2.INTER_LINEAR), smooth)
        return cv2.copyTo(self._recoloured(pixels, chip, rng), warp(arrays.ground, cv2.INTER_NEAREST)), warp(
            arrays.ids, cv2.INTER_NEAREST
        )

    def _warper(self, to_chip: Floats, border: int, rng: np.random.Generator) -> Callable[[Pixels, int], Pixels]:
        side = self.crop
        if not self.grid_distortion or rng.random() < 0.5:
            return lambda array, kernel: cv2.warpAffine(
                array, to_chip, (side, side), flags=kernel | cv2.WARP_INVERSE_MAP, borderMode=border
            )
        # Each row and column of a coarse grid is made wider or narrower.
        knots = np.pad(
            (1 + rng.uniform(-1, 1, (2, _GRID_CELLS)) * self.grid_distortion).cumsum(axis=1), ((0, 0), (1, 0))
        )
        xs, ys = (np.interp(np.arange(side), np.linspace(0, side, _GRID_CELLS + 1), k * side / k[-1]) for k in knots)
        x, y = (np.add(a * xs + c, b * ys[:, None], dtype=np.float32) for a, b, c in to_chip)
        return lambda array, kernel: cv2.remap(array, x, y, kernel, borderMode=border)

    def _recoloured(self, pixels: Pixels, chip: Chip, rng: np.random.Generator) -> Pixels:
        if self.colour:
            pixels = vary_colours(pixels, chip.limits, self.colour, rng)
        if self.brightness_contrast and rng.random() < 0.5:
            gain, lift = rng.uniform(-1, 1, 2) * self.brightness_contrast
            pixels[..., :3] = cv2.LUT(
                pixels[..., :3], (np.arange(256) * (1 + gain) + 255 * lift).clip(0, 255).astype(np.uint8)
            )
        if self.noise and rng.random() < 0.5:
            noise = rng.standard_normal((self.crop, self.crop, 3), np.float32) * self.noise
            pixels[..., :3] = (pixels[..., :3] + noise).clip(0, 255)
        return pixels

    def _sample(self, ids: Ids, rng: np.random.Generator) -> tuple[Floats, Ids]:
        """Choose labelled pixels at random. Of a few scribbles, all are used."""
        count, labelled = self.crop**2 // _PIXELS_A_POINT, np.flatnonzero(ids > 0)
        chosen = labelled[rng.integers(len(labelled), size=count)] if len(labelled) > count else labelled
        points, labels = np.zeros((count, 2), dtype=np.float32), np.full(count, -1)
        points[: len(chosen)] = (np.column_stack(np.divmod(chosen, self.crop)[::-1]) + 0.5) * 2 / self.crop - 1
        labels[: len(chosen)] += ids.ravel()[chosen]
        return points, labels
