"""Separate touching buildings."""

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Mask

# Each step floods one pixel further, down to the given share of the seed threshold. Because the
# flood has a limit, a pixel's building depends only on what lies near it, and blocks agree.
_LEVELS = (0.8, 0.6, 0.4, 0.2, 0.1, 0, 0, 0, 0, 0, 0, 0)
_MIN_SEED_PX = 4
REACH_PX = len(_LEVELS) + _MIN_SEED_PX


def separate(probabilities: Floats, valid: Mask, body_threshold: float, seed_threshold: float) -> tuple[Ids, Ids]:
    """Grow a seed in the middle of each building outwards until it meets a neighbour or the ground.

    Returns the building id of each pixel and, for each id, bounds that hold it: left, top, right, bottom.
    """
    body, edge, contact = probabilities
    built = (body > body_threshold) & valid
    height = body * (1 - edge) * (1 - contact)
    seeds = ((height > seed_threshold) & built).view(np.uint8)
    # A border of zeros gives every pixel four neighbours.
    ids, stats = map(np.asarray, cv2.connectedComponentsWithStats(np.pad(seeds, 1), connectivity=4)[1:3])
    ids_flat: Ids = ids.ravel()
    height_flat = np.pad(height, 1).ravel()
    dry = np.flatnonzero(np.pad(built, 1))
    ids_flat[dry[stats[ids_flat[dry], cv2.CC_STAT_AREA] < _MIN_SEED_PX]] = 0
    dry = dry[ids_flat[dry] == 0]

    steps = np.array([[-1], [1], [-ids.shape[1]], [ids.shape[1]]])
    for level in _LEVELS:
        reached = dry[height_flat[dry] >= level * seed_threshold]
        around = reached + steps
        highest = np.where(ids_flat[around] > 0, height_flat[around], -1).argmax(axis=0)
        ids_flat[reached] = ids_flat[reached + steps[highest, 0]]
        dry = dry[ids_flat[dry] == 0]

    corners = stats[:, :2] - 1
    return ids[1:-1, 1:-1], np.hstack([corners - len(_LEVELS), corners + stats[:, 2:4] + len(_LEVELS)])
