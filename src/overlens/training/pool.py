"""Choose where crops are taken, so that rare classes are seen often."""

from collections.abc import Sequence

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.training.crops import Chip

_DATA_SET_POWER = 2 / 3
_RAREST = 10  # a class with fewer labels is drawn as if it had this many, or they would be learnt by heart


class Pool:
    """Chips, with their data sets and the class of each of their objects.

    An object's chance is its class's count to the power of minus `balance`. A small data set is seen more than its
    size would give: it is often the one that matters.
    """

    def __init__(
        self, chips: Sequence[Chip], datasets: Sequence[int], classes: Sequence[Ids], balance: float, on_objects: float
    ) -> None:
        self._chips, self._on_objects = chips, on_objects
        self._homes = np.repeat(np.arange(len(chips)), [len(chip.objects) for chip in chips])
        self._centres, every = np.concatenate([chip.objects for chip in chips]), np.concatenate(classes)
        sources = np.array(datasets)[self._homes]
        weights = np.bincount(sources)[sources] ** -_DATA_SET_POWER
        by_class = (
            np.bincount(every).clip(_RAREST) ** -float(balance)
            * np.bincount(every)
            / np.bincount(every, weights).clip(1e-9)
        )
        self._object_ends = np.cumsum(weights * by_class[every])
        areas = np.array([chip.labelled_px for chip in chips])
        self._ground_ends = np.cumsum(areas * np.bincount(datasets, areas)[list(datasets)] ** -_DATA_SET_POWER)

    def draw(self, rng: np.random.Generator) -> tuple[int, Floats]:
        """Return a chip's position and a point on it: an object with the chance `on_objects`, and else anywhere."""
        if rng.random() < self._on_objects:
            i = np.searchsorted(self._object_ends, rng.random() * self._object_ends[-1])
            return int(self._homes[i]), self._centres[i]
        home = int(np.searchsorted(self._ground_ends, rng.random() * self._ground_ends[-1]))
        return home, self._chips[home].anywhere[rng.integers(len(self._chips[home].anywhere))]
