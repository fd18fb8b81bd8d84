"""Which classes a drone can land on, and which it should keep away from."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from overlens.arrays import Ids
from overlens.errors import OverlensError, did_you_mean
from overlens.labels.spelling import class_key

# In this order, so that the worst of several pixels is their maximum.
CLEAR, BLOCKED, HAZARD = 0, 1, 2

_FIRM = frozenset(
    ("paved-area", "paved", "paving", "pavement", "grass", "lawn", "dirt", "bare-ground", "soil", "gravel")
)
_HARMLESS = frozenset(("unlabeled", "unlabelled", "background", "vegetation", "low-vegetation", "ar-marker"))
_ROOF = re.compile(r"\b(roof|rooftop|building|built-?up|house)s?\b")
_USUAL_HAZARDS = {
    "people": re.compile(r"\b(person|people|pedestrian|human)s?\b"),
    "vehicles": re.compile(r"\b(vehicle|car|truck|van|bus)(e?s)?\b"),
    "water": re.compile(r"\b(water|waterbody|waterway|pool|pond|lake|river|sea)s?\b"),
}


def rate_classes(names: dict[int, str], clear: Sequence[str] | None, avoid: Sequence[str] | None, file: str) -> Ids:
    """Return a rating for each of the 256 ids. By default, a class that is not known to be harmless is a hazard.

    >>> rate_classes({0: "Paved area", 1: "vegetation", 2: "llama"}, None, None, "cover.tif")[:4].tolist()
    [0, 1, 2, 1]
    """
    keys = {index: class_key(name) for index, name in names.items()}
    listing = ", ".join(names.values())

    def chosen(asked: Sequence[str], option: str) -> set[int]:
        if unknown := [name for name in asked if class_key(name) not in keys.values()]:
            hint = did_you_mean(unknown[0], names.values())
            raise OverlensError(f"{file} has no class {unknown[0]!r}. {hint}Give {option} some of: {listing}.")
        return {index for index, key in keys.items() if key in map(class_key, asked)}

    firm = {index for index, key in keys.items() if key in _FIRM}
    hazards = {index for index, key in keys.items() if key not in _FIRM | _HARMLESS}
    avoided = chosen(avoid or (), "--avoid")
    safe = firm - avoided if clear is None else chosen(clear, "--clear")
    if not safe:
        raise OverlensError(
            f"{file} has no class that is known to be safe to land on. Give --clear some of: {listing}."
        )
    if refused := [names[index] for index in sorted(safe) if index in avoided or _ROOF.search(keys[index])]:
        raise OverlensError(f"{refused[0]!r} in {file} is a roof or is to be avoided. Take it out of --clear.")
    ratings = np.full(256, BLOCKED, dtype=np.uint8)
    ratings[list(hazards if avoid is None else avoided)] = HAZARD
    ratings[list(safe)] = CLEAR
    return ratings


def unmapped_hazards(names: Iterable[str]) -> list[str]:
    """Return the usual hazards that no class is named for.

    >>> unmapped_hazards(["grass", "Parked_cars"])
    ['people', 'water']
    """
    keys = " ".join(map(class_key, names))
    return [hazard for hazard, words in _USUAL_HAZARDS.items() if not words.search(keys)]
