"""Decide which examples are held out, and how often each of the others is drawn."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from overlens.arrays import Floats
from overlens.training.crops import Chip

_HELD_OUT_SHARE = 0.1
_MIN_PLACES = 4
_LOOSE_WEIGHT = 0.5
_PIXELS_WORTH_A_BUILDING = 200_000


@dataclass(frozen=True, eq=False)
class Example:
    chip: Chip
    dataset: int
    place: str


AnyExample = TypeVar("AnyExample", bound=Example)


def shuffled(place: str) -> int:
    """A sort key that mixes places, the same way in every run."""
    return zlib.crc32(place.encode())


def held_out_places(places: Iterable[str], share: float) -> list[str]:
    """Choose a share of the places by their names; none if there are too few."""
    mixed = sorted(dict.fromkeys(places), key=shuffled)
    return mixed[: max(1, round(share * len(mixed)))] if len(mixed) >= _MIN_PLACES else []


def hold_out(examples: Sequence[AnyExample], max_pixels: float) -> tuple[list[AnyExample], list[AnyExample]]:
    """Return examples to train on and examples to score. No view of a held-out place is trained on.

    The choice follows the places' names and not the seed, so a model trained on with `--from`
    on the same data is never scored on what it learnt before.
    """
    scorable = [example for example in examples if not example.chip.loose] or examples
    by_place = defaultdict(list)
    for example in scorable:
        by_place[example.place].append(example)
    places = held_out_places(by_place, _HELD_OUT_SHARE)
    held = set(places)
    training = [example for example in examples if example.place not in held]

    scored = [example for place in places for example in by_place[place]]
    pixels = np.cumsum([example.chip.labelled_px for example in scored])
    scored = scored[: max(1, int(np.searchsorted(pixels, max_pixels)))]
    if not all(any(len(example.chip.objects) for example in part) for part in (training, scored)):
        return list(examples), []
    return training, scored


def draw_shares(examples: Sequence[Example], balance: float) -> Floats:
    """Return each example's chance of being drawn.

    A data set, and a chip within it, weighs its number of buildings to the power `balance`:
    below 1, small places are seen more than their size alone would give. Empty ground counts a little.
    """
    sizes = np.array([len(e.chip.objects) + e.chip.labelled_px / _PIXELS_WORTH_A_BUILDING for e in examples])
    groups = [(example.dataset, example.chip.loose) for example in examples]
    weights = sizes**balance
    for group in Counter(groups):
        members = np.array([each == group for each in groups])
        weights[members] *= (
            sizes[members].sum() ** balance * (_LOOSE_WEIGHT if group[1] else 1) / weights[members].sum()
        )
    return np.asarray(weights / weights.sum())
