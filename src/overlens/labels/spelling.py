"""Tell when two names are one class."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from overlens.arrays import Ids


def class_key(name: str) -> str:
    """Names that differ only in case, spaces, hyphens or underscores are one class."""
    return re.sub(r"[\s_-]+", "-", name.strip().casefold())


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first spelling of its class.

    >>> spellings(["Small Car", "bus", "small-car"])
    {'Small Car': 'Small Car', 'bus': 'bus', 'small-car': 'Small Car'}
    """
    first: dict[str, str] = {}
    return {name: first.setdefault(class_key(name), " ".join(name.split())) for name in names}


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> Ids:
    """Return each name's position among the classes, however it is spelt, or -1.

    >>> class_numbers(["Small Car", "bus"], ["ship", "small-car"]).tolist()
    [1, -1]
    """
    known = {class_key(name): number for number, name in enumerate(classes)}
    numbers = {name: known.get(class_key(name), -1) for name in set(names)}
    return np.array([numbers[name] for name in names], dtype=int)
