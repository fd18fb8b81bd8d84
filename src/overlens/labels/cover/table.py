"""Read a table of classes from CSV, JSON or plain text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from overlens.colours import Colour
from overlens.errors import LabelError
from overlens.labels.cover.legend import Entry
from overlens.labels.text import json_of
from overlens.limits import read_settings

USUAL_FILE = re.compile(r"(\w*class_?dict\w*|classes|class_?names|label_?map|legend)\.(csv|json|txt)", re.IGNORECASE)
_COLUMNS = {
    "name": ("name", "classname", "classnames", "labelname", "title", "class", "label", "category", "description"),
    "id": ("pixelvalue", "value", "id", "classid", "labelid", "index", "code"),
    "colour": ("colour", "color", "hex", "rgb", "colorrgb", "colourrgb", "hexcolor", "hexcolour"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
    "ignored": ("ignore", "ignored", "ignoreineval"),
}
_HEADINGS = {heading for headings in _COLUMNS.values() for heading in headings}
_NUMBER = re.compile(r"-?\d+([.,]0*)?")
_HEX = re.compile(r"#?([0-9a-fA-F]{6})")
_YES, _NO = ("1", "true", "yes", "y", "x"), ("", "0", "false", "no", "n")
_REMEDY = "Give each class a `name`, and an `id` or a `colour` such as #33aa00."


class ClassTable(NamedTuple):
    path: Path
    entries: list[Entry]
    guessed: bool = False  # found beside the data, so it may be about something else

    @property
    def has_ids(self) -> bool:
        return any(entry.id is not None for entry in self.entries)

    @property
    def colours(self) -> list[Colour]:
        return [entry.colour for entry in self.entries if entry.colour]

    def numbered(self, first: int) -> list[Entry]:
        """Return the entries with their own ids, or else with their row numbers."""
        return self.entries if self.has_ids else [e._replace(id=row) for row, e in enumerate(self.entries, first)]


def find_table(folders: Iterable[Path]) -> ClassTable | None:
    """Read the table that has a usual name in the first of these folders to hold one."""
    for folder in folders:
        if files := sorted(path for path in folder.iterdir() if USUAL_FILE.fullmatch(path.name)):
            return read_class_table(files[0])._replace(guessed=True)
    return None


def read_class_table(path: Path) -> ClassTable:
    rows = _json_rows(path) if path.suffix.lower() == ".json" else _text_rows(path)
    entries = []
    for where, row in rows:
        try:
            entries.append(_entry(row if isinstance(row, dict) else _by_form(row)))
        except (ValueError, RecursionError) as error:
            raise LabelError(f"{path}, {where}: {error}. {_REMEDY}") from error
    if not entries:
        raise LabelError(f"{path} lists no class. {_REMEDY}")
    table = ClassTable(path, entries)
    taken: dict[object, Entry] = {}
    for (where, _), entry in zip(rows, entries, strict=True):
        mark = entry.id if table.has_ids else entry.colour
        if mark is None and (table.has_ids or table.colours):
            raise LabelError(
                f"{path}, {where}: {entry.name!r} has no {'id' if table.has_ids else 'colour'}, though others do. "
                "Give it one, or remove it."
            )
        if mark is not None and (first := taken.setdefault(mark, entry)).key != entry.key:
            raise LabelError(f"{path}, {where}: {first.name!r} and {entry.name!r} are both {mark}. Change one.")
    return table


def _json_rows(path: Path) -> list[tuple[str, Any]]:
    with json_of(path, "a list of classes, or an object from their names to ids or colours") as content:
        for wrapper in ("classes", "categories", "labels", "names", "id2label"):
            if isinstance(content, dict) and isinstance(content.get(wrapper), list | dict):
                content = content[wrapper]
        if isinstance(content, list):
            rows = [row if isinstance(row, dict | list) else {"name": row} for row in content]
        else:
            rows = [_by_form([k]) | v if isinstance(v, dict) else [k, v] for k, v in content.items()]
    return [(f"entry {number}", row) for number, row in enumerate(rows, 1)]


def _text_rows(path: Path) -> list[tuple[str, Any]]:
    try:
        lines = read_settings(path).splitlines(keepends=True)
        delimiter = max(",;\t|", key=lambda mark: sum(mark in line for line in lines))
        cells = [
            [cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
    except (OSError, ValueError, csv.Error) as error:
        raise LabelError(f"{path} cannot be read: {error}. Give a CSV, JSON or text file in UTF-8.") from error
    rows = [(f"line {number}", row) for number, row in enumerate(cells, 1) if any(row)]
    for i, (_, header) in enumerate(rows):
        headings = _HEADINGS.intersection(map(_heading_key, header))
        if len(headings) > 1 or (i == 0 and headings):
            return [(where, dict(zip(header, row, strict=False))) for where, row in rows[i + 1 :] if row != header]
    # As in `3 bare soil` or `3: bare soil`. A name can end in a number, but hardly in three.
    spaced = re.compile(r"(?:(\d+)[\s:=]+)?(.*?)(?:(?<![\s:])[\s:]+(#\w{6}|\d+ +\d+ +\d+))?")
    return [
        (where, list(filter(None, parts.groups())) if len(row) == 1 and (parts := spaced.fullmatch(row[0])) else row)
        for where, row in rows
        if not row[0].startswith("# ")
    ]


def _by_form(cells: Sequence[Any]) -> dict[str, Any]:
    """Tell what cells without headings are: one number is an id, and three are a colour."""
    texts = [text for cell in cells if (text := _text(cell))]
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    colours = [text for text in texts if re.fullmatch(r"#\w+|\W*\d+(\W+\d+){2,3}\W*", text)]
    names = [text for text in texts if text not in numbers + colours]
    if len(numbers) not in (0, 1, 3, 4) or len(names) > 1:
        raise ValueError(f"found {', '.join(texts)[:80]!r}, and no header says what these are")
    found = {"name": names[:1], "id": numbers[:1] if len(numbers) in (1, 4) else []}
    found["colour"] = numbers[-3:] if len(numbers) > 1 else colours[:1]
    return {column: " ".join(parts) for column, parts in found.items() if parts}


def _entry(row: dict[str, Any]) -> Entry:
    cells = {_heading_key(heading): _text(cell) for heading, cell in row.items()}
    # `class` and `label` hold a name in some tables and a number in others.
    for heading in ("class", "label"):
        if _NUMBER.fullmatch(cells.get(heading, "")):
            cells["code"] = cells.pop(heading)
    found = {column: next((cells[h] for h in headings if cells.get(h)), "") for column, headings in _COLUMNS.items()}
    if not found["name"]:
        raise ValueError("the class has no name")
    if found["id"] and not _NUMBER.fullmatch(found["id"]):
        raise ValueError(f"the id {found['id']!r} is not a whole number")
    if found["ignored"].lower() not in _YES + _NO:
        raise ValueError(f"`ignore` is {found['ignored']!r}, not yes or no")
    colour = found["colour"] or "{red} {green} {blue}".format(**found).strip()
    return Entry(found["name"], whole_number(found["id"]), _colour(colour), found["ignored"].lower() in _YES)


def whole_number(text: str) -> int | None:
    """Spreadsheets and GIS columns often write 3 as 3.0."""
    return int(re.split("[.,]", text)[0]) if _NUMBER.fullmatch(text) else None


def _colour(text: str) -> Colour | None:
    """Read #rrggbb, or three numbers with anything between them.

    >>> [_colour(text) for text in ("#FF8000", "(255, 128, 0)", "")]
    [(255, 128, 0), (255, 128, 0), None]
    """
    parts: list[float] = []
    if code := _HEX.fullmatch(text):
        parts += bytes.fromhex(code[1])
    elif "#" not in text:  # as in a spreadsheet's #DIV/0!
        parts += map(float, re.findall(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?", text))
    if text and (len(parts) not in (3, 4) or any(part not in range(256) for part in parts[:3])):
        raise ValueError(f"{text!r} is not a colour, with red, green and blue from 0 to 255")
    return (int(parts[0]), int(parts[1]), int(parts[2])) if text else None


def _heading_key(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", heading.casefold())


def _text(cell: Any) -> str:
    return "" if cell is None else " ".join(str(cell).split())
