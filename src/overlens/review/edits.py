"""Edits, what they add up to, and which of them make sense."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.errors import LabelError
from overlens.labels.names import GRADES, NOT_OBSERVED
from overlens.labels.vectors import credible_crs, repair
from overlens.review.result import BUILDING, CLASSIFIERS, Result

ACTIONS = ("accept", "reject", "regrade", "add", "reshape")
UNDO = "undo"

_LONGEST_NAME = 200


class Edit(NamedTuple):
    """One step of the log, in terms of the result as it is now."""

    number: int  # from 1, in the order of writing
    id: str
    tab: str
    action: str  # one of ACTIONS, or UNDO
    feature: int  # a row of the result, or below zero for a feature that the result lacks
    label: str | None
    shape: Any  # what was drawn, in the result's CRS
    sample: bool
    undoes: str | None  # an edit's id


class Review(NamedTuple):
    """Where a feature stands after all its edits."""

    feature: int
    label: str | None = None  # a person's. None if it is rejected, or only drawn
    rejected: bool = False  # there is no such thing there
    shape: Any = None  # in the result's CRS; None where the result's own shape stands
    image: str | None = None  # the file that a shape in pixels is on
    sampled: bool = False  # it was judged as an item of the random sample


def after_edits(start: Review, edits: Iterable[Edit]) -> Review:
    """Apply edits that have not been undone.

    >>> steps = [("regrade", "destroyed"), ("reject", None), ("accept", "minor-damage")]
    >>> edits = [Edit(1, "", "", action, 7, label, None, False, None) for action, label in steps]
    >>> after_edits(Review(7), edits[:2])[1:3], after_edits(Review(7), edits)[1:3]
    ((None, True), ('minor-damage', False))
    """
    review = start
    for edit in edits:
        rejected = edit.action == "reject"
        review = review._replace(
            label=None if rejected else edit.label or review.label,
            rejected=rejected,
            shape=review.shape if edit.shape is None else edit.shape,
            sampled=review.sampled or edit.sample,
        )
    return review


def checked_label(result: Result, action: str, label: str | None, shown: str | None) -> str | None:
    """Return the label that an edit gives, where `shown` is the one that the feature had."""
    if action == "reject":
        return None
    label = " ".join((label or "").split()) or None
    # To draw a building says nothing of its grade, but to draw a box says that its object is there.
    if label is None and (action == "accept" or (action != "regrade" and result.task not in CLASSIFIERS)):
        classes = result.predictions.classes
        label = shown or (classes[0] if len(classes) == 1 else None)
    if label is None and (action in ("accept", "regrade") or result.task not in CLASSIFIERS):
        raise LabelError(f"To {action} a feature of {result.path} takes a class. Give one.")
    known = {"damage": (*GRADES, NOT_OBSERVED), "buildings": (BUILDING, NOT_OBSERVED)}.get(result.task)
    if label and known and label not in known:
        raise LabelError(f"{label!r} is no label for {result.path}. Choose from: {', '.join(known)}.")
    if label and len(label) > _LONGEST_NAME:
        raise LabelError(f"The class for {result.path} has {len(label)} letters. Give at most {_LONGEST_NAME}.")
    return label


def checked_shape(result: Result, shape: Any) -> Any:
    """Return a drawn shape as a valid polygon."""
    usable = repair(np.array([shape if isinstance(shape, shapely.Geometry) else None], dtype=object))[0]
    if not len(usable) or (result.store.crs and not credible_crs(result.store.crs, usable[0].bounds)):
        raise LabelError(f"The shape for {result.path} has no area, or no place on its map. Draw it again.")
    return usable[0]
