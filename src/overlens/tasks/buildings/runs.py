"""Measure the objects of a raster by their runs along its rows, which are far fewer to sort than its pixels."""

import numpy as np

from overlens.arrays import Floats, Ids, Mask


class Runs:
    """The objects in `ids`, by ascending number. `built` is where they are, and must hold at least one pixel.

    >>> ids = np.array([[0, 7, 7], [7, 2, 0]])
    >>> runs = Runs(ids, ids > 0)
    >>> runs.numbers.tolist(), runs.bounds().tolist(), runs.means(np.array([1.0, 2, 6, 5])).tolist()
    ([2, 7], [[1, 1, 1, 1], [0, 0, 2, 1]], [5.0, 3.0])
    """

    def __init__(self, ids: Ids, built: Mask) -> None:
        begins = built.copy()
        begins[:, 1:] &= ids[:, 1:] != ids[:, :-1]
        self._starts = np.flatnonzero(begins[built])  # among the built pixels
        self._rows, self._cols = np.divmod(np.flatnonzero(begins), ids.shape[1])
        self._lengths = np.diff(self._starts, append=np.count_nonzero(built))
        owners = ids[self._rows, self._cols]
        self._order = np.argsort(owners, kind="stable")
        self.numbers, self._firsts = np.unique(owners[self._order], return_index=True)
        self.sizes = self._over_objects(np.add, self._lengths)

    def bounds(self) -> Ids:
        """Return each object's first column and row, and its last."""
        least = [self._over_objects(np.minimum, axis) for axis in (self._cols, self._rows)]
        most = [self._over_objects(np.maximum, axis) for axis in (self._cols + self._lengths - 1, self._rows)]
        return np.column_stack(least + most)

    def means(self, values: Floats) -> Floats:
        """Average, for each object, values that are given for the built pixels row by row."""
        return np.asarray(self._over_objects(np.add, np.add.reduceat(values.astype(float), self._starts)) / self.sizes)

    def _over_objects(self, reduction: np.ufunc, of_runs: Floats) -> Floats:
        return np.asarray(reduction.reduceat(of_runs[self._order], self._firsts))
