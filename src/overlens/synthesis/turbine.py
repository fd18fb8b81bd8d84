"""The shape of a wind turbine. It stands on the origin and faces +x, and its blades are one unit long."""

from dataclasses import dataclass

import numpy as np

from overlens.arrays import Floats
from overlens.synthesis.mesh import box, lathe, lattice, skin

# From a blade's root to its tip.
_SPAN = np.array([0, 0.07, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92, 1])
_CHORD = np.array([0.55, 0.6, 1, 0.85, 0.7, 0.57, 0.45, 0.33, 0.14])
_THICKNESS = np.array([0.55, 0.55, 0.48, 0.38, 0.3, 0.24, 0.19, 0.14, 0.07])
_TWIST = 0.35 * (1 - _SPAN) ** 2


@dataclass(frozen=True)
class Turbine:
    tower: Floats
    nacelle: Floats  # with the hub
    hub: Floats
    chord: float
    pitch: float  # radians; a parked turbine turns its blades edge-on to the wind
    flex: float  # how far the tips stand out of the rotor's plane

    def blades(self, phase: float, sweep: Floats) -> Floats:
        """Return the three blades, turned by `phase` radians.

        A push-broom camera records one line after another while the rotor turns, which bends the blades. `sweep` is
        the further turn, in radians, for each unit that a point lies from the hub along x, y and z.
        """
        rest = angle = phase + np.arange(3)[:, None] * 2 * np.pi / 3 + np.zeros_like(_SPAN)
        for _ in range(3):
            angle = rest + _SPAN * (sweep[1] * np.cos(angle) + sweep[2] * np.sin(angle))
        axis = np.array([1, 0, 0])
        outward = np.dstack([0 * angle, np.cos(angle), np.sin(angle)])
        onward = np.dstack([0 * angle, -np.sin(angle), np.cos(angle)])
        cos, sin = np.cos(self.pitch + _TWIST)[:, None], np.sin(self.pitch + _TWIST)[:, None]
        wide = (cos * onward + sin * axis) * self.chord * _CHORD[:, None]
        thick = (cos * axis - sin * onward) * self.chord * _THICKNESS[:, None] / 2
        spine = self.hub + outward * _SPAN[:, None] + self.flex * _SPAN[:, None] ** 2 * axis
        return skin(np.stack([spine + 0.35 * wide, spine + thick, spine - 0.65 * wide, spine - thick], axis=2))


def random_turbine(rng: np.random.Generator, *, old: bool = False) -> Turbine:
    """Old turbines are stouter for their size, and many stand on lattice towers."""
    height = rng.uniform(1.7, 2.9) if old else rng.uniform(1.35, 2.2)
    stout = rng.uniform(1.1, 1.6) if old else rng.uniform(0.8, 1.2)
    if old and rng.random() < 0.45:
        tower = lattice(height, rng.uniform(0.3, 0.5), 0.08, 0.025)
    else:
        tower = lathe(np.linspace(0, height, 3), stout * np.array([0.054, 0.047, rng.uniform(0.028, 0.038)]))
    length, width = stout * rng.uniform(0.19, 0.3), stout * rng.uniform(0.075, 0.105)
    front = 0.3 * length
    if rng.random() < 0.7:
        housing = box(length, width, width) + np.array([front - length / 2, 0, -width / 2])
    else:
        housing = lathe(front - length * np.array([1, 0.85, 0.3, 0]), width * np.array([0.1, 0.4, 0.62, 0.45]), 8)
        housing = housing[..., ::-1]
    nose = lathe(front + width * np.array([0, 0.6, 1]), width * np.array([0.42, 0.4, 0.05]), 6)[..., ::-1]
    return Turbine(
        tower=tower,
        nacelle=np.concatenate([housing, nose]) + np.array([0, 0, height]),
        hub=np.array([front + 0.4 * width, 0, height]),
        chord=stout * rng.uniform(0.065, 0.1),
        pitch=1.4 if rng.random() < 0.25 else rng.uniform(0, 0.4),
        flex=rng.uniform(-0.07, 0.05),
    )
