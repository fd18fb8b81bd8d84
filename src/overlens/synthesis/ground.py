"""Make many kinds of ground from a few backgrounds, and lay gravel on it. Images are square, float32 RGB."""

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.synthesis.mesh import heading, rotation
from overlens.synthesis.noise import smooth_noise

_LANDS = {
    "sand": (198, 184, 160),
    "pale desert": (192, 188, 178),
    "grey scrub": (150, 142, 132),
    "dry grass": (168, 160, 116),
    "stubble": (186, 164, 122),
    "ploughed": (122, 104, 90),
    "red soil": (166, 116, 88),
    "sage": (128, 134, 112),
    "forest": (72, 94, 68),
    "snow": (218, 222, 230),
    "water": (48, 78, 98),
}


def random_ground(background: Pixels, side: int, rng: np.random.Generator) -> Floats:
    """Return a turned and rescaled piece of the background, often dressed as another kind of land."""
    rows, cols = background.shape[:2]
    step = np.exp(rng.uniform(-0.5, 0.35))
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    turn = step * rotation(angle) * (rng.choice([-1, 1]), 1)
    matrix = np.column_stack([turn, rng.uniform(0.3, 0.7, 2) * (cols, rows) - turn @ (side / 2, side / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = cv2.warpAffine(background, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.35:
        return image.astype(np.float32)

    land = str(rng.choice(list(_LANDS)))
    colour = np.array(_LANDS[land]) * rng.uniform(0.88, 1.08) + rng.normal(0, 4, 3)
    mean, spread = (figure.ravel() for figure in cv2.meanStdDev(image))
    contrast = min(1.5, rng.uniform(6, 24) / (spread.mean() + 1)) * (0.2 if land == "water" else 1)
    mix = contrast * (np.full((3, 3), 0.22) + 0.34 * np.eye(3))
    ground = cv2.transform(image.astype(np.float32), np.column_stack([mix, colour - mix @ mean]))
    relief = sum(
        smooth_noise(side, grain, rng) * rng.uniform(0, most) for grain, most in ((110, 0.07), (25, 0.04), (6, 0.03))
    )
    ground = ground * cv2.merge([np.asarray(1 + relief * (0.4 if land in ("water", "snow") else 1))] * 3)
    if land == "forest" or (land != "water" and rng.random() < 0.5):
        density = smooth_noise(side, rng.uniform(30, 150), rng) * rng.uniform(0, 0.6)
        sparseness = -0.3 if land == "forest" else rng.uniform(0.4, 2)
        clumps = 0.85 * smooth_noise(side, np.exp(rng.uniform(0.6, 1.7)), rng) + 0.5 * smooth_noise(side, 1.8, rng)
        bushes = cv2.GaussianBlur(((clumps + density - sparseness) * rng.uniform(0.5, 1.5)).clip(0, 1), (3, 3), 0.6)
        ground = _blend(ground, colour * rng.uniform(0.3, 0.7) * (1, rng.uniform(0.95, 1.15), 0.95), bushes)
    return ground


def _blend(image: Floats, colour: Floats, cover: Floats) -> Floats:
    """Return the image under a colour whose opacity is `cover`."""
    paint = cv2.merge([np.full(cover.shape, level, dtype=np.float32) for level in colour])
    return cv2.blendLinear(paint, image, cover, 1 - cover)


class Earthworks:
    """The tracks, pads and clearings of one image, gathered so that they are laid in one material."""

    def __init__(self, side: int, unit: float, rng: np.random.Generator) -> None:
        """`unit` is the length of a turbine's blade in pixels."""
        self._side, self._unit, self._rng = side, unit, rng
        self._gravel = np.zeros((2 * side, 2 * side), dtype=np.uint8)
        self._cleared = np.zeros((side, side), dtype=np.uint8)
        self._width = max(2, round(2 * unit * rng.uniform(0.08, 0.2)))
        self._winding = rng.choice([0, 0.08, 0.25])

    def track(self, start: Floats, angle: float, length: float) -> Floats:
        """Lay a track and return its end."""
        angles = angle + np.cumsum(np.convolve(self._rng.normal(0, self._winding, 28), np.ones(5) / 5, "valid"))
        path = np.vstack([start, start + np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), 0) * length / 24])
        cv2.polylines(self._gravel, [(path * 32).astype(np.int32)], False, 255, self._width, shift=4)
        cv2.polylines(self._cleared, [path.astype(np.int32)], False, 110, self._width)
        return np.asarray(path[-1])

    def site(self, at: Floats) -> None:
        """Lay some of a pad, a crane's stand, a clearing and an access track."""
        rng, unit = self._rng, self._unit
        angle = rng.uniform(0, 2 * np.pi)
        if rng.random() < 0.55:
            size = (unit * rng.uniform(0.8, 2.6, 2)).tolist()
            centre = (at + rng.normal(0, 0.2 * unit, 2)).tolist()
            cv2.ellipse(self._cleared, (centre, size, np.degrees(angle)), int(rng.integers(120, 256)), -1)
        if rng.random() < 0.7:
            cv2.circle(self._gravel, (2 * at).astype(int).tolist(), round(2 * unit * rng.uniform(0.16, 0.36)), 255, -1)
        if rng.random() < 0.35:
            centre = (2 * (at + heading(angle) * unit * rng.uniform(0.1, 0.6))).tolist()
            stand = cv2.boxPoints(
                (centre, (2 * unit * rng.uniform((0.5, 0.3), (1.3, 0.7))).tolist(), np.degrees(angle))
            )
            cv2.fillConvexPoly(self._gravel, stand.astype(np.int32), int(rng.integers(150, 256)))
        if rng.random() < 0.25:
            end = self.track(at, angle, unit * rng.uniform(0.4, 2))
            across = angle + rng.uniform(0.8, 2.3)
            self.track(end, across, 1.5 * self._side)
            self.track(end, across + np.pi, 1.5 * self._side)
        elif rng.random() < 0.65:
            self.track(at, angle, 1.5 * self._side)

    def laid_on(self, ground: Floats) -> Floats:
        rng, side = self._rng, self._side
        soil = np.array(cv2.mean(ground)[:3])
        stone = np.array([1.04, 1, 0.92]) ** rng.uniform(-0.3, 1.8) * rng.choice([230, 220, 205, 190, 160, 120])
        stone = soil + (stone - soil) * min(1, rng.uniform(0.55, 1.4))
        rough = smooth_noise(side, 2.5, rng) + smooth_noise(side, max(4, self._unit / 3), rng)
        cleared = cv2.blur(self._cleared, (int(self._unit / 5) + 2,) * 2) / np.float32(255)
        cleared = (cleared * (1.1 + 0.22 * rough)).clip(0, 1) * rng.uniform(0.15, 0.85)
        ground = _blend(ground, (soil + stone) / 2 * rng.uniform(1, 1.15) + (6, 2, -5), cleared)
        gravel: Floats = cv2.resize(self._gravel, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
        gravel = cv2.GaussianBlur(gravel, (0, 0), rng.uniform(0.5, 1.1))
        gravel += gravel * (1.15 - gravel) * rough * rng.uniform(0.1, 0.5)  # frays the edges most
        return _blend(ground, stone, (gravel * rng.uniform(0.8, 1.1)).clip(0, 1))
