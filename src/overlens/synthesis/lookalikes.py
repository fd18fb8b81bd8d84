"""Structures that can be mistaken for a wind turbine, in units of its blade's length."""

import numpy as np

from overlens.arrays import Floats
from overlens.synthesis.mesh import box, lathe, lattice, struts


def random_lookalike(rng: np.random.Generator) -> Floats:
    kinds = (_pole, _mast, _pylon, _pylon, _shed, _tank, _water_tower, _irrigator)
    return kinds[rng.integers(len(kinds))](rng)


def _arms(height: float, reach: float, bar: float, rng: np.random.Generator) -> Floats:
    ends = np.array([[reach, 0, height * (0.95 - 0.14 * level)] for level in range(rng.integers(1, 4))])
    return struts(ends, ends * (-1, 1, 1), bar)


def _pole(rng: np.random.Generator) -> Floats:
    height = rng.uniform(0.4, 1.2)
    return np.concatenate([lathe([0, height], [0.018, 0.009], 6), _arms(height, rng.uniform(0.05, 0.17), 0.014, rng)])


def _mast(rng: np.random.Generator) -> Floats:
    height, radius = rng.uniform(1, 2.4), rng.uniform(0.01, 0.05)
    return lattice(height, 3 * radius, 0.02, 0.012) if rng.random() < 0.6 else lathe([0, height], [radius, radius / 2])


def _pylon(rng: np.random.Generator) -> Floats:
    height = rng.uniform(0.7, 1.5)
    arms = _arms(height, rng.uniform(0.15, 0.35), 0.025, rng)
    return np.concatenate([lattice(height, rng.uniform(0.15, 0.3), 0.04, 0.014), arms])


def _shed(rng: np.random.Generator) -> Floats:
    length, width, height = rng.uniform((0.15, 0.07, 0.06), (1.1, 0.35, 0.2))
    wing = box(width, rng.uniform(0.1, 0.6), 0.8 * height) + np.append(rng.uniform(-0.3, 0.3, 2), 0)
    return np.concatenate([box(length, width, height), wing]) if rng.random() < 0.5 else box(length, width, height)


def _tank(rng: np.random.Generator) -> Floats:
    height, radius = rng.uniform(0.1, 0.7), rng.uniform(0.07, 0.25)
    tank = lathe([0, height, height + 0.4 * radius], [radius, radius, 0], 14)
    return np.concatenate([tank + np.array([2.3 * radius * place, 0, 0]) for place in range(rng.integers(1, 4))])


def _water_tower(rng: np.random.Generator) -> Floats:
    heights = rng.uniform(0.8, 1.3) * np.array([0, 0.7, 0.8, 0.9, 0.98, 1])
    return lathe(heights, rng.uniform(0.12, 0.2) * np.array([0.3, 0.2, 0.9, 1, 0.55, 0]), 12)


def _irrigator(rng: np.random.Generator) -> Floats:
    return np.concatenate([box(0.1, 0.1, 0.1), struts([0, 0, 0.1], [rng.uniform(2, 6), 0, 0.1], 0.02)])
