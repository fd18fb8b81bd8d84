"""Lay cut-outs on a background, turned so that their shadows all fall one way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import rasterio.features
from affine import Affine

from overlens.arrays import Floats, Pixels
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine
from overlens.synthesis.composing.census import Specimen
from overlens.synthesis.composing.parts import Label, Painter, Piece, bearing
from overlens.synthesis.cutouts.blends import Blend
from overlens.synthesis.cutouts.cutting import Cutout, Cutter
from overlens.synthesis.mesh import heading, rotation
from overlens.synthesis.projection import random_darkness, skylit

_CONSULTED = 5  # of a group, for where its shadows fall
_SURE = 0.15
_CUT_SHADOWS = 0.3  # the chance of using an object whose shadow runs off its image
_SAME_SUN = np.cos(np.radians(20))


@dataclass(frozen=True, eq=False)
class _Laid(Piece):
    cutout: Cutout
    turn: Floats
    zoom: float


class CutoutPainter(Painter):
    """With a `blend`, each object comes with its own ground. Without, only it and its shadow are carried over."""

    def __init__(self, cutter: Cutter, blend: Blend | None, scale: float, oriented: bool, rng: np.random.Generator):
        self._cutter, self._blend, self._scale, self._oriented, self._rng = cutter, blend, scale, oriented, rng
        self._sun: Floats | None = None
        self._astray = False  # whether the last group could not be turned to the sun

    def turn(self, group: Sequence[Specimen]) -> Floats:
        cutouts = [cutout for specimen in group[:_CONSULTED] if (cutout := self._cutter.cut(specimen))]
        mirror = np.diag([self._rng.choice((-1, 1)), 1])
        sun = mirror @ sum((cutout.sun for cutout in cutouts), np.zeros(2))
        shadowed = np.hypot(*sun) > _SURE
        angle = self._rng.uniform(0, 2 * np.pi)
        if shadowed and self._sun is not None:
            angle = _angle(self._sun) - _angle(sun)
        if cutouts and not cutouts[0].shaped:  # only quarter turns keep a bare box tight
            angle = round(angle / (np.pi / 2)) * np.pi / 2
        turn = rotation(angle).round(12) @ mirror
        falls = heading(_angle(sun) + angle)
        if shadowed and self._sun is None:
            self._sun = falls
        self._astray = bool(shadowed and self._sun is not None and falls @ self._sun < _SAME_SUN)
        return np.asarray(turn)

    def pose(self, specimen: Specimen, turn: Floats) -> Piece | None:
        if self._astray or (cutout := self._cutter.cut(specimen)) is None or (turn.all() and not cutout.shaped):
            return None
        if not cutout.whole and self._rng.random() > _CUT_SHADOWS:
            return None
        zoom = self._scale * cutout.gsd
        (a, b), (d, e) = turn * zoom
        shapes = np.array([cutout.box if self._oriented else cutout.outline, cutout.footprint])
        outline, footprint = apply_affine(shapes, Affine(a, b, 0, d, e, 0))
        origin = {
            "from": specimen.source.scene.origins[specimen.number],
            "turned": round(float(np.degrees(_angle(turn[:, 1]) - np.pi / 2))) % 360,
            "mirrored": bool(a * e < b * d),
        }
        return _Laid(Label(specimen.name, outline, origin), footprint, np.zeros(2), cutout, turn, zoom)

    def paint(self, ground: Pixels, pieces: Sequence[_Laid]) -> Pixels:
        return self._matted(ground, pieces) if self._blend is None else self._blend(ground, *_patches(ground, pieces))

    def origin(self) -> dict[str, Any]:
        return {"shadows_towards": None if self._sun is None else bearing(self._sun)}

    def _matted(self, ground: Pixels, pieces: Sequence[_Laid]) -> Pixels:
        image, cover = ground.astype(np.float32), np.zeros(ground.shape[:2], dtype=np.uint8)
        for piece in pieces:
            window, shadow = _warped(piece.cutout.shadow, piece, cover.shape)
            cover[window] = np.maximum(cover[window], shadow)
        under = cover > 0
        image[under] *= 1 - cover[under][:, None] / 255 * (1 - skylit(random_darkness(self._rng), self._rng))
        exposure = np.exp(self._rng.normal(0.02, 0.07) + self._rng.normal(0, 0.015, 3))
        for piece in pieces:
            window, matte = _warped(piece.cutout.matte, piece, cover.shape)
            image[window] = image[window] * (1 - matte[..., 3:] / 255) + matte[..., :3] * exposure
        return np.asarray(image.clip(0, 255).round(), dtype=np.uint8)


def _patches(ground: Pixels, pieces: Sequence[_Laid]) -> tuple[Pixels, Any]:
    """Return the ground with each piece's patch pasted on, and where those are. No patch covers another's object."""
    source, mask = ground.copy(), np.zeros(ground.shape[:2], dtype=bool)
    outlines = ((piece.label.outline, number) for number, piece in enumerate(pieces, 1))
    owners = rasterio.features.rasterize(outlines, mask.shape, dtype="uint16")
    for number, piece in enumerate(pieces, 1):
        window, patch = _warped(piece.cutout.patch, piece, mask.shape)
        own = (patch[..., 3] > 250) & np.isin(owners[window], (0, number))
        source[window][own] = patch[own][:, :3]
        mask[window] |= own
    return source, mask


def _warped(layer: Pixels, piece: _Laid, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], Pixels]:
    """Return the part of an image of `shape` that a cut-out's layer falls on, and the layer as it lies there."""
    size = np.array(layer.shape[1::-1])
    if piece.zoom < 1:  # warping alone would skip pixels
        layer = cv2.resize(
            layer, (size * piece.zoom).round().clip(1).astype(int).tolist(), interpolation=cv2.INTER_AREA
        )
    linear = piece.turn * piece.zoom * size / layer.shape[1::-1]
    corner = piece.at - piece.turn @ piece.cutout.centre * piece.zoom
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * layer.shape[1::-1] @ linear.T + corner
    whole = Window(0, 0, shape[1], shape[0])
    window = Window(*map(int, np.append(corners.min(axis=0), corners.max(axis=0)))).grown(2).clipped(whole)
    # OpenCV counts from the centres of pixels.
    matrix = np.column_stack([linear, corner - window[:2] + linear.sum(axis=1) / 2 - 0.5])
    return window.within(whole), cv2.warpAffine(layer, matrix, window.shape[::-1], flags=cv2.INTER_CUBIC)


def _angle(vector: Floats) -> float:
    return float(np.arctan2(vector[1], vector[0]))
