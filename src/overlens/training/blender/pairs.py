"""Make pairs from unlabelled chips: a photo with a foreign centre pasted on it, and the photo as it was."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.training.colour import vary_colours
from overlens.training.crops import NO_DATA, Chip, random_rotation
from overlens.training.pool import Pool

_MOST_ZOOM = 3  # whole factors only, which shrink several times faster
_FULL_RANGE = np.array([[0.0] * 3, [255.0] * 3])
_OTHER_DATES, _WITH_OBJECTS = 0.6, 0.7


class Batch(NamedTuple):
    images: Floats  # (batch, 4, side, side): the paste and its mask, normalised
    targets: Floats  # (batch, 3, side, side)


class Pair(NamedTuple):
    paste: Pixels  # (side, side, 4), with the mask last
    photo: Pixels


@dataclass(frozen=True)
class Pairer:
    """A chip with six bands is one place on two dates. Its `anywhere` are centres of wholly valid squares of `side`."""

    chips: Sequence[Chip]
    pool: Pool
    side: int
    other_places: float
    normalise: Callable[[Pixels], Floats]

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        pastes, photos = map(np.concatenate, zip(*self.pairs(count, rng), strict=True))
        images, targets = (
            self.normalise(pixels).reshape(4, count, self.side, self.side).swapaxes(0, 1)
            for pixels in (pastes, cv2.cvtColor(photos, cv2.COLOR_RGB2RGBA))
        )
        return Batch(images, targets[:, :3])

    def pairs(self, count: int, rng: np.random.Generator) -> list[Pair]:
        crops = [self._crop(rng) for _ in range(count)]
        return [self._pair(dates, crops[i - 1][0], rng) for i, dates in enumerate(crops)]

    def _crop(self, rng: np.random.Generator) -> list[Pixels]:
        """Return a square of ground on each of its dates, in any order."""
        home, point = self.pool.draw(rng)
        pixels, _, ground = self.chips[home].load()
        side = self.side * int(rng.integers(min(_MOST_ZOOM, min(ground.shape) // self.side)) + 1)
        left, top = (point - rng.integers(side, size=2)).clip(0, np.array(ground.shape[::-1]) - side)
        if (ground[top : top + side, left : left + side] == NO_DATA).any():
            side, (left, top) = self.side, point - self.side // 2
        square = pixels[top : top + side, left : left + side]
        turns, mirror = int(rng.integers(4)), rng.choice((-1, 1))
        dates = (square[..., first : first + 3] for first in rng.permutation(range(0, square.shape[2], 3)))
        small = (cv2.resize(date, (self.side, self.side), interpolation=cv2.INTER_AREA) for date in dates)
        return [np.ascontiguousarray(np.rot90(date, turns)[::mirror]) for date in small]

    def _pair(self, dates: Sequence[Pixels], elsewhere: Pixels, rng: np.random.Generator) -> Pair:
        photo = dates[0]
        if rng.random() < self.other_places:
            centre = elsewhere
        elif len(dates) > 1 and rng.random() < _OTHER_DATES:
            centre = dates[1]
        else:
            centre = vary_colours(photo, _FULL_RANGE, 1, rng)
        mask = _random_mask(self.side, rng)
        if rng.random() < _WITH_OBJECTS:
            # These are in the answer too. Without them, the network would learn to paint out whatever is pasted.
            colours, opacity = _random_objects(mask, rng)
            photo, centre = (_lay(colours, image, opacity) for image in (photo, centre))
        return Pair(cv2.merge([*cv2.split(_lay(centre, photo, mask)), mask]), photo)


def _lay(over: Pixels, under: Pixels, opacity: Pixels) -> Pixels:
    share = opacity * np.float32(1 / 255)
    return cv2.blendLinear(over, under, share, 1 - share)


def _random_mask(side: int, rng: np.random.Generator) -> Pixels:
    """Return a turned rectangle, a convex outline or a branching one, of the size that a piece has in its window."""
    mask, kind = np.zeros((side, side), dtype=np.uint8), rng.integers(3)
    if kind == 0:
        points = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (1, rng.uniform(0.3, 1)) @ random_rotation(rng)
    else:
        points = rng.normal(size=(rng.integers(4, 10), 2))
    extent = side * (rng.uniform(0.6, 0.72, 2) if rng.random() < 0.75 else rng.uniform(0.2, 0.75, 2))
    stroke = int(extent.min() * rng.uniform(0.2, 0.45)) if kind == 2 else 0
    corners = (((points - points.min(0)) / np.ptp(points, axis=0) - 0.5) * (extent - stroke) + side / 2).astype(
        np.int32
    )
    if stroke:
        cv2.polylines(mask, [corners], False, 255, stroke, cv2.LINE_AA)
    else:
        cv2.fillConvexPoly(mask, cv2.convexHull(corners), 255, cv2.LINE_AA)
    return mask


def _random_objects(mask: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Return the colours and opacity of strokes, from blades and shadows to roofs, that clear the mask's rim."""
    clear = cv2.erode((mask == 255).view(np.uint8), np.ones((3, 3), dtype=np.uint8), iterations=int(rng.integers(1, 5)))
    colours, opacity = np.zeros((*mask.shape, 3), dtype=np.uint8), np.zeros_like(mask)
    if len(places := np.flatnonzero(clear)):
        for ends in places[rng.integers(len(places), size=(rng.integers(1, 6), 2))].tolist():
            start, end = (divmod(place, len(mask))[::-1] for place in ends)
            kind, width, strength = rng.random(3).tolist()
            colour = (240, 240, 240) if kind < 0.4 else (10, 12, 20) if kind < 0.8 else rng.uniform(30, 230, 3).tolist()
            cv2.line(colours, start, end, colour, int(3 + 20 * width**4))
            cv2.line(opacity, start, end, 60 + 195 * strength, int(1 + 20 * width**4))
    return colours, cv2.GaussianBlur(opacity * clear, (3, 3), 0.5)
