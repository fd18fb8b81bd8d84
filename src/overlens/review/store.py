"""The reviews of one result."""

import io
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.errors import LabelError
from overlens.files import PathLike
from overlens.review.edits import ACTIONS, UNDO, Edit, Review, after_edits, checked_label, checked_shape
from overlens.review.log import Entry, Log, Subject
from overlens.review.matching import find_rows, placed
from overlens.review.origin import Origin
from overlens.review.result import Predictions, Result


class Reviews:
    """Safe to share between threads, and to open in several processes at once.

    Opening reads nothing. The result is read once, on first use; after a new run has replaced it, open it again.
    Edits then follow their features by outline, and one whose feature is gone becomes a feature of its own.
    """

    def __init__(self, result: PathLike) -> None:
        self.path = Path(result)
        self.log = Log(self.path)
        self._lock = threading.RLock()
        self._edits: list[Edit] = []
        self._by_id: dict[str, Edit] = {}
        self._standing: defaultdict[int, dict[str, Edit]] = defaultdict(dict)  # by feature, then id
        self._features: dict[Subject, int] = {}
        self._subjects: dict[int, Subject] = {}  # of the features below zero
        self._reviews: dict[int, Review] = {}

    @cached_property
    def result(self) -> Result:
        result = Result(self.path)
        if not len(result) and any(entry.subject.crs is None for entry in self.log.since(0)[-1:]):
            result.presume_pixels()
        return result

    def record(self, action: str, feature: int | None = None, **details: Any) -> Edit:
        """Write one of ACTIONS, and return it once it is on the disk. The details, all optional:

        `label`: the class. `regrade` needs it; for `accept` it is the one that was shown, by default the present one.
        `shape`: for `add` and `reshape`, a polygon in the result's CRS.
        `image`: for `add` in a result that is in pixels, the name of the file drawn on.
        `sample`: true for a verdict on a feature that `next_in_sample` gave. Only those count in an estimate.
        `tab`: who makes the edit, for `undo`.
        `id`: a unique text of the client's. If it has been seen before, nothing is written and that edit is returned.
        """
        return self.record_all([{"action": action, "feature": feature, **details}])[0]

    def record_all(self, edits: Iterable[Mapping[str, Any]]) -> list[Edit]:
        """Write many edits, each given as the arguments of `record`: all of them, or none."""
        with self._lock:
            self._catch_up()
            shown = cache(self.predictions)  # most edits name their label, and do without
            return self._write([self._entry(shown, **edit) for edit in edits])

    def undo(self, tab: str = "", id: str | None = None) -> Edit | None:
        """Take back the tab's latest edit that still stands; None if it has none. `id` is as for `record`."""
        with self._lock:
            self._catch_up()
            if id in self._by_id:
                return self._by_id[id]
            own = (edit for edit in reversed(self._edits) if edit.tab == tab)
            if (last := next((edit for edit in own if edit.id in self._standing[edit.feature]), None)) is None:
                return None
            return self._write([self._blank(id, tab, UNDO, self._subject(last.feature))._replace(undoes=last.id)])[0]

    def since(self, number: int = 0) -> list[Edit]:
        """Return the edits after the one with this number, whoever made them."""
        with self._lock:
            self._catch_up()
            return self._edits[max(0, number) :]

    def current(self) -> dict[int, Review]:
        """Return each feature that has an edit that stands. One below zero that is not here no longer exists."""
        with self._lock:
            self._catch_up()
            return dict(self._reviews)

    def labels(self) -> dict[int, str | None]:
        """Return the label that a person gave each row that has one, here or in the result; None if it is rejected."""
        settled, reviews = self.result.settled, self.current().values()
        labels = dict(zip(settled.tolist(), self.result.predictions.labels(settled), strict=True))
        return labels | {r.feature: r.label for r in reviews if r.feature >= 0 and (r.label or r.rejected)}

    def predictions(self) -> Predictions:
        """Return what the model says of each row: after the latest refit, or else as in the result."""
        if not self.refit_stamp() or (stored := self.arrays("refit", self.result.version)) is None:
            return self.result.predictions
        return Predictions.of(tuple(stored["classes"].tolist()), stored["chosen"], stored["probabilities"])

    def refit_stamp(self) -> int:
        """Return a number that is 0 without a refit, and changes with each, whoever makes it."""
        return self.log.stamp("refit", self.result.version) if self.log.path.exists() else 0

    def keep_predictions(self, refitted: Predictions) -> None:
        arrays = {name: getattr(refitted, name) for name in ("classes", "chosen", "probabilities")}
        self.keep_arrays("refit", self.result.version, arrays)

    def origin(self) -> Origin | None:
        """Return what was remembered of the run that made this very result."""
        stored = self.log.note("origin", self.result.version) if self.log.path.exists() else None
        return None if stored is None else Origin.read_in(self.path.parent, stored)

    def remember(self, origin: Origin) -> None:
        self.log.keep("origin", self.result.version, origin.stored_in(self.path.parent).encode())

    def arrays(self, name: str, version: str) -> dict[str, Any] | None:
        stored = self.log.note(name, version)
        return None if stored is None else dict(np.load(io.BytesIO(stored)))

    def keep_arrays(self, name: str, version: str, arrays: Mapping[str, Any], *, replace: bool = True) -> None:
        np.savez(buffer := io.BytesIO(), **arrays)
        self.log.keep(name, version, buffer.getvalue(), replace=replace)

    def _entry(
        self,
        shown: Callable[[], Predictions],
        action: str,
        feature: int | None = None,
        *,
        label: str | None = None,
        shape: Any = None,
        image: str | None = None,
        sample: bool = False,
        tab: str = "",
        id: str | None = None,
    ) -> Entry:
        result, id = self.result, id or uuid.uuid4().hex
        if action not in ACTIONS:
            raise LabelError(f"{action!r} is no way to edit {self.path}. Choose from: {', '.join(ACTIONS)}.")
        drawn = shapely.to_wkb(checked_shape(result, shape)) if action in ("add", "reshape") else None
        if action == "add":
            subject, present = Subject(result.layout, f"+{id}", drawn, result.store.crs, self._image(image)), None
        elif feature is not None and (0 <= feature < len(result) or feature in self._subjects):
            subject, present = self._subject(int(feature)), self._reviews.get(feature, Review(feature)).label
            present = present or (shown().labels(feature) if feature >= 0 and not label else None)
        else:
            raise LabelError(f"{self.path} has no feature {feature}. Open it again.")
        return self._blank(id, tab, action, subject)._replace(
            label=checked_label(result, action, label, present),
            shape=drawn,
            shape_crs=result.store.crs if drawn else None,
            sample=sample,
        )

    def _blank(self, id: str | None, tab: str, action: str, subject: Subject) -> Entry:
        now, id = datetime.now(UTC).isoformat(timespec="seconds"), id or uuid.uuid4().hex
        return Entry(None, id, tab, now, self.result.task, action, None, None, None, False, None, subject)

    def _image(self, named: str | None) -> str | None:
        if self.result.store.crs or named:
            return None if self.result.store.crs else named
        if len(names := self.result.text("image").unique().to_pylist()) > 1:
            raise LabelError(f"{self.path} is in the pixels of several images. Say which one the shape is on.")
        return names[0] or None if names else None

    def _subject(self, feature: int) -> Subject:
        if feature < 0:
            return self._subjects[feature]
        store = self.result.store
        return Subject(
            self.result.layout, str(feature), store.wkb[feature].as_py(), store.crs, self.result.image_of(feature)
        )

    def _write(self, entries: list[Entry]) -> list[Edit]:
        self.log.append(entries)
        self._catch_up()
        return [self._by_id[entry.id] for entry in entries]

    def _catch_up(self) -> None:
        if not (entries := self.log.since(len(self._edits))):
            return
        result = self.result
        earlier = [e for e in entries if e.subject.layout != result.layout and e.subject not in self._features]
        self._features |= find_rows(earlier, result) if earlier else {}
        for feature in {self._take(entry) for entry in entries}:
            self._reviews.pop(feature, None)
            start, edits = Review(feature), self._standing[feature].values()
            if subject := self._subjects.get(feature):
                start = Review(feature, shape=placed(subject.outline, subject.crs, result), image=subject.image)
            # A shape in pixels has no place on a map. Its edits wait in the log for a result that is in pixels too.
            if edits and (feature >= 0 or start.shape is not None):
                self._reviews[feature] = after_edits(
                    start._replace(image=start.image or self._image_of(feature)), edits
                )

    def _image_of(self, feature: int) -> str | None:
        return self.result.image_of(feature) if feature >= 0 else None

    def _take(self, entry: Entry) -> int:
        """Add an entry of the log to what is known, and return its feature."""
        result, subject, number = self.result, entry.subject, len(self._edits) + 1
        own_row = subject.layout == result.layout and subject.place.isdigit()
        if entry.undoes is not None:  # it may have been made in another run's result than its edit was
            feature = self._by_id[entry.undoes].feature
        elif (feature := self._features.setdefault(subject, int(subject.place) if own_row else -number)) < 0:
            self._subjects[feature] = subject
        # That a building was accepted as one says nothing of its grade.
        label = entry.label if entry.task == result.task else None
        shape = placed(entry.shape, entry.shape_crs, result) if entry.shape else None
        sample = bool(entry.sample) and entry.task == result.task
        edit = Edit(number, entry.id, entry.tab, entry.action, feature, label, shape, sample, entry.undoes)
        self._edits.append(edit)
        self._by_id[edit.id] = edit
        if edit.undoes is None:
            self._standing[feature][edit.id] = edit
        else:
            self._standing[feature].pop(edit.undoes, None)
        return feature
