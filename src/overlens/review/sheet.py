"""The sample as a layer, to be filled in with a GIS or a spreadsheet and read back."""

from pathlib import Path
from typing import Any

import numpy as np

from overlens.colours import REJECTED
from overlens.errors import LabelError, did_you_mean
from overlens.labels.grades import spelt_grade
from overlens.labels.names import NOT_OBSERVED
from overlens.labels.output import Features, VectorOutput
from overlens.labels.spelling import class_key
from overlens.labels.tables import read_unchecked
from overlens.review.sample import judged, sample_of
from overlens.review.store import Reviews
from overlens.review.totals import UNCLEAR

_TAB = "sample file"
_COLUMNS = {"item": "int64", "verdict": "string", "image": "string", "sample": "string"}


def write_sheet(reviews: Reviews, destination: VectorOutput, count: int) -> int:
    """Write the next items. The model's class is left out, since seeing it would sway the verdict."""
    result, sample = reviews.result, sample_of(reviews, keep=True)
    items = np.flatnonzero(~judged(reviews, sample))[:count]
    rows = sample.rows[items]
    values = (items + 1, [""] * len(rows), result.text("image").take(rows), [sample.name] * len(rows))
    features = Features(result.store.repaired(rows), dict(zip(_COLUMNS, values, strict=True)))
    return destination.write([features], _COLUMNS, result.store.crs, keep_order=True)


def read_sheet(reviews: Reviews, path: Path) -> int:
    """Record the verdicts of a filled-in sheet that are new since it was last read, all or none; return how many."""
    table, sample = read_unchecked(path), sample_of(reviews, keep=False)
    items, verdicts, names = (table.column(name, ()) or [] for name in ("item", "verdict", "sample"))
    labels = {class_key(name): name for name in (*reviews.predictions().classes, NOT_OBSERVED, REJECTED)}
    labels[UNCLEAR] = NOT_OBSERVED
    own_name = sample.name
    given: dict[int, str] = {}
    for item, verdict, name in zip(items, verdicts, names, strict=True):
        if not verdict:
            continue
        if name != own_name or not item.isdecimal() or not 1 <= int(item) <= len(sample.rows):
            raise LabelError(f"Item {item!r} of {path} is not from the sample of {reviews.path}. Write a new --sample.")
        label = labels.get(class_key(verdict)) or _grade(reviews, verdict, path)
        if label is None:
            known = [*reviews.predictions().classes, REJECTED, UNCLEAR]
            remedy = f"{did_you_mean(verdict, known)}Write one of: {', '.join(known)}."
            raise LabelError(f"Item {item} of {path} has the verdict {verdict!r}. {remedy}")
        if given.setdefault(int(sample.rows[int(item) - 1]), label) != label:
            raise LabelError(f"Item {item} is in {path} twice, with different verdicts. Keep one.")

    read = {edit.feature: edit.label or REJECTED for edit in reviews.since() if edit.tab == _TAB}
    edits: list[dict[str, Any]] = [
        {"action": "reject" if label == REJECTED else "regrade", "feature": row, "label": label}
        for row, label in given.items()
        if read.get(row) != label
    ]
    return len(reviews.record_all(edit | {"sample": True, "tab": _TAB} for edit in edits)) if edits else 0


def _grade(reviews: Reviews, verdict: str, path: Path) -> str | None:
    """Grades are also taken in the spellings that training takes."""
    try:
        return (spelt_grade(verdict, path) or NOT_OBSERVED) if reviews.result.task == "damage" else None
    except LabelError:
        return None
