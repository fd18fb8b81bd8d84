"""Separate touching buildings."""

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Mask
from overlens.models.dense import MAPS

# Each step floods one pixel further, down to the given share of the seed threshold. Because the
# flood has a limit, a pixel's building depends only on what lies near it, and blocks agree.
_LEVELS = (0.8, 0.6, 0.4, 0.2, 0.1, 0, 0, 0, 0, 0, 0, 0)
_MIN_SEED_PX = 4
REACH_PX = len(_LEVELS) + _MIN_SEED_PX


def separate(probabilities: Floats, valid: Mask, body_threshold: float, seed_threshold: float) -> Ids:
    """Grow a seed in the middle of each building until it meets a neighbour or the ground. Returns each pixel's id."""
    # A border of ground gives every pixel four neighbours. Few pixels are built on, so only those are visited.
    built = np.pad((probabilities[0] > body_threshold) & valid, 1)
    dry = np.flatnonzero(built)
    rows, cols = np.divmod(dry, built.shape[1])
    body, edge, contact = probabilities[:MAPS, rows - 1, cols - 1]
    heights = np.zeros(built.size, dtype=np.float32)
    heights[dry] = body * (1 - edge) * (1 - contact)

    seeds = (heights > seed_threshold).view(np.uint8).reshape(built.shape)
    ids: Ids = cv2.connectedComponents(seeds, connectivity=4)[1].ravel()
    ids[dry[np.bincount(ids[dry])[ids[dry]] < _MIN_SEED_PX]] = 0

    steps = np.array([[-1], [1], [-built.shape[1]], [built.shape[1]]])
    for level in _LEVELS:
        dry = dry[ids[dry] == 0]
        reached = dry[heights[dry] >= level * seed_threshold]
        around = reached + steps
        highest = np.where(ids[around] > 0, heights[around], -1).argmax(axis=0)
        ids[reached] = ids[reached + steps[highest, 0]]
    return ids.reshape(built.shape)[1:-1, 1:-1]
