"""Turn pixels into what a network takes."""

from collections.abc import Sequence

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels


def normalise(pixels: Pixels, mean: Sequence[float], std: Sequence[float]) -> Floats:
    """Turn (rows, cols, bands) uint8 into the (bands, rows, cols) float32 that a network takes."""
    planes = np.empty((len(mean), *pixels.shape[:2]), dtype=np.float32)
    for plane, band, centre, spread in zip(planes, cv2.split(pixels), mean, std, strict=True):
        cv2.LUT(band, ((np.arange(256) / 255 - centre) / spread).astype(np.float32), plane)
    return planes


def padded(pixels: Pixels, step: int) -> Pixels:
    """Add black to make an image's sides multiples of `step`."""
    return np.pad(pixels, ((0, -len(pixels) % step), (0, -pixels.shape[1] % step), (0, 0)))


def padded_batch(pixels: Pixels, step: int, mean: Sequence[float], std: Sequence[float]) -> Floats:
    """Return a batch of one padded image."""
    return normalise(padded(pixels, step), mean, std)[None]
