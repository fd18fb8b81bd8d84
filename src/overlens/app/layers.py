"""A vector result on the map. It is read in the background, and held as columns and WKB."""

import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import shapely

from overlens.app.frames import Frame
from overlens.app.shown import Shown
from overlens.arrays import Floats, Ids, Shapes
from overlens.colours import REJECTED, UNGRADED
from overlens.errors import LabelError
from overlens.labels.names import NOT_OBSERVED
from overlens.labels.vectors import repair
from overlens.review.edits import Review
from overlens.review.longitudes import straddle
from overlens.review.result import Predictions
from overlens.review.store import Reviews


class Layer:
    """`truth` names a layer of reference labels, which is not for reviewing. `crs` is taken if the file has none."""

    def __init__(self, path: Path, frame: Frame, crs: str | None, truth: str | None = None) -> None:
        self.path, self.frame, self.crs, self.truth = path, frame, crs, truth
        self.reviews, self.written = Reviews(path), time_written(path)
        self._lock = threading.Lock()
        self._loaded: Future[None] | None = None
        self._shown: Shown | None = None
        self._refit: int | None = None
        self.predictions: Predictions
        self._cells: Ids
        self._bounds: Floats  # (4, n), on the map

    def load(self) -> "Future[None]":
        """Start to read the file, unless that has been done."""

        def read(loaded: "Future[None]") -> None:
            try:
                self._read()
                loaded.set_result(None)
            except Exception as error:  # for whoever asks
                loaded.set_exception(error)

        with self._lock:
            if self._loaded is None:
                self._loaded = Future()
                threading.Thread(target=read, args=(self._loaded,), daemon=True).start()
            return self._loaded

    def shown(self) -> Shown:
        """Return the features as they stand, after the edits of every tab and process."""
        self.load().result()
        with self._lock:
            if (refit := self.reviews.refit_stamp()) != self._refit:
                self.predictions, self._refit = self.reviews.predictions(), refit
            revision = f"{len(self.reviews.since(0))}.{refit}.{self.written}"
            if self._shown is None or self._shown.revision != revision:
                self._shown = self._with_reviews(revision, self.standing())
            return self._shown

    def standing(self) -> dict[int, Review]:
        """Return the reviews, with the labels that people gave before the result was written."""
        reviews = self.reviews.current()
        settled = ((row, label) for row, label in self.reviews.labels().items() if label)
        return reviews | {row: reviews.get(row, Review(row))._replace(label=label) for row, label in settled}

    def cell_of(self, review: Review) -> int:
        return int(self._cells[review.feature]) if review.feature >= 0 else self.frame.cell_of(review.image)

    def off_the_map(self, shape: Any, feature: int | None) -> tuple[Any, str | None]:
        """Return a drawn shape in the result's coordinates, and the image whose pixels those are, if any."""
        review = None if feature is None else self.reviews.current().get(feature, Review(feature))
        cells = (
            [self.cell_of(review)] if review and review.feature < len(self._cells) else self.frame.cells_under(shape)
        )
        if not cells:
            raise LabelError("The shape lies on no image. Draw it on one.")
        names = [name for name, cell in self.frame.images.items() if cell == cells[0]]
        used = set(self.reviews.result.text("image").unique().to_pylist()) if names else set()
        image = max(reversed(names), key=used.__contains__, default=None)
        return self.frame.off_the_map(shape, self.crs, cells[0]), image

    def _read(self) -> None:
        result, frame = self.reviews.result, self.frame
        if in_pixels := frame.crs is None and bool(frame.images):
            result.presume_pixels()
        if result.store.crs and in_pixels:
            raise LabelError(f"{self.path} is in map coordinates, but the imagery has no georeference.")
        self.crs = result.store.crs or self.crs
        self._cells = np.zeros(len(result), dtype=np.int32)
        if len(frame.cells) > 1:
            names = result.text("image").dictionary_encode()
            cells = [frame.cell_of(name or self.path.name) for name in names.dictionary.to_pylist()]
            self._cells = np.array(cells, dtype=np.int32)[names.indices.to_numpy()]
        self._bounds = np.empty((4, len(result)))
        for rows in result.store.batches():
            self._bounds[:, rows[0] : rows[-1] + 1] = self._bounds_of(rows)
        self._bounds[:, ~np.isfinite(self._bounds).all(axis=0)] = np.nan
        _ = result.layout, result.predictions  # the page's first question needs them
        pyarrow.default_memory_pool().release_unused()

    def _bounds_of(self, rows: Ids) -> Floats:
        """Move two corners of each feature onto the map, and no more."""
        given = self.reviews.result.store.bounds_as_given(rows)
        x, y = self.frame.points(given.reshape(-1, 2), self.crs, self._cells[rows].repeat(2)).T
        bounds = np.array([end(axis[::2], axis[1::2]) for end in (np.minimum, np.maximum) for axis in (x, y)])
        if straddle(given.reshape(-1, 2), self.crs):  # one that is cut in two there seems as wide as the world
            cut = given[:, 2] - given[:, 0] > 180
            bounds[:, cut] = shapely.bounds(self._shapes(rows[cut])).T
        return bounds

    def _shapes(self, rows: Ids) -> Shapes:
        return self.frame.shapes(self.reviews.result.store.as_given(rows), self.crs, self._cells[rows])

    def _with_reviews(self, revision: str, reviews: dict[int, Review]) -> Shown:
        model, count = self.predictions, len(self._cells)
        added = sorted((feature for feature in reviews if feature < 0), reverse=True)
        labels = (review.label for review in reviews.values() if review.label)
        classes = list(dict.fromkeys([*model.classes, NOT_OBSERVED, REJECTED, UNGRADED, *labels]))
        features = np.concatenate([np.arange(count, dtype=np.int32), np.array(added, dtype=np.int32)])
        kinds = np.append(model.chosen, np.full(len(added), classes.index(UNGRADED), dtype=np.int16))
        kinds[kinds < 0] = classes.index(NOT_OBSERVED)
        scores = np.concatenate([model.scores, np.full(len(added), np.nan)], dtype=np.float32)
        positions = {feature: count + i for i, feature in enumerate(added)}
        reviewed, drawn = np.zeros(len(kinds), dtype=bool), {}
        for feature, review in reviews.items():
            position = positions.get(feature, feature)
            reviewed[position], scores[position] = True, np.nan  # no score hides what a person has seen
            if name := REJECTED if review.rejected else review.label:
                kinds[position] = classes.index(name)
            if review.shape is not None:
                drawn[position] = review
        bounds, shapes = self._bounds, {}
        if drawn:
            cells = np.array([self.cell_of(review) for review in drawn.values()])
            moved = self.frame.shapes(np.array([review.shape for review in drawn.values()]), self.crs, cells)
            bounds = np.hstack([bounds, np.empty((4, len(added)))])
            bounds[:, list(drawn)], shapes = shapely.bounds(moved).T, dict(zip(drawn, moved, strict=True))
        return Shown(revision, classes, features, kinds, scores, reviewed, bounds, shapes, self._shapes)


def time_written(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def drawn_area(corners: Floats) -> Any:
    """Return the polygon through some points, even if its sides cross."""
    usable = repair(np.array([shapely.Polygon(corners)]))[0] if len(corners) > 2 else np.empty(0)
    if not len(usable):
        raise LabelError("The shape has no area. Draw it again, with three corners or more.")
    return usable[0]
