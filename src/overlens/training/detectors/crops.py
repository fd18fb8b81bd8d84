"""Draw batches of crops with their boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Mask, Pixels
from overlens.boxes import bounds_of, corners_of, from_bounds, from_corners, longest_sides
from overlens.training.colour import vary_colours
from overlens.training.crops import LABELLED, PRESUMED_EMPTY, UNLABELLED, Chip, place_near, random_turn, warp
from overlens.training.detectors.base import GROUND_STRIDE
from overlens.training.pool import Pool

_LEAST_VISIBLE, _LEAST_PX = 0.5, 3
_PRESUMED_BESIDE_LABELS = 0.1  # the share of crops with a label in which the other ground counts


class ChipObjects(NamedTuple):
    points: Floats  # (n, k, 2): each box's corners if boxes are oriented, and else points around the object
    classes: Ids
    counted: Mask  # the others are neither object nor ground
    own: Mask  # those that this chip's pass has to find
    shaped: bool  # whether their shapes are known, so that their boxes stay tight at any angle
    partial: bool  # whether others, even next to these, may have been passed over


Place: TypeAlias = tuple[Chip, ChipObjects, Floats]  # the last is a point for a crop to show


class Batch(NamedTuple):
    images: Floats  # (batch, 3, side, side), normalised
    objects: Floats  # see `BoxNetwork.loss`
    ground: Ids


@dataclass(frozen=True)
class BoxCropper:
    side: int
    batch: int
    longest: float  # a longer object is a coarser pass's to find
    oriented: bool
    hide_unlabelled: bool
    normalise: Callable[[Pixels], Floats]
    zoom: float
    turns: str
    flips: bool
    colour: float
    grey: float
    box_jitter: float

    def draw(
        self,
        chips: Sequence[tuple[Chip, ChipObjects]],
        pool: Pool,
        rng: np.random.Generator,
        given: Sequence[Place] = (),
    ) -> Batch:
        """Take crops at the `given` places, and the rest of the batch from the pool."""
        drawn = [(*chips[home], point) for home, point in (pool.draw(rng) for _ in range(self.batch - len(given)))]
        images, rows, ground = zip(*(self._crop(*place, rng) for place in (*drawn, *given)), strict=True)
        objects = np.tile(np.array([0, 0, 1, 1, 0, -1], dtype=np.float32), (self.batch, max(1, *map(len, rows)), 1))
        for padded, own in zip(objects, rows, strict=True):
            padded[: len(own)] = own
        return Batch(np.stack(images), objects, np.stack(ground))

    def _crop(
        self, chip: Chip, objects: ChipObjects, point: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Ids]:
        arrays = chip.load()
        turns = self.turns if self.turns != "auto" else "any" if objects.shaped else "quarter"
        linear = random_turn(turns, self.flips, rng) * self.zoom ** rng.uniform(-1, 1)
        to_chip = place_near(point, linear, self.side, np.array(arrays.ground.shape[::-1]), rng)
        boxes, wanted, doubtful = self._boxes(objects, to_chip)
        rows = np.column_stack([self._jittered(boxes[wanted], rng), objects.classes[wanted]])

        # OpenCV counts from the centres of pixels, and boxes from their corners.
        to_chip[:, 2] += linear.sum(axis=1) / 2 - 0.5
        ground = warp(arrays.ground, to_chip, self.side)
        pixels = warp(arrays.pixels, to_chip, self.side, cv2.INTER_LINEAR)
        if self.colour:
            pixels = vary_colours(pixels, chip.limits, self.colour, rng)
        if rng.random() < self.grey:
            pixels = cv2.transform(pixels, np.full((3, 3), 1 / 3))
        shown = (ground > 0).view(np.uint8)
        if objects.partial:
            # Objects keep company, and the ground beside a label is drawn far more often than the rest.
            doubted = wanted.any() and rng.random() > _PRESUMED_BESIDE_LABELS
            ground[ground >= LABELLED] = UNLABELLED if doubted else PRESUMED_EMPTY
            _fill(ground, np.add(boxes[wanted], (0, 0, 4, 4, 0)), PRESUMED_EMPTY)  # even a box can hold a neighbour
        # Only the middle of a large object is spared: its parts must not be taken for smaller ones.
        spared = boxes[doubtful]
        spared[:, 2:4] = spared[:, 2:4].clip(max=self.longest / 2)
        _fill(ground, spared, UNLABELLED)
        if self.hide_unlabelled:
            shown &= _fill((ground != UNLABELLED).view(np.uint8), boxes[wanted], 1)
        cells = slice(GROUND_STRIDE // 2, None, GROUND_STRIDE)
        return self.normalise(cv2.copyTo(pixels, shown)), rows, ground[cells, cells]

    def _boxes(self, objects: ChipObjects, to_chip: Floats) -> tuple[Floats, Mask, Mask]:
        """Return the objects' boxes in the crop, which of them to learn, and which others show in it."""
        points = (objects.points - to_chip[:, 2]) @ np.linalg.inv(to_chip[:, :2]).T
        whole = from_corners(points) if self.oriented else from_bounds(np.hstack([points.min(1), points.max(1)]))
        bounds = bounds_of(whole)
        inside = from_bounds(bounds.clip(0, self.side))
        visible = inside[:, 2:4].prod(axis=1) / (bounds[:, 2:] - bounds[:, :2]).prod(axis=1).clip(1e-6)
        lengths = longest_sides(whole)
        wanted = objects.counted & (visible >= _LEAST_VISIBLE) & (lengths >= _LEAST_PX) & (lengths <= self.longest)
        boxes = whole if self.oriented else np.where(lengths[:, None] <= self.longest, inside, whole)
        boxes[:, 2:4] = boxes[:, 2:4].clip(1)
        return boxes, wanted, ~wanted & (visible > 0)

    def _jittered(self, boxes: Floats, rng: np.random.Generator) -> Floats:
        moves = rng.uniform(-self.box_jitter, self.box_jitter, (len(boxes), 4)) * boxes[:, [2, 3, 2, 3]]
        return np.column_stack([boxes[:, :4] + moves, boxes[:, 4]])


def _fill(raster: Ids, boxes: Floats, value: int) -> Ids:
    for corners in corners_of(boxes).round().astype(np.int32):
        cv2.fillConvexPoly(raster, corners, (value,))
    return raster
