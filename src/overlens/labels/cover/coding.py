"""Work out which class each value in a set of masks stands for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from overlens.arrays import Ids, Pixels
from overlens.colours import Colour, css
from overlens.errors import LabelError
from overlens.labels.cover.dataset import UNLABELLED
from overlens.labels.cover.legend import Entry, listed, merge, numbered
from overlens.labels.cover.rasters import GREY, NO_VALUE, Census, not_a_mask
from overlens.labels.cover.strays import EXACT_REACH, LOSSY_REACH, nearest_colour, true_colours, unpack
from overlens.labels.cover.table import ClassTable

_USUALLY_UNLABELLED = (255, 65535)
_BLURRED_GREYS = range(32, 255)  # ids are seldom this high unless they are spread out to be seen
_MANY_VALUES, _LEAST_SOLID_SHARE = 128, 0.15  # a photo has more of the first and less of the second


@dataclass(frozen=True)
class Coding:
    """The ids or packed colours that mean something, each with the position of its class."""

    by_colour: bool
    marks: Ids
    positions: Pixels  # with one more, for any other value
    reach: float  # how far a colour can be from its mark; 0 for ids that are exact
    classes: list[Entry]
    notes: list[str]

    def classify(self, census: Census, values: Ids) -> Pixels:
        """Return the class positions of a list of one mask's values."""
        distinct, which = np.unique(values, return_inverse=True)
        if self.reach:
            marks = self.marks if self.by_colour else self.marks * GREY
            found = nearest_colour(census.as_colours(distinct), marks, self.reach)
        else:
            index = {mark: i for i, mark in enumerate(self.marks.tolist())}
            found = np.array([index.get(value, -1) for value in census.as_ids(distinct).tolist()], dtype=int)
        return np.asarray(self.positions[np.where(distinct == NO_VALUE, -1, found)][which])


def work_out_coding(path: Path, masks: Sequence[Census], table: ClassTable | None) -> Coding:
    palette = _common_palette(masks)
    by_colour = palette is None or _table_goes_by_colour(table, palette, masks)
    pixels, solid = Counter[int](), Counter[int]()
    for mask in masks:
        marks = mask.as_colours(mask.values) if by_colour else mask.as_ids(mask.values)
        for mark, value in zip(marks.tolist(), mask.pixels, strict=True):
            pixels[mark] += mask.pixels[value]
            solid[mark] += mask.solid[value]
    lossy = any(mask.lossy for mask in masks)
    blurred = not (by_colour or palette) and _is_blurred(pixels, solid, table)
    if len(pixels) > _MANY_VALUES and solid.total() < _LEAST_SOLID_SHARE * sum(mask.recorded for mask in masks):
        raise not_a_mask(masks[0].source)

    reach: float = LOSSY_REACH if lossy else EXACT_REACH if by_colour or blurred else 0
    if by_colour:
        found = true_colours(pixels, solid, lossy=lossy)
        entries, notes = _name_colours(path, found, table, reach)
        marks = np.array([_packed(entry.colour) for entry in entries if entry.colour], dtype=int)
    else:
        found = _true_greys(masks, pixels, solid, lossy) if reach else sorted(pixels)
        entries, notes = _name_ids(path, found, table)
        entries = [e._replace(colour=e.colour or (palette or {}).get(e.id or 0)) for e in entries]
        marks = np.array([entry.id for entry in entries], dtype=int)
    if reach and len(pixels) > len(found):
        notes.append("Colours left by smoothing or compression go to a class that is close, or are unlabelled.")
    classes, positions = merge(entries, path)
    return Coding(by_colour, marks, np.array([*positions, UNLABELLED], dtype=np.uint8), reach, classes, notes)


def _packed(colour: Colour) -> int:
    return int.from_bytes(bytes(colour))


def _rgb(colours: Ids) -> list[Colour]:
    return [(red, green, blue) for red, green, blue in unpack(colours).tolist()]


def _common_palette(masks: Sequence[Census]) -> dict[int, Colour] | None:
    """Return the colours that palettes give to ids. None if the masks hold no ids, or number their colours anew."""
    palette: dict[int, Colour] = {}
    for mask in masks:
        if mask.kind == "colour" and (mask.values % GREY).any():
            return None
        if mask.kind == "palette":
            palette_of_one = zip(mask.values.tolist(), _rgb(mask.as_colours(mask.values)), strict=True)
            if any(palette.setdefault(value, colour) != colour for value, colour in palette_of_one):
                return None
    # Editors sort a palette as they like, and give smoothed edges places of their own.
    smoothed = sum(not any(mask.solid[value] for mask in masks) for value in palette) > max(2, len(palette) / 2)
    return None if smoothed and len(palette) > 16 else palette


def _table_goes_by_colour(table: ClassTable | None, palette: dict[int, Colour], masks: Sequence[Census]) -> bool:
    """Whether a table without ids lists the masks' colours, in another order than their values."""
    if table is None or table.has_ids or (palette and palette.items() <= dict(enumerate(table.colours)).items()):
        return False
    shown = {colour for mask in masks for colour in _rgb(mask.as_colours(mask.values))}
    return len(shown.intersection(table.colours)) > max(1, len(shown) / 2)


def _is_blurred(pixels: Counter[int], solid: Counter[int], table: ClassTable | None) -> bool:
    """Whether grey masks were smoothed. In any other, a value that has no area is a thin or rare class."""
    named = {entry.id for entry in table.entries} if table else set()
    between = sum(value in _BLURRED_GREYS and not solid[value] for value in pixels.keys() - named)
    return max(pixels, default=0) <= 255 and between >= (3 if set(+solid) == {0, 255} else 32)


def _true_greys(masks: Sequence[Census], pixels: Counter[int], solid: Counter[int], lossy: bool) -> list[int]:
    as_colours = (Counter({value * GREY: count for value, count in each.items()}) for each in (pixels, solid))
    greys = [colour // GREY for colour in true_colours(*as_colours, lossy=lossy)]
    if lossy and len(greys) < 2 <= len(pixels):
        name = next(mask.source.path for mask in masks if mask.lossy)
        raise LabelError(f"{name} is compressed with loss, which mixes up ids. Export the masks again as PNG.")
    return [0 if grey < 8 else 255 if grey > 247 else grey for grey in greys] if lossy else greys


def _name_colours(
    path: Path, found: list[int], table: ClassTable | None, reach: float
) -> tuple[list[Entry], list[str]]:
    colours = _rgb(np.array(found))
    own = [Entry(css(colour), None, colour) for colour in colours]
    notes = [f"The masks' colours are {listed(entry.name for entry in own)}."]
    if table is None or not table.colours:
        advice = f"{table.path} gives no colours to name them by" if table else "A table given to --classes names them"
        return own, [*notes, f"{advice}."]
    entries = [entry for entry in table.numbered(0) if entry.colour]
    rows = nearest_colour(np.array(found), np.array([_packed(colour) for colour in table.colours]), reach).tolist()
    unknown = [entry.name for entry, row in zip(own, rows, strict=True) if row < 0]
    seen = {row for row in rows if row >= 0 and entries[row].is_class}
    # A sound table can list far more classes than the masks show, or far fewer, but hardly both.
    if table.guessed and len(seen) < min(len(unknown), sum(entry.is_class for entry in entries) / 2):
        return own, [
            *notes,
            f"{table.path} lists few or none of them, so it is not used and each colour is a class. "
            "A table given to --classes names them.",
        ]
    if unknown and not seen:
        raise LabelError(
            f"The masks of {path} have the colours {listed(unknown)}, and {table.path} has none. List them in it."
        )
    return entries, notes + _lacking(table, listed(unknown))


def _name_ids(path: Path, found: list[int], table: ClassTable | None) -> tuple[list[Entry], list[str]]:
    entries, notes = table.entries if table else [], []
    if found == [0, 255] and len(entries) <= 2 and not any(entry.id == 255 for entry in entries):
        pair = sorted(entries, key=lambda entry: entry.id or 0) or [Entry("foreground")]
        black, white = [Entry("background"), *pair][-2:]
        if table and table.has_ids:
            notes.append(
                f"The masks hold only 0 and 255, so despite the ids in {table.path}, 0 is taken for {black.name} "
                f"and 255 for {white.name}. If 255 is unlabelled, add a row that says so."
            )
        return [black._replace(id=0), white._replace(id=255)], notes
    used = [value for value in found if value not in _USUALLY_UNLABELLED]
    if table is None:
        return [numbered(value) for value in used], ["The classes are named by their ids. --classes gives them names."]
    if not table.has_ids:
        first = _first_id(path, used, table)
        entries = table.numbered(first)
        notes.append(f"The lines of {table.path} are taken for the ids from {first}.")
    named = {entry.id for entry in entries}
    if 0 in used and 0 not in named and (len(entries) == 1 or not table.has_ids):
        entries, named = [Entry("background", 0), *entries], {0, *named}
    return entries, notes + _lacking(table, listed(value for value in used if value not in named))


def _first_id(path: Path, used: list[int], table: ClassTable) -> int:
    """Return the id of the first line of a table that gives none."""
    top, count = table.entries[0], len(table.entries)
    if not used or not top.is_class or top.key == "background":
        return 0
    if 0 in used:
        return int(max(used) == count)  # a list of objects, as YOLO keeps one, has no line for the background
    if count in used:
        return 1
    raise LabelError(
        f"{table.path} has no ids, and the masks of {path} hold {listed(used)} but neither 0 nor {count}, so it is "
        "not known which line each value stands for. Add an `id` column to the table."
    )


def _lacking(table: ClassTable, values: str) -> list[str]:
    return [f"{table.path} does not list {values}, so those pixels are unlabelled."] if values else []
