"""The shape of a lattice transmission tower. It is one unit high, and its line runs along y."""

import numpy as np

from overlens.arrays import Floats
from overlens.synthesis.mesh import lattice, struts


def random_pylon(rng: np.random.Generator) -> Floats:
    foot, waist, bar = rng.uniform(0.16, 0.28), rng.uniform(0.04, 0.07), rng.uniform(0.007, 0.014)
    neck, levels = rng.uniform(0.55, 0.7), int(rng.integers(1, 4))
    parts = [lattice(neck, foot, waist, bar), lattice(1 - neck, waist, 0.02, bar) + np.array([0, 0, neck])]
    reach = rng.uniform(0.22, 0.38) if levels == 1 else rng.uniform(0.13, 0.24)
    for level in range(levels):
        height = neck + (1 - neck) * (level + 0.7) / (levels + 0.6)
        roots = np.array([[0, waist / 2, height], [0, -waist / 2, height], [0, 0, height + 0.06]])
        tip = np.tile([reach * rng.uniform(0.8, 1.1), 0, height], (3, 1))
        parts += [struts(roots, tip, bar), struts(roots, tip * (-1, 1, 1), bar)]
    return np.concatenate(parts)
