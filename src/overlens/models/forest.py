"""Gradient-boosted trees, as a model's card stores them."""

from typing import Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from overlens.arrays import Floats
from overlens.schemas import Strict

DEPTH = 3
FORKS = 2**DEPTH - 1


class Forest(Strict):
    """Full binary trees, one after another, each listed level by level. Their leaves add up to log-odds."""

    features: tuple[str, ...]
    asked: tuple[int, ...] = Field(max_length=10_000 * FORKS)  # the feature at each fork
    cuts: tuple[FiniteFloat, ...]  # a larger value goes to the second child
    leaves: tuple[FiniteFloat, ...]

    @model_validator(mode="after")
    def _trees_are_whole(self) -> Self:
        trees = len(self.asked) // FORKS
        if [len(self.asked), len(self.cuts), len(self.leaves)] != [trees * FORKS, trees * FORKS, trees * (FORKS + 1)]:
            raise ValueError(f"each tree must have {FORKS} forks and {FORKS + 1} leaves")
        if not set(self.asked) <= set(range(len(self.features))):
            raise ValueError("a fork asks for a feature that is not listed")
        return self

    def probabilities(self, rows: Floats) -> Floats:
        """Map (n, features) to (n,)."""
        return np.asarray(0.5 + 0.5 * np.tanh(self.log_odds(rows) / 2))

    def log_odds(self, rows: Floats) -> Floats:
        asked, cuts, leaves = map(np.array, (self.asked, self.cuts, self.leaves))
        trees = np.arange(len(asked) // FORKS)
        at = np.zeros((len(rows), len(trees)), dtype=int)
        for _ in range(DEPTH):
            fork = trees * FORKS + at
            at = 2 * at + 1 + (np.take_along_axis(rows, asked[fork], axis=1) > cuts[fork])
        return np.asarray(leaves[trees * (FORKS + 1) + at - FORKS].sum(axis=1))
