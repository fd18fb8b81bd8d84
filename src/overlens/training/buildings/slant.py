"""Make a crop look as if it had been taken from further off nadir."""

import math

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Pixels

_STEEPEST = 54  # degrees
_BLUR_M = 0.24  # the spread, as a standard deviation, of a point in a sharp satellite's view from straight above


def steeper(lean: Floats, rng: np.random.Generator) -> Floats:
    """Return a lean from this one's angle up to the steepest, in about its direction."""
    slant = math.tan(rng.uniform(math.atan(np.hypot(*lean)), max(math.radians(_STEEPEST), math.atan(np.hypot(*lean)))))
    heading = lean + rng.normal(0, 0.15, 2)
    return np.asarray(heading * slant / np.hypot(*heading))


def raise_walls(pixels: Pixels, ids: Ids, move: Floats, rng: np.random.Generator) -> tuple[Pixels, Ids]:
    """Move every roof by `move` pixels, right and down, and fill the way with wall."""

    def moved(array: Pixels, share: float) -> Pixels:
        matrix = np.column_stack([np.eye(2), np.round(share * move)])
        return cv2.warpAffine(array, matrix, ids.shape[::-1], flags=cv2.INTER_NEAREST)

    roofs, leaning = (ids > 0).view(np.uint8), pixels.copy()
    walls = (0.3 * pixels + rng.uniform(10, 150)).astype(np.uint8)
    for share in np.linspace(0, 1, int(np.abs(move).max()) + 1):
        cv2.copyTo(moved(walls, share), moved(roofs, share), leaning)
    cv2.copyTo(moved(pixels, 1), moved(roofs, 1), leaning)
    return leaning, moved(ids, 1)


def blur(pixels: Pixels, old: Floats, new: Floats, gsd: float) -> Pixels:
    """Add the blur that the `new` lean has over the `old`.

    The range grows as 1 / cos, and along the look the ground is foreshortened by as much again.
    """
    was, now = (1 + float(lean @ lean) for lean in (old, new))
    along, across = (max(0.1, _BLUR_M / gsd * math.sqrt(max(0, now**power - was**power))) for power in (2, 1))
    reach = math.ceil(2.5 * along)
    down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    turned = (right + 1j * down) * np.exp(-1j * math.atan2(new[1], new[0]))
    kernel = np.exp(-0.5 * ((turned.real / along) ** 2 + (turned.imag / max(across, 0.4)) ** 2))
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())
