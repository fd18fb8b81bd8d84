"""Find the bare ground in a coarse surface model."""

import cv2
import numpy as np

from overlens.arrays import Floats, Mask

CELL_M = 2.05  # not 2, so that no usual pixel size goes into it a whole number of times and a half
_WIDEST_OBJECT_M = 200
_LOWEST_OBJECT_M = 0.3
_STEEPEST_HILL = 0.4  # beyond the general tilt
_SHALLOWEST_PIT_M = 1
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], dtype=np.uint8)


def bare_ground(surface: Floats, cell_m: float) -> Floats:
    """Return the ground's elevation in every cell, under objects and holes (NaN) too.

    >>> slope = np.tile(np.arange(40, dtype=np.float32), (40, 1))
    >>> surface = slope.copy()
    >>> surface[5:30, 5:30] += 6
    >>> bool(np.allclose(bare_ground(surface, 2), slope))
    True
    """
    # Without its tilt, a slope gives the same result as level ground.
    down, across = (_typical(np.diff(surface, axis=axis)) for axis in (0, 1))
    tilt = np.add.outer(np.arange(surface.shape[0]) * down, np.arange(surface.shape[1]) * across)
    level = (surface - tilt).astype(np.float32)
    if not (ground := _is_ground(level, cell_m)).any():
        return np.full(surface.shape, np.nan, dtype=np.float32)
    return np.asarray(_filled(np.where(ground, level, 0), ground.astype(np.float32)) + tilt, dtype=np.float32)


def _typical(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0


def _is_ground(level: Floats, cell_m: float) -> Mask:
    """Shave off ever wider bumps. A hill wears down a little at each step, and an object drops at once."""
    lowest = np.where(np.isnan(level), np.float32(np.inf), level)
    around = cv2.erode(lowest, _NEIGHBOURS)
    # Mismatched photos leave lone pits, and the ground between them would look raised.
    known = ~np.isnan(level) & ~((level < around - _SHALLOWEST_PIT_M) & (around < 1e30))
    lowest[~known] = np.inf
    ground, shaved = known.copy(), level
    for radius in range(1, round(_WIDEST_OBJECT_M / 2 / cell_m) + 2):
        lowest = cv2.erode(lowest, np.ones((3, 3), dtype=np.uint8))
        wider = cv2.dilate(np.where(known, lowest, np.float32(-1e9)), np.ones((2 * radius + 1,) * 2, dtype=np.uint8))
        ground &= shaved - wider < (_STEEPEST_HILL if radius > 1 else _LOWEST_OBJECT_M / CELL_M) * cell_m
        shaved = wider
    return np.asarray(ground)


def _filled(weighted: Floats, weight: Floats) -> Floats:
    """Fill gaps from ever coarser averages of what is known. `weighted` is each value times its weight."""
    known = weighted / np.maximum(weight, np.float32(1e-20))
    if weight.size == 1:
        return np.asarray(known)
    coarse = cv2.pyrUp(_filled(cv2.pyrDown(weighted), cv2.pyrDown(weight)), dstsize=weight.shape[::-1])
    return np.asarray(coarse + (known - coarse) * np.minimum(4 * weight, 1))
