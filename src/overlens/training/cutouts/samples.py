"""Prepared cut-outs, kept in one file on disk, and the batches that are drawn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Pixels, four_bands_at_a_time
from overlens.training.colour import vary_colours
from overlens.training.crops import random_rotation

ROOM = 1.3  # a stored cut-out is this much wider than what the network sees, to turn and shift it in

_WITHOUT_BEFORE, _WITHOUT_FURTHER_BANDS = 0.25, 0.2  # shares of the samples
_MADE_UP_BEFORE = 0.3  # of those that have none
_DESTROYED = 3
_FEW = 30  # a class with fewer labels than this in a group is not oversampled further


class Sample(NamedTuple):
    file: Path
    start: int
    shape: tuple[int, ...]
    label: int
    place: str
    group: str = ""  # such as the disaster
    weight: float = 1
    paired: bool = False  # it has a before-view

    def load(self) -> Pixels:
        return np.fromfile(self.file, np.uint8, np.prod(self.shape), offset=self.start).reshape(self.shape)


class Batch(NamedTuple):
    images: Floats  # (batch, bands, side, side), normalised
    labels: Ids
    log_oversampling: Floats  # (batch, classes)


class Pool:
    """Samples to draw from. Each class of each group is drawn in proportion to its count to the power `balance`."""

    def __init__(self, samples: Sequence[Sample], classes: int, balance: float) -> None:
        self._samples = samples
        self.paired = [sample for sample in samples if sample.paired]
        groups, self._group_of = np.unique([sample.group for sample in samples], return_inverse=True)
        cells = self._group_of, np.array([sample.label for sample in samples])
        counts = np.zeros((len(groups), classes))
        np.add.at(counts, cells, 1)
        boosts = (counts + min(_FEW, len(samples) / 100)) ** (balance - 1)
        self._log_boosts = np.log(boosts).astype(np.float32)
        self._ends = np.cumsum(boosts[cells] * [sample.weight for sample in samples])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[list[Sample], Floats]:
        """Return samples and, for each, the logarithm of how much each class is oversampled in its group."""
        chosen = np.searchsorted(self._ends, rng.random(count) * self._ends[-1])
        return [self._samples[i] for i in chosen], self._log_boosts[self._group_of[chosen]]


@dataclass(frozen=True)
class Batcher:
    side: int
    batch: int
    colour: float
    paired: bool  # the bands are before, after and a footprint
    normalise: Callable[[Pixels], Floats]

    def draw(self, pool: Pool, rng: np.random.Generator) -> Batch:
        """Return flipped, turned, scaled and recoloured samples."""
        chosen, log_oversampling = pool.draw(self.batch, rng)
        varied = (self._varied_pair(s, pool, rng) if self.paired else self._varied_site(s.load(), rng) for s in chosen)
        images = np.stack([self.normalise(pixels) for pixels in varied])
        return Batch(images, np.array([sample.label for sample in chosen]), log_oversampling)

    def plain(self, sample: Sample) -> Pixels:
        return middle(sample.load(), self.side)

    def _varied_site(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        further = pixels[..., 3:] * (rng.random() > _WITHOUT_FURTHER_BANDS)
        pixels = np.dstack([self._recoloured(pixels[..., :3], rng), further])
        return _warp(pixels, self.side, _turn(rng), rng.normal(0, 0.025, 2))

    def _varied_pair(self, sample: Sample, pool: Pool, rng: np.random.Generator) -> Pixels:
        turn, centre = _turn(rng), rng.normal(0, 0.02, 2)

        def warp(bands: Pixels) -> Pixels:
            return _warp(bands, self.side, turn, centre + rng.normal(0, 0.012, 2))  # alignment is never exact

        pixels = sample.load()
        before, after, footprint = pixels[..., :3], pixels[..., 3:6], pixels[..., 6]
        if sample.paired:
            shown = rng.random() > _WITHOUT_BEFORE
        elif shown := bool(pool.paired) and rng.random() < _MADE_UP_BEFORE:
            before = _made_up_before(sample, pixels, pool.paired[rng.integers(len(pool.paired))])
        before = warp(self._recoloured(before, rng)) if shown else np.zeros((self.side, self.side, 3), dtype=np.uint8)
        return cv2.merge([before, warp(self._recoloured(after, rng)), warp(footprint)])

    def _recoloured(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        pixels = np.ascontiguousarray(pixels)
        imaged = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)  # no data stays black, as in prediction
        limits = rng.uniform((5, 140), (45, 250))[:, None] + rng.normal(0, (3, 8), (3, 2)).T  # of some scene's stretch
        return cv2.copyTo(vary_colours(pixels, limits, self.colour, rng), imaged)


def middle(stored: Pixels, side: int) -> Pixels:
    """Return a stored cut-out as prediction would cut it."""
    return _warp(stored, side, np.eye(2), np.zeros(2))


def _warp(pixels: Pixels, side: int, turn: Floats, shift: Floats) -> Pixels:
    """`shift` is in widths of the stored cut-out."""
    stored = len(pixels)
    linear = turn * stored / ROOM / side
    matrix = np.column_stack([linear, (stored - 1) / 2 + shift * stored - linear @ np.full(2, (side - 1) / 2)])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    warp = partial(cv2.warpAffine, M=matrix, dsize=(side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return four_bands_at_a_time(warp, pixels)


def _made_up_before(sample: Sample, pixels: Pixels, donor: Sample) -> Pixels:
    """Return another building's before-view, with this one's roof set into it if that still stands.

    Where all the floods of a data set lack a before-image, a network would learn that having one rules out a flood.
    """
    before = cv2.resize(donor.load()[..., :3], pixels.shape[:2], interpolation=cv2.INTER_LINEAR)
    if sample.label == _DESTROYED:
        return before
    roof = cv2.blur(cv2.dilate(pixels[..., 6], np.ones((3, 3), np.uint8)), (3, 3)).astype(np.float32) / 255
    return cv2.blendLinear(np.ascontiguousarray(pixels[..., 3:6]), before, roof, 1 - roof)


def _turn(rng: np.random.Generator) -> Floats:
    return np.asarray(random_rotation(rng) * np.exp(rng.normal(0, 0.09)) * (rng.choice((-1, 1)), 1))
