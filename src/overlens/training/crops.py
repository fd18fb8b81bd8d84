"""Draw batches of flipped, turned, scaled and recoloured crops from prepared arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Mask, Pixels
from overlens.training.colour import vary_colours

NO_DATA, UNLABELLED, LABELLED, PRESUMED_EMPTY = range(4)

_ON_OBJECTS = 0.75  # the share of crops placed on an object, in a chip that has any
_ANY_SCALE = 0.35  # the share of crops at any scale of the model's range, not near the chip's own


class ChipArrays(NamedTuple):
    pixels: Pixels  # (rows, cols, bands)
    ids: Ids  # uint16
    ground: Ids  # uint8, from NO_DATA to PRESUMED_EMPTY


@dataclass(frozen=True, eq=False)
class Chip:
    """A piece of a labelled scene, at the scale the network works at."""

    load: Callable[[], ChipArrays]
    gsd: float
    objects: Floats  # (n, 2) columns and rows
    anywhere: Floats  # (n, 2) points spread over the labelled ground
    labelled_px: int
    limits: Floats  # see `vary_colours`
    loose: bool


class Batch(NamedTuple):
    images: Floats  # (batch, 3, rows, cols), normalised
    targets: Floats  # (batch, channels, rows, cols)
    known: Floats  # (batch, 1, rows, cols), 1 where the loss counts
    loose: Mask


@dataclass(frozen=True)
class Cropper:
    side: int
    batch: int
    gsd_range: tuple[float, float]
    colour: float
    normalise: Callable[[Pixels], Floats]
    encode: Callable[[Ids], Floats]

    def draw(self, chips: Sequence[Chip], shares: Floats, rng: np.random.Generator) -> Batch:
        """Draw a batch, taking each chip with the probability in `shares`."""
        chosen = [chips[i] for i in rng.choice(len(chips), self.batch, p=shares)]
        images, targets, known = map(np.stack, zip(*(self._crop(chip, rng) for chip in chosen), strict=True))
        return Batch(images, targets, known, np.array([chip.loose for chip in chosen]))

    def _crop(self, chip: Chip, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        arrays = chip.load()
        to_chip = self._place(chip, np.array(arrays.ids.shape[::-1]), rng)

        ground, ids = (warp(array, to_chip, self.side) for array in (arrays.ground, arrays.ids))
        pixels = vary_colours(warp(arrays.pixels, to_chip, self.side, cv2.INTER_CUBIC), chip.limits, self.colour, rng)
        pixels = cv2.copyTo(pixels, ground)  # no data is black, as in prediction
        known = (ground == LABELLED).astype(np.float32)[None]
        return self.normalise(pixels), self.encode(ids), known

    def _place(self, chip: Chip, size: Ids, rng: np.random.Generator) -> Floats:
        """Return the (2, 3) matrix from the crop's pixels to the chip's."""
        finest, coarsest = np.log(self.gsd_range)
        log_zoom = rng.uniform(finest, coarsest) - np.log(chip.gsd) if rng.random() < _ANY_SCALE else 0
        zoom = np.exp(log_zoom + rng.normal(0, 0.08) + rng.normal(0, 0.03, 2))
        linear = random_rotation(rng) * zoom * (rng.choice((-1, 1)), 1)

        points = chip.objects if len(chip.objects) and rng.random() < _ON_OBJECTS else chip.anywhere
        return place_near(points[rng.integers(len(points))], linear, self.side, size, rng)


def place_near(point: Floats, linear: Floats, side: int, size: Ids, rng: np.random.Generator) -> Floats:
    """Return a (2, 3) matrix from a crop's pixels to those of a chip of `size`, such that the crop shows `point`."""
    reach = side * np.sqrt(abs(linear[0, 0] * linear[1, 1] - linear[0, 1] * linear[1, 0])) / 2
    inset = np.minimum(0.9 * reach, size / 2)  # little of the crop is spent outside the chip
    centre = (point + rng.uniform(-0.7, 0.7, 2) * reach).clip(inset, size - inset)
    return np.column_stack([linear, centre - linear @ np.full(2, side / 2)])


def warp(array: Pixels, to_chip: Floats, side: int, kernel: int = cv2.INTER_NEAREST) -> Pixels:
    return cv2.warpAffine(array, to_chip, (side, side), flags=kernel | cv2.WARP_INVERSE_MAP)


def random_turn(turns: str, flips: bool, rng: np.random.Generator) -> Floats:
    """Return a (2, 2) matrix that turns by `any` angle, by `quarter` turns or by `none`, and may flip."""
    turn = np.eye(2) if turns == "none" else random_rotation(rng, 0.5 if turns == "any" else 0)
    return np.asarray(turn * rng.choice((-1, 1), 2) if flips else turn)


def random_rotation(rng: np.random.Generator, any_angle: float = 0.6) -> Floats:
    """Return a (2, 2) matrix that turns by any angle with the chance `any_angle`, and else by quarter turns."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < any_angle else rng.integers(4) * np.pi / 2
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])
