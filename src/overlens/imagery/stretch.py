"""Bring 16-bit and floating-point imagery to 8 bits."""

from dataclasses import dataclass

import cv2
import numpy as np

from overlens.arrays import Floats, Mask, Pixels

# Roofs are often the brightest things in a scene, so very little is cut off.
PERCENTILES = (0.2, 99.8)
_CEILINGS = (32767, 65535)  # untagged fill or glare, which says nothing of the rest
_MAX_HEADROOM = 3.5  # times the bright end of the detailed ground; in clear scenes it is 2 to 3


def measure_detail(pixels: Floats, valid: Mask) -> Floats:
    """Return how much each pixel differs from those around it. Cloud and water have little detail."""
    brightness = pixels[..., :3].mean(axis=2)
    inner = cv2.erode(valid.view(np.uint8), np.ones((3, 3), dtype=np.uint8))
    return np.asarray(np.abs(brightness - cv2.blur(brightness, (3, 3))) * inner)


@dataclass(frozen=True)
class Stretch:
    """The values of each band that become 0 and 255."""

    low: Floats
    high: Floats

    @classmethod
    def fit(cls, sample: Floats, detail: Floats | None = None) -> "Stretch":
        """Fit to valid pixels, shaped (n, bands). Given their `detail`, cloud cannot make the ground dark."""
        recorded = ~np.isin(sample[:, :3], _CEILINGS).all(axis=1)
        recorded |= not recorded.any()
        low, high = np.percentile(sample[recorded], PERCENTILES, axis=0).astype(np.float32)
        span = (high - low)[:3].mean()
        if detail is not None and span > 0 and detail[recorded].any():
            levels = (sample[recorded, :3].mean(axis=1) - low[:3].mean()) / span
            weights = np.square(detail[recorded] / (levels.clip(0) + 0.2), dtype=float)
            ground = np.percentile(levels, 90, weights=weights, method="inverted_cdf")
            if 0 < ground < 1 / _MAX_HEADROOM:
                high = low + (high - low) * np.float32(ground * _MAX_HEADROOM)
        return cls(low, high)

    def __call__(self, pixels: Floats) -> Pixels:
        gain = np.float32(255) / np.where(self.high > self.low, self.high - self.low, np.float32(np.inf))
        scaled = (pixels - self.low) * gain + np.float32(0.5)
        return np.asarray(scaled.clip(0, 255, out=scaled), dtype=np.uint8)
