"""The 3D models that can stand for a class."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from overlens.arrays import Floats
from overlens.errors import OverlensError, did_you_mean
from overlens.labels.spelling import class_key, class_numbers
from overlens.synthesis.mesh import placed
from overlens.synthesis.projection import View, flatten
from overlens.synthesis.solids.obj import read_obj
from overlens.synthesis.solids.pylon import random_pylon
from overlens.synthesis.windfarm import Part, WindFarm

_USUAL_LEAN = np.array([0.25, 0])
TURBINE_BLADES = 1.75  # the usual length of a turbine's box, in blades

# From a length in pixels, and a heading that suits the real object if it has one, to parts that stand on the origin.
Builder: TypeAlias = Callable[[float, float | None], list[Part]]


class Shape(NamedTuple):
    name: str
    # Given an image's view, the colour of white paint in it and its objects' usual length.
    design: Callable[[View, Floats, float, np.random.Generator], Builder]
    earthworks: bool = False  # whether it stands on a pad, at the end of a track


def _turbines(view: View, white: Floats, usual: float, rng: np.random.Generator) -> Builder:
    farm = WindFarm.random(view, white, rng, old=usual < 16 * TURBINE_BLADES and rng.random() < 0.4)
    return lambda length, _: farm.turbine(np.zeros(2), length / TURBINE_BLADES, rng)


def _pylons(view: View, white: Floats, usual: float, rng: np.random.Generator) -> Builder:
    return _rigid(random_pylon(rng), white * rng.uniform(0.55, 0.95), rng)


def _from_file(path: Path) -> Shape:
    mesh, colours = read_obj(path)

    def design(view: View, white: Floats, usual: float, rng: np.random.Generator) -> Builder:
        return _rigid(mesh, np.where(np.isnan(colours), rng.uniform(0.6, 1), colours / 255) * white, rng)

    return Shape(path.name, design)


def _rigid(mesh: Floats, colour: Floats, rng: np.random.Generator) -> Builder:
    """Neighbours face the same way, unless the real ones show otherwise."""
    corners, yaw = mesh.reshape(1, -1, 3), rng.uniform(0, 2 * np.pi)
    sides = np.ptp(corners[0, :, :2], axis=0)
    views = [flatten(placed(corners, np.zeros(2), turn), _USUAL_LEAN)[0] for turn in np.arange(8) * np.pi / 8]
    upright = float(np.median([np.ptp(seen, axis=0).max() for seen in views]))

    def build(length: float, along: float | None) -> list[Part]:
        if along is None:
            return [Part(placed(mesh, np.zeros(2), yaw + rng.normal(0, 0.1), length / upright), colour)]
        return [Part(placed(mesh, np.zeros(2), along + sides.argmax() * np.pi / 2, length / sides.max()), colour)]

    return build


TURBINE, PYLON = Shape("turbine", _turbines, earthworks=True), Shape("pylon", _pylons)

_NAMES = {
    TURBINE: re.compile(r"(wind-?)?turbines?"),
    PYLON: re.compile(r"((electric(ity)?|power)-)?pylons?|(transmission|electric(ity)?|power(-?line)?)-towers?"),
}


def shapes_for(classes: Sequence[str], meshes: Sequence[str]) -> dict[str, Shape]:
    """Return the shapes of the classes that have one. Each of `meshes` is CLASS=MODEL or, with one class, MODEL."""
    shapes = {name: shape for name in classes for shape, names in _NAMES.items() if names.fullmatch(class_key(name))}
    for given in meshes:
        name, named, model = given.partition("=")
        if named and not Path(given).is_file():
            number = class_numbers([name], classes)[0]
        else:
            number, model = 0 if len(classes) == 1 else -1, given
        if number < 0:
            remedy = f"{did_you_mean(name, classes)}Give CLASS=MODEL with one of: {', '.join(classes)}."
            raise OverlensError(f"--mesh {given} names no class. {remedy}")
        built_in = {shape.name: shape for shape in _NAMES}
        shapes[classes[number]] = built_in.get(model.lower()) or _from_file(Path(model))
    return shapes
