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

ROOM = 1.3  # a stored cut-out is this much wider than what the network sees, to turn and shift it in

_WITHOUT_BEFORE, _WITHOUT_FURTHER_BANDS = 0.25, 0.2  # shares of the samples
_STRETCH_LIMITS = np.array([[12.0] * 3, [215.0] * 3])  # those of a typical 8-bit scene


class Sample(NamedTuple):
    file: Path
    start: int
    shape: tuple[int, ...]
    label: int
    place: str
    area: float

    def load(self) -> Pixels:
        return np.fromfile(self.file, np.uint8, np.prod(self.shape), offset=self.start).reshape(self.shape)


class Batch(NamedTuple):
    images: Floats  # (batch, bands, side, side), normalised
    labels: Ids
    log_oversampling: Floats  # for each class


class Pool:
    """Samples, with rare classes drawn more often: each class in proportion to its count to the power `balance`."""

    def __init__(self, samples: Sequence[Sample], classes: int, balance: float) -> None:
        self.samples = samples
        labels = np.array([sample.label for sample in samples])
        boosts = np.bincount(labels, minlength=classes).clip(1) ** (balance - 1.0)
        self.log_oversampling = np.log(boosts / boosts[labels].mean()).astype(np.float32)
        self._ends = np.cumsum(boosts[labels])

    def draw(self, count: int, rng: np.random.Generator) -> list[Sample]:
        return [self.samples[i] for i in np.searchsorted(self._ends, rng.random(count) * self._ends[-1])]


@dataclass(frozen=True)
class Batcher:
    side: int
    batch: int
    colour: float
    paired: bool  # the bands are before, after and a footprint
    normalise: Callable[[Pixels], Floats]

    def draw(self, pool: Pool, rng: np.random.Generator) -> Batch:
        """Return flipped, turned, scaled and recoloured samples."""
        chosen = pool.draw(self.batch, rng)
        vary = self._varied_pair if self.paired else self._varied_site
        images = np.stack([self.normalise(vary(sample.load(), rng)) for sample in chosen])
        return Batch(images, np.array([sample.label for sample in chosen]), pool.log_oversampling)

    def plain(self, sample: Sample) -> Pixels:
        """Return a sample as prediction would cut it."""
        return self._warp(sample.load(), np.eye(2), np.zeros(2))

    def _varied_site(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        further = pixels[..., 3:] * (rng.random() > _WITHOUT_FURTHER_BANDS)
        pixels = np.dstack([self._recoloured(pixels[..., :3], rng), further])
        return self._warp(pixels, _turn(rng), rng.normal(0, 0.025, 2))

    def _varied_pair(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        turn, centre = _turn(rng), rng.normal(0, 0.02, 2)

        def warp(bands: Pixels) -> Pixels:
            return self._warp(bands, turn, centre + rng.normal(0, 0.012, 2))  # alignment is never exact

        before, after, footprint = pixels[..., :3], pixels[..., 3:6], pixels[..., 6]
        shown = before.any() and rng.random() > _WITHOUT_BEFORE
        before = warp(self._recoloured(before, rng)) if shown else np.zeros((self.side, self.side, 3), dtype=np.uint8)
        return cv2.merge([before, warp(self._recoloured(after, rng)), warp(footprint)])

    def _recoloured(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        pixels = np.ascontiguousarray(pixels)
        imaged = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)  # no data stays black, as in prediction
        return cv2.copyTo(vary_colours(pixels, _STRETCH_LIMITS, self.colour, rng), imaged)

    def _warp(self, pixels: Pixels, turn: Floats, shift: Floats) -> Pixels:
        """`shift` is in widths of the stored cut-out."""
        stored = len(pixels)
        linear = turn * stored / ROOM / self.side
        matrix = np.column_stack([linear, (stored - 1) / 2 + shift * stored - linear @ np.full(2, (self.side - 1) / 2)])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        warp = partial(cv2.warpAffine, M=matrix, dsize=(self.side,) * 2, flags=flags, borderMode=cv2.BORDER_REFLECT)
        return four_bands_at_a_time(warp, pixels)


def _turn(rng: np.random.Generator) -> Floats:
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    cos, sin = np.cos(angle), np.sin(angle)
    return np.asarray(np.array([[cos, -sin], [sin, cos]]) * np.exp(rng.normal(0, 0.09)) * (rng.choice((-1, 1)), 1))
