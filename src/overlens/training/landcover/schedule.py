"""Share a budget among phases, each with a loss of its own."""

import math
from dataclasses import dataclass

import numpy as np

from overlens.arrays import Floats

_RISE, _START, _END = 0.3, 1 / 25, 1e-5  # one cycle, as in Smith and Topin (2019)


@dataclass(frozen=True)
class Phases:
    """Everything is given, and returned, as a share of the budget.

    >>> phases = Phases(epochs=(30, 20), lovasz=(0, 0.7))
    >>> phases.lovasz_at(0.5), phases.lovasz_at(0.7), phases.end_of(0.1), round(phases.one_cycle(0.72), 3)
    (0, 0.7, 0.6, 1.0)
    """

    epochs: tuple[int, ...]
    lovasz: tuple[float, ...]

    @property
    def _edges(self) -> Floats:
        return np.asarray(np.cumsum((0, *self.epochs)) / sum(self.epochs))

    def epoch_ends(self) -> tuple[float, ...]:
        return tuple(epoch / sum(self.epochs) for epoch in range(1, sum(self.epochs)))

    def lovasz_at(self, spent: float) -> float:
        return self.lovasz[self._phase(spent)]

    def end_of(self, spent: float) -> float:
        return float(self._edges[self._phase(spent) + 1])

    def one_cycle(self, spent: float) -> float:
        """Return the share of the learning rate. It rises and falls once in each phase."""
        start, end = self._edges[self._phase(spent) :][:2]
        along = float((spent - start) / (end - start))
        least, away = (_START, 1 - along / _RISE) if along < _RISE else (_END, (along - _RISE) / (1 - _RISE))
        return least + (1 - least) * (1 + math.cos(math.pi * away)) / 2

    def _phase(self, spent: float) -> int:
        return int(np.searchsorted(self._edges[1:-1], spent, "right"))
