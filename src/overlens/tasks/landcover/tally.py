"""Add up the pixels and the ground of each class."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from overlens.tasks.landcover.logits import row_batches
from overlens.tasks.landcover.patches import Patch


class Tally:
    """The pixels and the ground of each class. Areas are NaN once a scene's scale is unknown."""

    def __init__(self, classes: Sequence[str], ids: Sequence[int]) -> None:
        self._classes, self._ids = classes, ids
        self.pixels, self._areas = np.zeros(len(classes), dtype=np.int64), np.zeros(len(classes))

    def add(self, patch: Patch) -> None:
        # OpenCV counts in float32, which is exact only for a part of a large patch.
        parts = (cv2.calcHist([patch.ids[rows]], [0], None, [256], [0, 256]) for rows in row_batches(patch.ids.shape))
        counts = np.sum([part.ravel()[: len(self._classes)] for part in parts], axis=0, dtype=np.int64)
        self.pixels += counts
        self._areas += counts * patch.sheet.pixel_areas_m2(np.array([patch.window.box]))

    def by_class(self) -> dict[str, dict[str, Any]]:
        measured = bool(np.isfinite(self._areas).all())
        shares = self._areas / self._areas.sum() if measured else self.pixels / self.pixels.sum()
        return {
            name: {"id": self._ids[i], "pixels": int(self.pixels[i]), "share": round(float(shares[i]), 6)}
            | ({"area_m2": round(float(self._areas[i]), 2)} if measured else {})
            for i, name in enumerate(self._classes)
        }
