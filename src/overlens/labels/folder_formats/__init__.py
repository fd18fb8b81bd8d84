"""Published data sets of buildings, grades and sites, known by their folders. Each module here is one."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from overlens.labels.classed import ClassedData
from overlens.labels.dataset import Dataset
from overlens.labels.discovery import formats_in

_Data = TypeVar("_Data")
# It takes a folder, --bands and --gsd, and gives None for a folder in another format.
Reader: TypeAlias = Callable[[Path, Sequence[int] | None, float | None], _Data | None]


class Format(NamedTuple):
    """What a module calls `FORMAT`: a reader for each task that its labels serve."""

    buildings: Reader[Dataset] | None = None
    damage: Reader[ClassedData] | None = None
    classify: Reader[ClassedData] | None = None


@cache
def formats() -> dict[str, Format]:
    return formats_in(__name__, __path__)


def read_folders(
    task: Literal["buildings", "damage", "classify"],
    paths: Sequence[str | Path],
    bands: Sequence[int] | None,
    gsd: float | None,
) -> tuple[list[Any], list[str]]:
    """Return the data sets that are in one of these formats, and the other paths."""
    readers = [read for each in formats().values() if (read := getattr(each, task))]
    datasets, others = [], []
    for path in map(Path, paths):
        if path.is_dir() and (found := next(filter(None, (read(path, bands, gsd) for read in readers)), None)):
            datasets.append(found)
        else:
            others.append(str(path))
    return datasets, others
