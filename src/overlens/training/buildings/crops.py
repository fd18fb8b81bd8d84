"""Draw batches of flipped, turned, scaled, slanted and recoloured crops of buildings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Mask, Pixels
from overlens.tasks.buildings.targets import encode, encode_offsets
from overlens.training.buildings import slant
from overlens.training.colour import vary_colours
from overlens.training.crops import LABELLED, Chip, place_near, random_rotation, warp

_ON_OBJECTS = 0.75  # the share of crops placed on an object, in a chip that has any
_ANY_SCALE = 0.35  # the share of crops at any scale of the model's range, not near the chip's own
_LOOK_WITHHELD = 0.2  # the share of crops whose look the network is not told, as it is often unknown
_HEIGHTS_M = (1.5, 6)  # of the walls that slanting raises
_SMALL_PX, _MOST_WEIGHT = 600, 5
_SURROUND = np.ones((7, 7), dtype=np.uint8)


class Sample(NamedTuple):
    """A chip, and what else is known of it."""

    chip: Chip
    areas: Floats  # in pixels, for each id from 1
    lean: Floats | None = None
    offsets: Floats | None = None  # (ids, 2) from roof to base, in pixels


class Batch(NamedTuple):
    images: Floats  # (batch, bands, rows, cols), normalised
    targets: Floats  # (batch, 6, rows, cols): the three maps, each pixel's weight, and the offset or NaN
    known: Floats  # (batch, 1, rows, cols), 1 where the labels count
    taught: Floats  # (batch, 3 or 0, rows, cols): the teacher's maps
    loose: Mask


@dataclass(frozen=True)
class Cropper:
    side: int
    batch: int
    gsd_range: tuple[float, float]
    as_input: Callable[[Pixels, Floats], Floats]  # from pixels and their lean
    colour: float = 0
    slanted: float = 0  # the share of crops
    small: float = 0  # a small building's pixels weigh as its area to minus this power
    teacher: Callable[[Pixels, Floats, np.random.Generator], Floats] | None = None

    def draw(self, samples: Sequence[Sample], shares: Floats, rng: np.random.Generator) -> Batch:
        """Draw a batch, taking each sample with the probability in `shares`."""
        crops = (self._crop(samples[i], rng) for i in rng.choice(len(samples), self.batch, p=shares))
        return Batch(*map(np.stack, zip(*crops, strict=True)))

    def _crop(self, sample: Sample, rng: np.random.Generator) -> tuple[Floats, Floats, Floats, Floats, Mask]:
        chip, arrays = sample.chip, sample.chip.load()
        to_chip = self._place(chip, np.array(arrays.ids.shape[::-1]), rng)
        to_crop, zoom = np.linalg.inv(to_chip[:, :2]), np.sqrt(abs(np.linalg.det(to_chip[:, :2])))
        ground, ids = (warp(array, to_chip, self.side) for array in (arrays.ground, arrays.ids))
        pixels = warp(arrays.pixels, to_chip, self.side, cv2.INTER_CUBIC)
        own = lean = np.zeros(2) if sample.lean is None else zoom * to_crop @ sample.lean
        offsets = np.full((len(sample.areas), 2), np.nan) if sample.offsets is None else sample.offsets @ to_crop.T

        slanted = rng.random() < self.slanted
        if slanted:
            lean = slant.steeper(own, rng)
            # Loose labels are not on the roofs, and a band of heights has no walls to show.
            if not chip.loose and pixels.shape[2] == 3:
                move = np.round((lean - own) * rng.uniform(*_HEIGHTS_M) / (chip.gsd * zoom))
                (pixels, ids), offsets = slant.raise_walls(pixels, ids, move, rng), offsets - move
        pixels = cv2.copyTo(pixels, ground)  # no data is black, as in prediction
        taught = self.teacher(pixels, lean, rng) if self.teacher else np.empty((0, *ids.shape), dtype=np.float32)
        if slanted:
            pixels = slant.blur(pixels, own, lean, chip.gsd * zoom)
        pixels = cv2.copyTo(vary_colours(pixels, chip.limits, self.colour, rng), ground)

        weights = np.clip((_SMALL_PX * zoom**2 / sample.areas.clip(1)) ** self.small, 1, _MOST_WEIGHT)
        weight = cv2.dilate(np.append(1, weights).astype(np.float32)[ids], _SURROUND)
        targets = np.concatenate([encode(ids), weight[None], encode_offsets(ids, offsets)])
        # Labels that name no roof may mean the roof or the base, so after slanting they may slide to either.
        loose = np.array(chip.loose or (slanted and sample.offsets is None))
        image = self.as_input(pixels, lean * (rng.random() >= _LOOK_WITHHELD))
        return image, targets, (ground == LABELLED).astype(np.float32)[None], taught, loose

    def _place(self, chip: Chip, size: Ids, rng: np.random.Generator) -> Floats:
        """Return the (2, 3) matrix from the crop's pixels to the chip's."""
        finest, coarsest = np.log(self.gsd_range)
        log_zoom = rng.uniform(finest, coarsest) - np.log(chip.gsd) if rng.random() < _ANY_SCALE else 0
        zoom = np.exp(log_zoom + rng.normal(0, 0.08) + rng.normal(0, 0.03, 2))
        linear = random_rotation(rng) * zoom * (rng.choice((-1, 1)), 1)

        points = chip.objects if len(chip.objects) and rng.random() < _ON_OBJECTS else chip.anywhere
        return place_near(points[rng.integers(len(points))], linear, self.side, size, rng)
