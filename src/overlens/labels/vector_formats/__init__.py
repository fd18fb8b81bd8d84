"""The formats of vector files. Each module here is one, and describes itself in `FORMAT`.

They are all imported to tell files apart, so each imports pyogrio and pyarrow only when it reads or writes.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from overlens.labels.discovery import formats_in
from overlens.labels.rows import Journal, Request, Rows


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    read: Callable[[Path, Request], Rows]
    write: Callable[[Journal, Path], None] | None = None  # raises OSError unless the whole file is written
    # Endings of the files that go with one. Old indexes and logs must go, or they would be applied to a new file.
    companions: tuple[str, ...] = ()
    in_folders: bool = True  # whether one that is found in a folder is taken for labels
    check_crs: Callable[[str], None] = lambda _: None  # refuses a CRS that it cannot hold, before the work is done


@cache
def formats() -> dict[str, Format]:
    """Return them by suffix."""
    return {suffix: each for each in formats_in(__name__, __path__).values() for suffix in each.suffixes}


def suffixes_in_folders() -> frozenset[str]:
    return frozenset(suffix for suffix, each in formats().items() if each.in_folders)
