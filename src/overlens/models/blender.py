"""Run a network that proposes the colours of a blend."""

import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.errors import ModelError
from overlens.models.card import GUIDE_PX, BlenderCard
from overlens.models.inputs import normalise
from overlens.models.runtime import Runnable


class BlenderModel(Runnable[BlenderCard]):
    def __init__(self, name: str, threads: int = 1, *, device: str = "cpu") -> None:
        super().__init__(name, "blender", threads, device=device)

    def __call__(self, paste: Pixels) -> Floats:
        """Map a (64, 64, 4) paste and its mask to (3, 64, 64) colours, on the scale of 0 to 255."""
        mean, std = (np.array(each[:3], dtype=np.float32)[:, None, None] for each in (self.card.mean, self.card.std))
        return np.asarray((self.run(paste) * std + mean) * 255)

    def run(self, paste: Pixels) -> Floats:
        """Return the colours as the network gives them, normalised like its input."""
        batch = normalise(paste, self.card.mean, self.card.std)[None]
        guide = self._session.run(batch)[0][0]
        if guide.shape != (3, GUIDE_PX, GUIDE_PX) or not np.isfinite(guide).all():
            raise ModelError(f"{self.name} does not give a finite {GUIDE_PX} px colour image. Train it again.")
        return np.asarray(guide)
