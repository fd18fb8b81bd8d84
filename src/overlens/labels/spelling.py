"""Tell when two names are one class."""

import re
from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np

from overlens.arrays import Ids

_SHAPEFILE_NAME = 10  # letters


def class_key(name: str) -> str:
    """Names that differ only in case, spaces, hyphens or underscores are one class.

    So are those whose accents are stored apart from their letters, as in the names of folders from macOS.

    >>> class_key("Pylo\\u0302ne_A") == class_key("pylône a")
    True
    """
    return re.sub(r"[\s_-]+", "-", normalize("NFC", name).strip().casefold())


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


def probability_column(name: str) -> str:
    return "p_" + re.sub(r"\W+", "_", name)


def classes_by_column(columns: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each class to its `p_` column. One that is not `known` is named after the column.

    >>> classes_by_column(["p_solar_fa", "p_pond"], ["solar farm"])
    {'solar farm': 'p_solar_fa', 'pond': 'p_pond'}
    """
    spelt = {probability_column(name): name for name in known}
    spelt = {column[:_SHAPEFILE_NAME]: name for column, name in spelt.items()} | spelt
    return {spelt.get(column, column[2:]): column for column in columns}
