"""Find the shift between two pictures of the same ground, by the directions of their edges.

Fire and flood change colours, and can turn a dark-to-light edge into a light-to-dark one. An edge's direction,
taken modulo a half turn, survives. It also lets a drawing of footprints be compared with a photograph.
"""

from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Mask, Pixels

MAX_SHIFT_M = 24
_REDUCTION = 2
_PEAK_RADIUS = 3
_MIN_PROMINENCE, _MIN_LEAD = 4.6, 1.1


class Edges(NamedTuple):
    spectrum: Floats
    reach: int  # the largest shift that can be found, in reduced pixels


def find_edges(grey: Pixels, valid: Mask | None, gsd: float) -> Edges:
    """Prepare a picture for `measure_shift`. The border of `valid` does not count as an edge."""
    small = cv2.pyrDown(grey)
    across, down = cv2.Sobel(small, cv2.CV_32F, 1, 0), cv2.Sobel(small, cv2.CV_32F, 0, 1)
    across2, down2 = across * across, down * down
    strength = across2 + down2
    # Strong edges all weigh the same, so that a few bright roofs cannot outvote the rest.
    weight = 1 / (strength + np.float32(0.3 * cv2.mean(strength)[0] + 1))
    if valid is not None and not valid.all():
        weight *= cv2.erode(cv2.pyrDown(valid.view(np.uint8) * np.uint8(255)), np.ones((3, 3), np.uint8)) == 255
    directions = cv2.merge([(across2 - down2) * weight, 2 * across * down * weight])
    reach = round(MAX_SHIFT_M / gsd / _REDUCTION) + _PEAK_RADIUS
    below, beside = (cv2.getOptimalDFTSize(max(side, reach + 1) + reach) - side for side in small.shape)
    return Edges(cv2.dft(cv2.copyMakeBorder(directions, 0, below, 0, beside, cv2.BORDER_CONSTANT)), reach)


def measure_shift(first: Edges, second: Edges) -> Floats | None:
    """Return how many columns and rows further on things lie in `second`; None if no shift stands out."""
    reach = first.reach
    lags = np.arange(-reach, reach + 1)
    agreement = cv2.idft(cv2.mulSpectrums(second.spectrum, first.spectrum, 0, conjB=True))[lags][:, lags, 0]
    surface = agreement - cv2.GaussianBlur(agreement, (0, 0), 3)  # streets that run one way agree at any shift
    row, col = map(int, np.unravel_index(surface.argmax(), surface.shape))
    if max(abs(row - reach), abs(col - reach)) > reach - _PEAK_RADIUS:
        return None
    elsewhere = np.ones(surface.shape, dtype=bool)
    elsewhere[row - _PEAK_RADIUS : row + _PEAK_RADIUS + 1, col - _PEAK_RADIUS : col + _PEAK_RADIUS + 1] = False
    rivals, peak = surface[elsewhere], surface[row, col]
    if peak <= max(_MIN_PROMINENCE * rivals.std(), _MIN_LEAD * rivals.max()):
        return None
    # Roofs, trees and ground move a little differently, so the peak's middle is steadier than its top.
    weights = np.where(elsewhere, 0, surface - peak / 2).clip(0)
    return np.array([_REDUCTION * np.average(lags, weights=weights.sum(axis=axis)) for axis in (0, 1)])
