"""Bring 16-bit and floating-point imagery to 8 bits."""

from dataclasses import dataclass

import numpy as np

from overlens.arrays import Floats, Pixels

# Roofs are often the brightest things in a scene, so very little is cut off.
PERCENTILES = (0.2, 99.8)
_CEILINGS = (32767, 65535)  # untagged fill or glare, which says nothing of the rest


@dataclass(frozen=True)
class Stretch:
    """The values of each band that become 0 and 255."""

    low: Floats
    high: Floats

    @classmethod
    def fit(cls, sample: Floats) -> "Stretch":
        """Fit to valid pixels, shaped (n, bands)."""
        recorded = sample[~np.isin(sample[:, :3], _CEILINGS).all(axis=1)]
        low, high = np.percentile(recorded if len(recorded) else sample, PERCENTILES, axis=0).astype(np.float32)
        return cls(low, high)

    def __call__(self, pixels: Floats) -> Pixels:
        gain = np.float32(255) / np.where(self.high > self.low, self.high - self.low, np.float32(np.inf))
        scaled = (pixels - self.low) * gain + np.float32(0.5)
        return np.asarray(scaled.clip(0, 255, out=scaled), dtype=np.uint8)
