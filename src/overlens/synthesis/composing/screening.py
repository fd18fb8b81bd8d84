"""Look for real objects on backgrounds that are said to have none."""

from itertools import product

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.imagery.grid import MAX_UPSAMPLING
from overlens.models.detector import Detector

_SUSPECT = 0.85  # of the model's own threshold: to lose a background costs less than to teach that an object is none


class Screen:
    def __init__(self, model: str) -> None:
        self._model = Detector(model)

    def suspects(self, pixels: Pixels, gsd: float | None) -> Floats:
        """Return the (n, 2) centres of what may be objects."""
        card = self._model.card
        scale, rows, cols = card.scale_for(gsd), *pixels.shape[:2]
        factor = min((own := gsd or scale.assumed) / scale.working_gsd(own), MAX_UPSAMPLING)
        size = (max(1, round(cols * factor)), max(1, round(rows * factor)))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        across, down = (card.window or -(-side // card.stride) * card.stride for side in size)
        pixels = np.pad(pixels, ((0, -size[1] % down), (0, -size[0] % across), (0, 0)), "edge")
        centres = [
            self._model(pixels[top : top + down, left : left + across], _SUSPECT * card.thresholds.score)
            .moved(left, top)
            .boxes[:, :2]
            for top, left in product(range(0, size[1], down), range(0, size[0], across))
        ]
        return np.asarray(np.concatenate(centres) / factor)
