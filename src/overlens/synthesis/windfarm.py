"""Render wind turbines, and things that only look like them, over a background."""

from dataclasses import dataclass

import cv2
import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.synthesis.ground import Earthworks, random_ground
from overlens.synthesis.lookalikes import random_lookalike
from overlens.synthesis.mesh import box, heading, placed
from overlens.synthesis.projection import View, cast_shadows, draw, flatten, random_darkness, skylit
from overlens.synthesis.turbine import Turbine, random_turbine

_LEAST_VISIBLE = 0.3  # of a turbine's outline, for it to be labelled at the image's edge


@dataclass(frozen=True)
class Part:
    mesh: Floats
    colour: Floats
    caster: Floats | None = None  # the shape that its shadow shows, if that was recorded at another moment
    opacity: float = 1
    fringe: Floats | None = None


@dataclass(frozen=True)
class WindFarm:
    """What the turbines of one image share."""

    model: Turbine
    wind: float
    scan: Floats
    view: View
    white: Floats

    @classmethod
    def random(cls, view: View, white: Floats, rng: np.random.Generator, *, old: bool) -> "WindFarm":
        model, wind = random_turbine(rng, old=old), rng.uniform(0, 2 * np.pi)
        across = heading(np.arctan2(*view.lean[::-1]) + rng.normal(np.pi / 2, 0.4))
        return cls(model, wind, across * rng.choice([0, rng.uniform(-0.7, 0.7)]), view, white)

    def turbine(self, foot: Floats, unit: float, rng: np.random.Generator) -> list[Part]:
        yaw, size = self.wind + rng.normal(0, 0.15 if rng.random() < 0.7 else 2), unit * rng.uniform(0.93, 1.07)
        return _turbine_parts(self.model, foot, yaw, size, self.white, self.scan, self.view, rng)


def render_windfarm(background: Pixels, side: int, rng: np.random.Generator) -> tuple[Pixels, list[Floats]]:
    """Return a square RGB image, and for each turbine a convex (points, 2) outline that leaves out its shadow."""
    unit = float(np.exp(rng.triangular(np.log(5.5), np.log(36), np.log(100))))  # a blade's length in pixels
    old = unit < 16 and rng.random() < 0.55
    view = random_view(rng)
    ground = random_ground(background, side, rng)
    works = Earthworks(side, unit, rng)
    count = min(rng.choice(7, p=[0.1, 0.14, 0.18, 0.18, 0.16, 0.12, 0.12]), int(260 / unit))
    feet = _row(count, side, unit, works, rng) if old or rng.random() < 0.15 else []
    feet += _free_spots(count - len(feet), feet, side, 2.7 * unit, rng)

    farm = WindFarm.random(view, white_paint(ground, rng), rng, old=old)
    parts, outlines = [], []
    for foot in feet:
        parts += (turbine := farm.turbine(foot, unit, rng))
        corners = flatten(np.concatenate([part.mesh for part in turbine]), view.lean)
        outlines.append(_outline(corners, rng.uniform(0.5, 1.1) + 0.02 * unit, side))
    parts = furnish(feet, side, unit, works, farm.white, farm.wind, rng, built=0.5 if old else 0.9) + parts
    return photograph(works.laid_on(ground), parts, view, rng), [outline for outline in outlines if len(outline)]


def white_paint(ground: Floats, rng: np.random.Generator) -> Floats:
    """Sunlit paint is never darker than the ground, though in a desert it is hardly brighter."""
    return max(rng.uniform(215, 280), cv2.mean(ground)[1] + rng.uniform(15, 45)) + rng.normal(0, 4, 3)


def furnish(
    feet: list[Floats],
    side: int,
    unit: float,
    works: Earthworks,
    white: Floats,
    yaw: float,
    rng: np.random.Generator,
    built: float = 0.85,
    lookalikes: float = 0.7,
) -> list[Part]:
    """Add pads and tracks, and return transformers and things that are no turbines, each at a share of the sites."""
    parts: list[Part] = []
    others = _free_spots(int(rng.integers(5)), feet, side, 2.2 * unit, rng)
    for spot in others:
        if rng.random() < lookalikes:
            mesh = placed(random_lookalike(rng), spot, rng.uniform(0, 2 * np.pi), unit * rng.uniform(0.7, 1.3))
            parts.insert(0, Part(mesh, white * min(1, rng.uniform(0.6, 1.3))))
    built_up = rng.random() < 0.88
    for spot in feet + others:
        if built_up and rng.random() < built:
            works.site(spot)
        if rng.random() < 0.45:
            at = spot + heading(rng.uniform(0, 2 * np.pi)) * unit * rng.uniform(0.12, 0.22)
            transformer = placed(box(*rng.uniform(0.05, 0.11, 3)), at, yaw, unit)
            parts.insert(0, Part(transformer, white * rng.uniform(0.3, 1)))
    return parts


def random_view(rng: np.random.Generator) -> View:
    # Survey aircraft fly north and south, so that most things lean east or west.
    lean = rng.normal(rng.integers(2) * np.pi, 0.08) if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    darkness = random_darkness(rng)
    return View(
        lean=heading(lean) * rng.triangular(0, 0.25, 0.75),
        shadow=heading(rng.uniform(0, 2 * np.pi)) * np.exp(rng.triangular(-1.4, -0.05, 0.8)),
        shade=skylit(darkness, rng),
        sky=rng.uniform(0.5, 0.85) + np.array([-0.08, 0.01, 0.07]) * rng.uniform(0, 1.2),
        blur=rng.uniform(0.35, 0.6),
        glare=rng.uniform(1.1, 2.2),
    )


def _row(count: int, side: int, unit: float, works: Earthworks, rng: np.random.Generator) -> list[Floats]:
    angle, middle = rng.uniform(0, np.pi), rng.uniform(0.25, 0.75, 2) * side
    for way in (angle, angle + np.pi):
        works.track(middle + heading(angle + np.pi / 2) * 0.7 * unit, way, side)
    spacing = unit * rng.uniform(2.6, 6)
    return [middle + heading(angle) * spacing * (place - count // 2) + rng.normal(0, 1, 2) for place in range(count)]


def _free_spots(count: int, taken: list[Floats], side: int, apart: float, rng: np.random.Generator) -> list[Floats]:
    """Return up to `count` places, a few just outside the image so that only a shadow or a blade reaches in."""
    spots: list[Floats] = []
    for spot in rng.uniform(-0.04, 1.04, (4 * count, 2)) * side:
        if len(spots) < count and all(np.hypot(*(spot - other)) > apart for other in taken + spots):
            spots.append(spot)
    return spots


def _turbine_parts(
    model: Turbine,
    foot: Floats,
    yaw: float,
    size: float,
    white: Floats,
    scan: Floats,
    view: View,
    rng: np.random.Generator,
) -> list[Part]:
    """Return the parts from the farthest to the nearest. `scan` is the rotor's turn for each blade's length scanned."""
    phase, sideways = rng.uniform(0, 2 * np.pi), scan @ heading(yaw + np.pi / 2)
    seen, caster = (
        model.blades(phase + scan @ slant * model.hub[2], np.array([0, sideways, scan @ slant]))
        for slant in (view.lean, view.shadow)
    )
    rotor = Part(
        placed(seen, foot, yaw, size),
        white,
        placed(caster, foot, yaw, size),
        opacity=min(1, rng.uniform(0.5, 3)),
        fringe=rng.normal(0, 0.5, 2) if rng.random() < 0.2 else None,
    )
    tower, nacelle = (Part(placed(mesh, foot, yaw, size), white) for mesh in (model.tower, model.nacelle))
    return [tower, rotor, nacelle] if heading(yaw) @ view.lean < 0 else [rotor, tower, nacelle]


def _outline(corners: Floats, margin: float, side: int) -> Floats:
    """Return the widened convex hull as far as it is in the image, or no points if too little of it is."""
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], dtype=np.float32)
    hull = cv2.convexHull(corners.reshape(-1, 2).astype(np.float32))
    around = np.array([heading(angle) for angle in np.arange(8) * np.pi / 4], dtype=np.float32) * np.float32(margin)
    hull = cv2.convexHull((hull.reshape(-1, 1, 2) + around).reshape(-1, 2))
    area, inside = cv2.intersectConvexConvex(hull, square * side)
    if area < _LEAST_VISIBLE * cv2.contourArea(hull):
        return np.empty((0, 2))
    return np.asarray(inside.reshape(-1, 2).clip(0, side))


def photograph(image: Floats, parts: list[Part], view: View, rng: np.random.Generator) -> Pixels:
    """Draw the parts, and give real and rendered pixels the same softness or sharpening, haze and grain."""
    cast_shadows(image, [part.mesh if part.caster is None else part.caster for part in parts], view)
    for part in parts:
        draw(image, part.mesh, part.colour, view, opacity=part.opacity, fringe=part.fringe)
    soft = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 1.2))
    sharpness = rng.uniform(0, 1) if rng.random() < 0.3 else rng.uniform(1, 1.9)
    haze = rng.uniform(0, 0.22) * (rng.random() < 0.6)
    image = cv2.addWeighted(image, sharpness * (1 - haze), soft, (1 - sharpness) * (1 - haze), haze * 165)
    grain = (rng.random(image.shape[:2], dtype=np.float32) - 0.5) * rng.uniform(1, 11)
    return np.asarray((image + cv2.merge([grain] * 3)).clip(0, 255), dtype=np.uint8)
