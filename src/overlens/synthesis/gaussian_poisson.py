"""The Gaussian-Poisson equation of GP-GAN (Wu et al.), solved coarse to fine. Arrays are (bands, rows, cols) float32.

The unknown is the change to the background, so that the background's own detail never passes through the pyramid.
"""

import math

import cv2
import numpy as np

from overlens.arrays import Floats

COLOUR_WEIGHT = 1.0  # as published
_GAUSSIAN_TAP = float(cv2.getGaussianKernel(3, 0.5)[0, 0])  # the outer one of three


def solve(across: Floats, down: Floats, guide: Floats, weight: float = COLOUR_WEIGHT) -> Floats:
    """Return the image whose forward differences are nearest to these, and whose blurred colours are the guide's.

    With D the differences, v their targets and G a small Gaussian: (D'D + weight G) y = D'v + weight G guide.
    The edges reflect, which makes both operators diagonal under the DCT. Both sides must be even.
    """
    across, down = across - np.diff(guide, axis=2), down - np.diff(guide, axis=1)
    unmet = np.zeros_like(guide)
    unmet[:, :, 1:] = across
    unmet[:, :, :-1] -= across
    unmet[:, 1:] += down
    unmet[:, :-1] -= down
    rows, cols = (2 - 2 * np.cos(np.arange(side, dtype=np.float32) * (np.pi / side)) for side in guide.shape[1:])
    spectrum = rows[:, None] + cols + np.outer(weight * (1 - _GAUSSIAN_TAP * rows), 1 - _GAUSSIAN_TAP * cols)
    return np.asarray(guide + [cv2.idct(cv2.dct(band) / spectrum) for band in unmet])


def solve_pyramid(pasted: Floats, mask: Floats, guide: Floats, weight: float = COLOUR_WEIGHT) -> Floats:
    """Return a change with the gradients of `pasted` inside the mask, none outside, and the colours of a small guide.

    `pasted` is the change that a plain paste would make. `mask` is (1, rows, cols), from 0 to 1.
    """
    shape, coarsest = pasted.shape[1:], guide.shape[1:]
    doublings = math.ceil(math.log2(max(side / least for side, least in zip(shape, coarsest, strict=True))))
    levels = [np.concatenate([pasted, mask])]
    for doubling in reversed(range(doublings)):
        rows, cols = (min(side, least << doubling) for side, least in zip(shape, coarsest, strict=True))
        levels.append(resize(levels[-1], (rows, cols), cv2.INTER_AREA))

    change, coarser = guide, None
    for level in reversed(levels):
        wanted, inside = _under_mask(level), level[-1] > 0.5
        if coarser is not None:
            # An enlarged solution has lost thin things, and as a guide it would fade them. This puts them back.
            detail = wanted - _under_mask(resize(coarser, inside.shape))
            change = resize(change, inside.shape) + detail * level[-1]
        across = np.diff(wanted, axis=2) * (inside[:, 1:] & inside[:, :-1])
        down = np.diff(wanted, axis=1) * (inside[1:] & inside[:-1])
        change, coarser = solve(across, down, change, weight), level
    return change


def resize(bands: Floats, shape: tuple[int, ...], kernel: int = cv2.INTER_LINEAR) -> Floats:
    return np.stack([cv2.resize(band, shape[::-1], interpolation=kernel) for band in bands])


def _under_mask(level: Floats) -> Floats:
    """Undo the thinning of colours in pixels that the mask, the last band, covers only in part."""
    return np.asarray(level[:-1] / np.maximum(level[-1], 1e-6))
