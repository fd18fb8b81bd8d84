"""A vector result of any task and format, as reviewing sees it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute

from overlens.arrays import Floats, Ids
from overlens.labels.names import GRADES, NOT_OBSERVED
from overlens.labels.spelling import classes_by_column
from overlens.labels.tables import read_unchecked

BUILDING = "building"
CLASSIFIERS = ("damage", "classify")
REVIEWED, LABELLED, DRAWN = "reviewed", ("accepted", "corrected", "added"), "drawn"  # a column, and its values

# A column that only one task writes. Supplied shapes keep their own columns in front, so the last of these decides.
_MARKS = {"damage": "damage", "views": "classify", "length_m": "objects", "length_px": "objects"}


class Predictions(NamedTuple):
    """What a model says of each row."""

    classes: tuple[str, ...]
    chosen: Ids  # -1 where not observed
    scores: Floats  # NaN where there is none
    probabilities: Floats | None  # (rows, classes); None for buildings and objects

    @classmethod
    def of(cls, classes: tuple[str, ...], chosen: Ids, probabilities: Floats) -> "Predictions":
        return cls(classes, chosen, probabilities[np.arange(len(chosen)), chosen], probabilities)

    def labels(self, rows: Any = slice(None)) -> Any:
        """Return the class of a row, of several, or of all."""
        return np.array([*self.classes, NOT_OBSERVED], dtype=object)[self.chosen[rows]]


class Result:
    """A file's rows as they were when it was read. A feature's number is its row, from 0."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.table = read_unchecked(path)
        self.store, self.columns = self.table.store, self.table.columns
        marks = [_MARKS[name] for name in self.columns.column_names if name in _MARKS]
        self.task = marks[-1] if marks else "buildings" if self._only_buildings() else "objects"
        self.label_column = "damage" if self.task == "damage" else "class"

    def __len__(self) -> int:
        return len(self.store)

    def presume_pixels(self) -> None:
        """A GeoJSON file with no features reads as degrees, whatever its image was in."""
        if not len(self) and self.path.suffix.lower() in (".geojson", ".json"):
            self.store = replace(self.store, crs=None)

    @cached_property
    def layout(self) -> str:
        """A digest of the shapes in their order. Two results that share it have the same feature in each row."""
        return _digest(self.store.wkb, *([] if self.store.crs else [self.text("image")]))

    @cached_property
    def version(self) -> str:
        """A digest that also changes when the same shapes are graded again."""
        return _digest(pyarrow.array([self.layout]), *map(self.text, (self.label_column, "score", "image")))

    @cached_property
    def predictions(self) -> Predictions:
        labels = self.text(self.label_column)
        if self.task == "buildings":
            marks = (labels, self.text("status"))  # the second is that of `buildings --existing`
            unseen = np.any([np.asarray(pyarrow.compute.equal(mark, NOT_OBSERVED)) for mark in marks], axis=0)
            return Predictions((BUILDING,), -unseen.astype(np.int16), self.numbers("score"), None)
        present = GRADES if self.task == "damage" else sorted(set(labels.unique().to_pylist()) - {"", NOT_OBSERVED})
        columns = self.columns_for(present)
        classes = GRADES if self.task == "damage" else tuple(dict.fromkeys([*columns, *present]))
        chosen = pyarrow.compute.index_in(labels, pyarrow.array(classes, "string")).fill_null(-1)
        probabilities = None
        if classes and set(classes) <= set(columns):
            probabilities = np.stack([self.numbers(columns[name]).astype(np.float32) for name in classes]).T
        return Predictions(classes, chosen.to_numpy().astype(np.int16), self.numbers("score"), probabilities)

    def image_of(self, row: int) -> str | None:
        """Return the file that a shape in pixels is on; None for a shape on the map."""
        if self.store.crs or "image" not in self.columns.column_names:
            return None
        return self.columns["image"][row].as_py() or None

    def text(self, name: str) -> Any:
        """Return a column as an Arrow array of text, which is empty where there is no value."""
        if name not in self.columns.column_names:
            return pyarrow.repeat("", len(self))
        return self.columns[name].combine_chunks().cast("string").fill_null("")

    def numbers(self, name: str) -> Floats:
        """Return a column as numbers, with NaN where there is none. In a CSV file they are text."""
        column = self.columns[name] if name in self.columns.column_names else self.text(name)
        if "string" in str(column.type):
            numeric = pyarrow.compute.match_substring_regex(column, r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$")
            column = pyarrow.compute.if_else(numeric, column, None)
        return np.asarray(column.cast("float64", safe=False).to_numpy(zero_copy_only=False))

    @cached_property
    def own_names(self) -> list[str]:
        """The columns from `score` on. Those in front of it can have come with the shapes."""
        names: list[str] = self.columns.column_names
        return names[names.index("score") :] if "score" in names else []

    @cached_property
    def probability_names(self) -> list[str]:
        return [name for name in self.own_names if name.startswith("p_") and self.task in CLASSIFIERS]

    @cached_property
    def settled(self) -> Ids:
        """The rows that have a person's label already, in a result that was written with its corrections."""
        if REVIEWED not in self.own_names:
            return np.empty(0, dtype=int)
        return np.flatnonzero(pyarrow.compute.is_in(self.text(REVIEWED), pyarrow.array(LABELLED)))

    def columns_for(self, known: Sequence[str]) -> dict[str, str]:
        """Map each class to its `p_` column. One that is not `known` is named after the column."""
        return classes_by_column(self.probability_names, known)

    def _only_buildings(self) -> bool:
        return set(self.text("class").unique().to_pylist()) <= {"", BUILDING, NOT_OBSERVED}


def _digest(*arrays: Any) -> str:
    """Arrow's buffers can hold more than an array's values, so only those and their lengths are read."""
    digest = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        _, offsets, data = array.cast("large_binary").buffers()
        ends = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset) if len(array) else np.zeros(1, int)
        digest.update(np.diff(ends).tobytes())
        digest.update(data[int(ends[0]) : int(ends[-1])] if data else b"")
    return digest.hexdigest()[:20]
