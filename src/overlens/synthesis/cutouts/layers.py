"""Part a picture of an object into the object, its shadow and the ground, given only its box or its outline."""

from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Mask, Pixels

_COARSE_PX = 11  # an object's length when the ground is estimated
_PALE, _STARK = 100, 170  # distances in RGB from the ground: of a pale object, and of one that needs no more proof
# The lesser and greater share of a box's sides that what stands out in it has to span, to be taken for the object.
_PALE_SPAN, _OTHER_SPAN, _LOOSE_SPAN = (0.7, 0.7), (0.88, 0.88), (0, 0.5)
_LINED = 0.8
_DEEP, _FAINT = 0.3, 0.12  # the shares of the light that the core and the rim of a shadow take at least
_LARGEST_SHADOW = 0.8  # in squares of the object's length
_LUMA = np.array([[0.3, 0.59, 0.11]], dtype=np.float32)


class Layers(NamedTuple):
    """The picture is `paint + (1 - alpha) * ground * (1 - depth * shadow)`, for some depth."""

    paint: Floats  # RGB, already multiplied by alpha
    alpha: Floats
    shadow: Floats  # from 0 to 1
    body: Mask | None  # the object itself; None if it cannot be told from the rest of its box


def separate(pixels: Pixels, inside: Mask, clear: Mask, length: float, *, exact: bool, loose: bool) -> Layers:
    """`inside` is the label, which is `exact` if it is an outline and `loose` if it is a circle around a point.

    `clear` is valid and has no other object.
    """
    ground, image = _ground(pixels, clear & ~inside, length), pixels.astype(np.float32)
    contrast = np.sqrt(cv2.transform(cv2.absdiff(image, ground) ** 2, np.ones((1, 3), dtype=np.float32)))
    dimming = 1 - (cv2.transform(image, _LUMA) + 4) / (cv2.transform(ground, _LUMA) + 4)
    away = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
    around = clear & ~inside & (away < length / 2 + 4)
    noise = float(np.median(contrast[around])) + 1.5 if around.any() else 10
    mottle = float(np.median(np.abs(dimming[around]))) if around.any() else 0

    distinct = inside & (contrast > 3 * noise)
    lit = distinct & (dimming < _FAINT)
    strongest = float(np.quantile(contrast[lit], 0.85)) if lit.any() else 0
    # What is darker than the ground in the box of a pale object is its shadow.
    pale = lit.sum() > 0.3 * distinct.sum() and strongest > max(_PALE, 5 * noise)
    guesses = (lit & (contrast > 0.3 * strongest), lit) if pale else (distinct,)
    span = _LOOSE_SPAN if loose else _PALE_SPAN if pale else _OTHER_SPAN
    bodies = (_body(guess, inside, length, span) for guess in guesses)
    body = inside if exact else next((body for body in bodies if body is not None), None)
    if pale and not exact and body is not None and (strongest > _STARK or _has_limbs(body)):
        alpha = (1.25 * contrast / strongest).clip(0, 1) * _ramp(contrast, 2 * noise, 4 * noise) * (dimming < _FAINT)
        paint = (image - (1 - alpha[..., None]) * ground).clip(0, 255 * alpha[..., None])
        # What runs out of the box, such as a track, fades away, or the box's edge would give the label away.
        share = _joined((alpha > 0.1) & clear, body, 0) * (1 - _ramp(away, 0.1 * length, 0.9 * length))
        paint, alpha = paint * share[..., None], alpha * share
    else:
        shape = inside if exact or body is None else _filled(body) & inside
        alpha = cv2.GaussianBlur(shape.astype(np.float32), (0, 0), 0.6 if body is not None else 0.6 + length / 40)
        paint = image * alpha[..., None]
    shadow = _shadow(dimming * (clear & (alpha < 0.5)), inside, length, mottle)
    return Layers(paint, alpha.astype(np.float32), shadow.astype(np.float32), body)


def _shadow(dimming: Floats, inside: Mask, length: float, mottle: float) -> Floats:
    """Follow the darkest ground outwards from the object, and take in the fainter ground that lies along it."""
    deep = _joined(dimming > max(_DEEP, 4 * mottle), inside, round(1 + length / 25))
    if not 0 < deep.sum() < _LARGEST_SHADOW * length**2:  # or it is woods, or water
        return np.zeros_like(dimming)
    depth = float(np.quantile(dimming[deep], 0.8))
    cores = deep & (dimming > 0.7 * depth)
    near = cv2.distanceTransform((~cores).view(np.uint8), cv2.DIST_L2, 3) < 2 + length / 4
    faint = dimming > max(_FAINT, 2.5 * mottle, 0.3 * depth)
    # A blade's shadow is faint because it is thin. What is faint and broad is a darker crop.
    broad = cv2.morphologyEx(faint.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), dtype=np.uint8)) > 0
    shaded = _joined(near & faint & (~broad | _grown(cores, 1)), cores, 1)
    return np.asarray((dimming / depth).clip(0, 1) * _grown(shaded, 1))


def shadow_direction(shadow: Floats, centre: Floats, length: float) -> Floats:
    """Return a vector along the shadow whose length, at most 1, says how sure that is."""
    moments = cv2.moments(shadow**3)
    if moments["m00"] < 2 + 0.005 * length**2:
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


def _body(distinct: Mask, inside: Mask, length: float, span: tuple[float, float]) -> Mask | None:
    """Return the largest cluster, if it reaches across these shares of the box."""
    if not distinct.any():
        return None
    _, parts = cv2.connectedComponents(_grown(distinct, round(1 + length / 50)).view(np.uint8))
    body = distinct & (parts == np.bincount(parts[distinct]).argmax())
    own, whole = (np.array(cv2.boundingRect(mask.view(np.uint8))[2:]) for mask in (body, inside))
    return body if (own >= span[0] * whole).all() and (own >= span[1] * whole).any() else None


def _has_limbs(body: Mask) -> bool:
    """Whether ground shows between its parts, as with an aircraft. A ship or a court lines its own hull."""
    hull = _filled(body)
    return bool(_grown(body, 2)[hull & _grown(~hull, 1)].mean() < _LINED)


def _filled(mask: Mask) -> Mask:
    hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
    return np.asarray(cv2.fillConvexPoly(np.zeros(mask.shape, dtype=np.uint8), hull, 1) > 0)


def _joined(mask: Mask, seeds: Mask, gap: int) -> Mask:
    """Keep the parts of a mask that reach the seeds, over gaps of up to twice `gap`."""
    count, parts = cv2.connectedComponents(_grown(mask, gap).view(np.uint8))
    reached = np.bincount(parts[seeds], minlength=count) > 0
    return np.asarray(mask & reached.take(np.asarray(parts)))


def _grown(mask: Mask, pixels: int) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, dtype=np.uint8)) > 0)


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return np.asarray(((values - low) / (high - low)).clip(0, 1))
