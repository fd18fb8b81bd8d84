"""The texture of rendered ground, roofs and leaves."""

import cv2
import numpy as np

from overlens.arrays import Floats


def smooth_noise(side: int, grain: float, rng: np.random.Generator) -> Floats:
    """Return a square of noise of about unit strength, with blobs `grain` cells wide."""
    coarse = rng.standard_normal((int(side / grain) + 2,) * 2, dtype=np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
