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
    inner = (probabilities[0] > body_threshold) & valid
    built = np.pad(inner, 1)
    dry = np.flatnonzero(built)
    body, edge, contact = (plane[inner] for plane in probabilities[:MAPS])
    heights = np.zeros(built.size, dtype=np.float32)
    heights[built.ravel()] = body * (1 - edge) * (1 - contact)

    seeds = (heights > seed_threshold).view(np.uint8).reshape(built.shape)
    ids: Ids = cv2.connectedComponents(seeds, connectivity=4)[1].ravel()
    seeded = ids.take(dry)
    ids[dry[(np.bincount(seeded) < _MIN_SEED_PX).take(seeded)]] = 0

    steps = np.array([[-1], [1], [-built.shape[1]], [built.shape[1]]])
    for level in _LEVELS:
        dry = dry[ids.take(dry) == 0]
        low = dry[heights.take(dry) >= level * seed_threshold]
        reached = low[np.bitwise_or.reduce(ids.take(low + steps)) > 0]
        around = reached + steps
        highest = np.where(ids.take(around) > 0, heights.take(around), -1).argmax(axis=0)
        ids[reached] = ids.take(reached + steps[highest, 0])
    return ids.reshape(built.shape)[1:-1, 1:-1]
