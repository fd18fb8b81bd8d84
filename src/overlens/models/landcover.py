"""Run a network that gives a logit for each land-cover class in each cell."""

import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.errors import ModelError
from overlens.models.card import LandCoverCard
from overlens.models.inputs import normalise
from overlens.models.runtime import Runnable


class LandCoverModel(Runnable[LandCoverCard]):
    def __init__(self, name: str, threads: int = 1, *, device: str = "cpu") -> None:
        super().__init__(name, "landcover", threads, device=device)

    def __call__(self, pixels: Pixels) -> Floats:
        """Map (rows, cols, bands) pixels to (classes, rows, cols) logits, `output_stride` times coarser."""
        batch = normalise(pixels, self.card.mean, self.card.std)[None]
        logits = np.asarray(self._session.run(batch)[0][0])
        shape = (len(self.card.classes), *(side // self.card.output_stride for side in pixels.shape[:2]))
        if logits.shape != shape or not np.isfinite(logits).all():
            raise ModelError(f"{self.name} does not give the finite {shape} logits that its card says. Train it again.")
        return logits
