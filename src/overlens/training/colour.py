"""Change a crop's colours as another sensor, season or processing would."""

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels

_GREY = np.full((3, 3), 1 / 3)
_TURN_ABOUT_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


def vary_colours(pixels: Pixels, limits: Floats, strength: float, rng: np.random.Generator) -> Pixels:
    """Return a varied copy. `limits` is (2, 3): what a stretch of the crop's scene would make 0 and 255.

    Bands after the first three stay as they are.
    """
    if pixels.shape[2] > 3:
        return np.dstack([vary_colours(np.ascontiguousarray(pixels[..., :3]), limits, strength, rng), pixels[..., 3:]])

    def sometimes(share: float) -> bool:
        return rng.random() < share * strength

    levels = np.arange(256.0)[:, None]
    low, high = limits if sometimes(0.3) else np.array([[0.0], [255.0]])
    curve = ((levels - low) / np.maximum(high - low, 32)).clip(0, 1) ** np.exp(rng.normal(0, 0.2 * strength))
    gain = np.exp(rng.normal(0, 0.18 * strength) + rng.normal(0, 0.04 * strength, 3))
    curve = (curve - 0.35) * gain + 0.35 + rng.normal(0, 0.06 * strength)
    pixels = cv2.LUT(pixels, (255 * curve).clip(0, 255).round().astype(np.uint8)[None])

    hue = rng.uniform(-np.pi, np.pi) if sometimes(0.12) else rng.normal(0, 0.15 * strength)
    saturation = 0 if sometimes(0.08) else np.exp(rng.normal(0, 0.3 * strength))
    turn = np.cos(hue) * (np.eye(3) - _GREY) + np.sin(hue) * _TURN_ABOUT_GREY
    pixels = cv2.transform(pixels, _GREY + saturation * turn)

    if sometimes(0.45):  # satellites are soft and drones are sharp
        blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.6, 1.3))
        softness = rng.uniform(-2, 1)
        pixels = cv2.addWeighted(pixels, 1 - softness, blurred, softness, 0)
    if sometimes(0.2):
        noise = rng.standard_normal((*pixels.shape[:2], 1), dtype=np.float32) * rng.uniform(2, 8)
        pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
    if sometimes(0.2):
        encoded = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))))[1]
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return pixels
