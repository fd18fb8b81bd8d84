"""Render 3D models in the places and at the sizes of real objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Pixels
from overlens.synthesis.composing.census import Specimen
from overlens.synthesis.composing.parts import Label, Painter, Piece, bearing
from overlens.synthesis.ground import Earthworks
from overlens.synthesis.mesh import heading, placed, rotation
from overlens.synthesis.projection import flatten
from overlens.synthesis.solids.shapes import TURBINE_BLADES, Builder, Shape
from overlens.synthesis.windfarm import Part, furnish, photograph, random_view, white_paint

_WHITE = np.full(3, 255.0)  # parts are designed in this, and tinted once the ground is known
_BLUR_PX, _SHOWN_SPAN = 0.25, 0.9


@dataclass(frozen=True, eq=False)
class _Stood(Piece):
    parts: list[Part]
    foot: Floats  # from `at`
    length: float
    shape: Shape


class SolidPainter(Painter):
    def __init__(
        self, shapes: Mapping[str, Shape], scale: float, oriented: bool, rng: np.random.Generator, *, alone: bool
    ) -> None:
        """Unless the data's class is `alone`, a pylon or a tank that is added as a lookalike might need a label."""
        self._lookalikes = 0.7 if alone else 0
        self._shapes, self._scale, self._oriented, self._rng = shapes, scale, oriented, rng
        # Some 75 images have to cover what thousands of the starter's do, so bold and leaning objects are less rare.
        view = random_view(rng)
        lean = view.lean / np.hypot(*view.lean) * rng.uniform(0, 0.8)
        self._view = replace(view, lean=lean, glare=rng.uniform(1.6, 3))
        self._designs: dict[str, tuple[Builder, float]] = {}

    def turn(self, group: Sequence[Specimen]) -> Floats:
        self._designs.clear()  # each group is of its own make
        return rotation(self._rng.uniform(0, 2 * np.pi))

    def pose(self, specimen: Specimen, turn: Floats) -> Piece | None:
        if (shape := self._shapes.get(specimen.name)) is None:
            return None
        length, view = specimen.length * self._scale, self._view
        if specimen.name not in self._designs:
            self._designs[specimen.name] = shape.design(view, _WHITE, length, self._rng), length
        build, first = self._designs[specimen.name]
        along = None
        if specimen.source.turned:
            *_, width, height, angle = specimen.source.boxes[specimen.number]
            along = float(np.arctan2(*(turn @ heading(angle + (height > width) * np.pi / 2))[::-1]))
        # One farm has one kind of turbine, and their boxes differ because their rotors do.
        parts = build(first if shape.earthworks else length, along)
        corners = np.concatenate([_visible(part) for part in parts])
        outline, shadow = (_hull(flatten(corners, slant)) for slant in (view.lean, view.shadow))
        outline = outline.buffer(_BLUR_PX, quad_segs=1)
        outline = outline.oriented_envelope if self._oriented else outline
        centre = np.reshape(outline.bounds, (2, 2)).mean(axis=0)
        if specimen.source.dotted:  # a point's box has the stated size, whatever is in it
            outline = shapely.Point(centre).buffer(length / 2, quad_segs=4)
            outline = outline.envelope if self._oriented else outline
        label = Label(specimen.name, outline, {"model": shape.name})
        piece = _Stood(label, (outline | shadow).convex_hull, centre, parts, -centre, length, shape)
        return piece.moved(-centre)

    def paint(self, ground: Pixels, pieces: Sequence[_Stood]) -> Pixels:
        rng, (rows, cols), side = self._rng, ground.shape[:2], max(ground.shape)
        square = cv2.copyMakeBorder(ground, 0, side - rows, 0, side - cols, cv2.BORDER_REFLECT).astype(np.float32)
        white, unit = white_paint(square, rng), float(np.median([piece.length for piece in pieces])) / TURBINE_BLADES
        parts = [_stood(part, piece.at + piece.foot, white) for piece in pieces for part in piece.parts]
        feet = [piece.at + piece.foot for piece in pieces]
        if all(piece.shape.earthworks for piece in pieces):
            works = Earthworks(side, unit, rng)
            parts = (
                furnish(feet, side, unit, works, white, rng.uniform(0, 2 * np.pi), rng, lookalikes=self._lookalikes)
                + parts
            )
            square = works.laid_on(square)
        return photograph(square, parts, self._view, rng)[:rows, :cols]

    def origin(self) -> dict[str, Any]:
        return {"shadows_towards": bearing(self._view.shadow)}


def _visible(part: Part) -> Floats:
    """The tips of a rotor, the only part that moves, are too thin to show or to be labelled."""
    middle = part.mesh.mean(axis=(0, 1))
    return part.mesh if part.caster is None else np.asarray(middle + _SHOWN_SPAN * (part.mesh - middle))


def _stood(part: Part, foot: Floats, white: Floats) -> Part:
    caster = None if part.caster is None else placed(part.caster, foot)
    return replace(part, mesh=placed(part.mesh, foot), caster=caster, colour=part.colour * white / _WHITE)


def _hull(points: Floats) -> Any:
    return shapely.multipoints(cv2.convexHull(points.reshape(-1, 2).astype(np.float32))[:, 0]).convex_hull
