"""Read the JSON and the plain tables that boxes come in."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from overlens.arrays import Floats, Mask
from overlens.errors import LabelError

_LARGEST = 1e30  # beyond this, the products in geometry can overflow


class Line(NamedTuple):
    number: int
    fields: list[str]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise LabelError(f"{path} cannot be read: {error}. Give a text file in UTF-8.") from error


def read_lines(path: Path) -> list[Line]:
    """Split each line that is not blank at white space."""
    lines = read_text(path).splitlines()
    return [Line(number, fields) for number, line in enumerate(lines, 1) if (fields := line.split())]


def numbers(path: Path, lines: Sequence[Line], columns: range, form: str) -> Floats:
    """Return these fields of each line as finite numbers. `form` says what a line should be."""
    table = np.full((len(lines), len(columns)), np.nan)
    for row, line in zip(table, lines, strict=True):
        try:
            row[:] = [float(line.fields[column]) for column in columns]
        except (ValueError, IndexError):
            break
    if (bad := ~_is_sane(table)).any():
        number, fields = lines[int(bad.argmax())]
        raise LabelError(f"{path}, line {number}: found {' '.join(fields)[:80]!r}. Give `{form}`, with spaces between.")
    return table


@contextmanager
def json_of(path: Path, form: str) -> Iterator[Any]:
    """Yield a file's JSON. If it is not shaped as the code that takes it apart expects, say that it is not `form`."""
    try:
        yield json.loads(path.read_bytes())
    except OSError as error:
        raise LabelError(f"{path} cannot be read: {error.strerror}. Give {form}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise LabelError(f"{path} is not {form}: {cause}. Check the file, and the order of the arguments.") from error


def finite(values: Any, width: int, name: str) -> Floats:
    """Return a list of JSON rows as an (n, width) array, inside `json_of`."""
    table = np.array(values, dtype=float).reshape(len(values), width)
    if not _is_sane(table).all():
        raise ValueError(f"the {name} of entry {_is_sane(table).argmin() + 1} is not a number")
    return table


def _is_sane(table: Floats) -> Mask:
    return np.asarray((np.abs(table) < _LARGEST).all(axis=1))
