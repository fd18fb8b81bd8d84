"""The classes of a data set: their names, numbers and colours."""

import colorsys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from overlens.colours import Colour
from overlens.errors import LabelError
from overlens.labels.cover.dataset import UNLABELLED, CoverScene
from overlens.labels.spelling import class_key

_IGNORED_NAMES = ("unlabeled", "unlabelled", "void", "ignore", "ignored", "nodata", "no-data")
_MOST_LISTED = 30


class Entry(NamedTuple):
    name: str
    id: int | None = None
    colour: Colour | None = None
    ignored: bool = False

    @property
    def key(self) -> str:
        return class_key(self.name)

    @property
    def is_class(self) -> bool:
        return not self.ignored and self.key not in _IGNORED_NAMES


class Labelled(NamedTuple):
    """One data set, whose scenes give positions among its own `classes`."""

    path: Path
    layout: str
    scenes: list[CoverScene]
    classes: list[Entry]
    pixels: Counter[int]  # by position
    notes: list[str]


def numbered(value: int) -> Entry:
    return Entry(f"class-{value}", value)


def merge(entries: Sequence[Entry], path: Path) -> tuple[list[Entry], list[int]]:
    """Return one entry for each name that is a class, and each entry's position among those."""
    firsts: dict[str, Entry] = {}
    for entry in filter(lambda each: each.is_class, entries):
        firsts.setdefault(entry.key, entry)
    if len(firsts) > UNLABELLED:
        raise LabelError(
            f"{path} has {len(firsts):,} different labels, and a model takes up to {UNLABELLED} classes. "
            "Give labels with one value for each class, not for each object."
        )
    position = {key: i for i, key in enumerate(firsts)}
    return list(firsts.values()), [position[entry.key] if entry.is_class else UNLABELLED for entry in entries]


def colours_of(classes: Sequence[Entry]) -> tuple[Colour, ...]:
    """Keep each class's own colour unless an earlier class has it, and give the others distinct ones."""
    own = [entry.colour for entry in classes]
    spare = (colour for colour in _distinct_colours() if colour not in own)
    return tuple(colour if colour and colour not in own[:i] else next(spare) for i, colour in enumerate(own))


def listed(items: Iterable[object]) -> str:
    words = list(map(str, items))
    return ", ".join(words[:_MOST_LISTED]) + (" and others" if len(words) > _MOST_LISTED else "")


def _distinct_colours() -> Iterator[Colour]:
    """Step round the hues by the golden angle, changing the lightness too so that near hues differ."""
    for i in count():
        shade = colorsys.hls_to_rgb((0.58 + i * 0.382) % 1, (0.5, 0.68, 0.33)[i % 3], (0.75, 0.5)[i // 12 % 2])
        red, green, blue = (round(255 * part) for part in shade)
        yield red, green, blue
