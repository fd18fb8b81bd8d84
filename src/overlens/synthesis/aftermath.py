"""Paint what a disaster leaves on a rendered town. Shapes are in metres, as the town's are."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Pixels, Shapes
from overlens.synthesis.noise import smooth_noise

_FRACTION_BITS = 4


class Canvas:
    def __init__(self, pixels: Pixels, side: float, rng: np.random.Generator) -> None:
        self.pixels, self.rng = pixels.copy(), rng
        self.zoom = len(pixels) / side

    def grain(self, metres: float) -> Floats:
        """Return smooth noise of about unit strength, with blobs this wide."""
        return smooth_noise(len(self.pixels), metres * self.zoom, self.rng)

    def cover(self, shapes: Sequence[Any] | Shapes, blur_m: float = 0.2) -> Floats:
        """Return how much of each pixel the shapes cover, from 0 to 1."""
        mask = np.zeros(self.pixels.shape[:2], dtype=np.uint8)
        for part in shapely.get_parts(np.array(shapes, dtype=object)):
            self._fill(mask, [shapely.get_coordinates(ring) for ring in shapely.get_rings(part)], (255,))
        return cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), blur_m * self.zoom)

    def wash(self, colours: Any, opacity: Floats) -> None:
        """Lay one colour, or an image, over the picture."""
        share, paint = opacity.clip(0, 1).astype(np.float32)[..., None], np.asarray(colours, dtype=np.float32)
        self.pixels = (self.pixels + (paint - self.pixels) * share).clip(0, 255).astype(np.uint8)

    def strew(self, centres: Floats, longest: float, colours: Floats, *, angle: float | None = None) -> None:
        """Drop boards and sheets, each with its shadow, at any angle or near a given one."""
        rng, count = self.rng, len(centres)
        turns = rng.uniform(0, np.pi, count) if angle is None else rng.normal(angle, 0.25, count)
        halves = np.column_stack([rng.uniform(0.2, 1, count) * longest, rng.uniform(0.15, 0.8, count) ** 2]) / 2
        corners = (halves[:, None] * [(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ (1, 1j) * np.exp(1j * turns)[:, None]
        boards = centres[:, None] + np.dstack([corners.real, corners.imag])
        paints = colours[rng.integers(len(colours), size=count)] * rng.uniform(0.8, 1.1, (count, 1))
        for board, paint in zip(boards, paints.tolist(), strict=True):
            self._fill(self.pixels, [board - (0.25, 0.35)], (52, 50, 48))
            self._fill(self.pixels, [board], paint)

    def points_in(self, shape: Any, per_m2: float) -> Floats:
        low, high = np.reshape(shape.bounds, (2, 2))
        points = self.rng.uniform(low, high, (int(np.prod(high - low) * per_m2) + 1, 2))
        return np.asarray(points[shapely.contains_xy(shape, *points.T)])

    def _fill(self, image: Pixels, rings: list[Floats], colour: Sequence[float]) -> None:
        points = [((ring * self.zoom - 0.5) * 2**_FRACTION_BITS).astype(np.int32) for ring in rings]
        cv2.fillPoly(image, points, colour, cv2.LINE_AA, _FRACTION_BITS)
