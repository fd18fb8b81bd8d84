"""Part a picture of an object into the object, its shadow and the ground, given only its box or its outline."""

from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Mask, Pixels

_COARSE_PX = 11  # an object's length when the ground is estimated
_SOLID_SHARE = 0.55  # of a box: an object that fills this much has no ground showing through it
_LEAST_SPAN = 0.7  # of a box's sides, for what stands out in it to be taken for the whole object
_DEEP, _FAINT = 0.3, 0.12  # the shares of the light that the core and the rim of a shadow take at least
_LUMA = np.array([[0.3, 0.59, 0.11]], dtype=np.float32)


class Layers(NamedTuple):
    """The picture is `paint + (1 - alpha) * ground * (1 - depth * shadow)`."""

    paint: Floats  # RGB, already multiplied by alpha
    alpha: Floats
    shadow: Floats  # from 0 to 1
    depth: float
    body: Mask | None  # the object itself; None if it cannot be told from the rest of its box


def separate(pixels: Pixels, inside: Mask, clear: Mask, length: float, *, exact: bool) -> Layers:
    """`inside` is the label, which is `exact` if it is an outline. `clear` is valid and has no other object."""
    ground, image = _ground(pixels, clear & ~inside, length), pixels.astype(np.float32)
    contrast = np.sqrt(cv2.transform(cv2.absdiff(image, ground) ** 2, np.ones((1, 3), dtype=np.float32)))
    dimming = 1 - (cv2.transform(image, _LUMA) + 4) / (cv2.transform(ground, _LUMA) + 4)
    away = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
    around = clear & ~inside & (away < length / 2 + 4)
    noise = float(np.median(contrast[around])) + 1.5 if around.any() else 10
    mottle = float(np.median(np.abs(dimming[around]))) if around.any() else 0

    distinct = inside & (contrast > 3 * noise)
    bright = distinct & (dimming < 0)
    # What is darker than the ground in the box of a pale object is its shadow.
    pale = bright.sum() > 0.3 * distinct.sum()
    body = inside if exact else _body(bright if pale else distinct, inside)
    if not exact and body is not None and pale and distinct.sum() < _SOLID_SHARE * inside.sum():
        # What runs out of the box, such as a track, fades away, or the box's edge would give the label away.
        strongest = max(float(np.quantile(contrast[bright], 0.85)), 4 * noise)
        alpha = (1.25 * contrast / strongest).clip(0, 1) * _ramp(contrast, 2 * noise, 4 * noise) * (dimming < 0) * clear
        alpha *= _joined(alpha > 0.1, body, 0) * (1 - _ramp(away, 0.1 * length, 0.9 * length))
        paint = (image - (1 - alpha[..., None]) * ground).clip(0, 255 * alpha[..., None])
        paint *= (1 - _ramp(away, 0.1 * length, 0.9 * length) > 0)[..., None]
    else:
        solid = inside if exact or body is None else _filled(body) & inside
        alpha = cv2.GaussianBlur(solid.astype(np.float32), (0, 0), 0.6 if body is not None else 0.6 + length / 40)
        paint = image * alpha[..., None]

    rim = max(_FAINT, 2.5 * mottle)
    dark = (dimming > rim) & clear & (alpha < 0.5)
    cores = _joined(dark & (dimming > max(_DEEP, 4 * mottle)), inside, round(1 + length / 25))
    shaded = _joined(dark, cores, 1) & (cv2.distanceTransform((~cores).view(np.uint8), cv2.DIST_L2, 3) < 2 + length / 4)
    depth = float(np.quantile(dimming[cores], 0.7)) if cores.any() else 1
    shadow = (dimming / depth).clip(0, 1) * cv2.dilate(shaded.view(np.uint8), np.ones((3, 3), dtype=np.uint8)) * clear
    return Layers(paint, alpha.astype(np.float32), shadow.astype(np.float32), depth, body)


def shadow_direction(shadow: Floats, centre: Floats, length: float) -> Floats:
    """Return a vector along the shadow whose length, at most 1, says how sure that is."""
    moments = cv2.moments(shadow)
    if moments["m00"] < 3 + 0.008 * length**2:
        return np.zeros(2)
    offset = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5 - centre
    (across, along), axes = np.linalg.eigh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    distance = float(np.hypot(*offset)) + 1e-9
    # A tall thing leans, so the middle of its box is not where its shadow starts. That of a low one is a rim across.
    streak = along > 5 * across and abs(offset @ axes[:, 1]) > 0.6 * distance
    direction = axes[:, 1] * np.sign(offset @ axes[:, 1]) if streak else offset / distance
    return np.asarray(direction * min(1, 4 * distance / length))


def _ground(pixels: Pixels, known: Mask, length: float) -> Floats:
    """Estimate the bare ground by a median, which ignores shadows and tracks but keeps the edges of fields."""
    size = [max(3, round(side * min(1, _COARSE_PX / length))) for side in known.shape[::-1]]
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    holes = cv2.resize((~known).astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.05
    small[holes] = np.median(small[~holes] if not holes.all() else small.reshape(-1, 3), axis=0)
    small[holes] = cv2.inpaint(cv2.medianBlur(small, 7), holes.view(np.uint8), 3, cv2.INPAINT_TELEA)[holes]
    return cv2.resize(cv2.medianBlur(small, _COARSE_PX).astype(np.float32), known.shape[::-1])


def _body(distinct: Mask, inside: Mask) -> Mask | None:
    """Drop specks, and return what is left if it reaches across the box."""
    _, parts, figures, _ = cv2.connectedComponentsWithStats(_grown(distinct, 1).view(np.uint8))
    sizes = figures[:, cv2.CC_STAT_AREA]
    body = distinct & (sizes >= 0.12 * sizes[1:].max(initial=0))[parts]
    spans = [np.array(cv2.boundingRect(mask.view(np.uint8))[2:]) for mask in (body, inside)]
    return body if (spans[0] >= _LEAST_SPAN * spans[1]).all() else None


def _filled(mask: Mask) -> Mask:
    hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
    return np.asarray(cv2.fillConvexPoly(np.zeros(mask.shape, dtype=np.uint8), hull, 1) > 0)


def _joined(mask: Mask, seeds: Mask, gap: int) -> Mask:
    """Keep the parts of a mask that reach the seeds, over gaps of up to twice `gap`."""
    count, parts = cv2.connectedComponents(_grown(mask, gap).view(np.uint8))
    reached = np.bincount(parts[seeds], minlength=count) > 0
    return np.asarray(mask & reached[parts])


def _grown(mask: Mask, pixels: int) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, dtype=np.uint8)) > 0)


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return np.asarray(((values - low) / (high - low)).clip(0, 1))
