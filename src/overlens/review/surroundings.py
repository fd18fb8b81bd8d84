"""What lies around each building. Damage comes in patches, so a review also tells of the ground near it."""

import numpy as np
from cv2.flann import Index

from overlens.arrays import Floats, Ids
from overlens.imagery.ground import metres_per_unit
from overlens.review.longitudes import in_one_piece
from overlens.review.result import Result

_NEIGHBOURS = 24
_REACH_M = 1000  # over this distance, two buildings come to have 1/e as much in common
_USUAL_BUILDING_M, _BETWEEN_IMAGES_M = 15, 100 * _REACH_M
_EXACT_TREE = 4  # FLANN's number for a single k-d tree


class Surroundings:
    """`places` has a point in metres for each row. Only `rows` count as neighbours."""

    def __init__(self, places: Floats, rows: Ids) -> None:
        self._places, self._rows = (places - places[rows].mean(axis=0)).astype(np.float32), rows
        self._index = Index(self._places[rows], {"algorithm": _EXACT_TREE})

    @classmethod
    def of(cls, result: Result, rows: Ids) -> "Surroundings | None":
        """Return None unless it is of damage: sites that are near each other need not be alike."""
        if result.task != "damage" or not len(rows):
            return None
        store = result.store
        corners = np.concatenate([store.bounds_as_given(lot) for lot in store.batches()]).reshape(-1, 2)
        low, high = np.nan_to_num(in_one_piece(corners, store.crs)).reshape(-1, 2, 2).swapaxes(0, 1)
        middles = (low + high) / 2
        if store.crs:
            return cls(middles * metres_per_unit(store.crs, middles[rows[:1]]), rows)
        # The units are unknown, and each image has coordinates of its own.
        unit = _USUAL_BUILDING_M / np.median((high - low)[rows])
        images = result.text("image").dictionary_encode().indices.to_numpy()
        return cls(np.column_stack([middles * unit, images * float(_BETWEEN_IMAGES_M)]), rows)

    def mean(self, values: Floats, rows: Ids) -> Floats:
        """Average the values of each row and its nearest neighbours, the far ones counting for less."""
        nearest, squares = self._index.knnSearch(self._places[rows], min(_NEIGHBOURS, len(self._rows)), params={})
        weights = np.exp(-np.sqrt(squares) / _REACH_M)
        weights /= weights.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("rn,rnv->rv", weights, values.take(self._rows[nearest], axis=0)))

    def closeness(self, rows: Ids, others: Ids) -> Floats:
        """Return (rows, others): 1 for the same place, and 0 for far apart."""
        squares = sum((axis[rows, None] - axis[others]) ** 2 for axis in self._places.T)
        return np.asarray(np.exp(np.sqrt(squares) / -_REACH_M))
