"""Where, between two pixels, a building's probability passes the threshold.

A rim has a row for each pixel side between a building and the ground: a number that names the side, and how far
right of it, or below it, the contour runs.
"""

from collections.abc import Sequence

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.engine.blocks import Prediction


def find_rims(prediction: Prediction, ids: Ids, threshold: float, numbers: Ids) -> list[Floats]:
    """Return the rim, within the block's core, of each of the buildings that have these ascending numbers."""
    window, body, built = prediction.window, prediction.probabilities[0], ids > 0
    rows_inside, cols_inside = prediction.core.within(window)
    owners, rims = [], []
    for down, across in ((0, 1), (1, 0)):
        changes = built[down:, across:] != built[: len(ids) - down, : ids.shape[1] - across]
        rows, cols = np.divmod(np.flatnonzero(changes), changes.shape[1])
        before, after = (rows, cols), (rows + down, cols + across)
        row, col = np.where(built[before], before, after)
        first, second = body[before] - threshold, body[after] - threshold
        kept = (first * second < 0) & prediction.valid[before] & prediction.valid[after]
        kept &= (row >= rows_inside.start) & (row < rows_inside.stop)
        kept &= (col >= cols_inside.start) & (col < cols_inside.stop)
        names = _names(window.left + cols[kept] + (1 + across) / 2, window.top + rows[kept] + (1 + down) / 2)
        owners.append(ids[row[kept], col[kept]])
        rims.append(np.column_stack([names, first[kept] / (first - second)[kept] - 0.5]))
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    rim, ends = np.concatenate(rims)[order], np.searchsorted(owner[order], numbers, "right").tolist()
    return [rim[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def onto_rim(middles: Floats, rims: Sequence[Floats]) -> Floats:
    """Move the middles of pixel sides, as x + iy, to the contour. Those against a neighbour or no data stay."""
    if not len(rim := np.concatenate([np.empty((0, 2)), *rims])):
        return middles
    names, shifts = rim[np.argsort(rim[:, 0])].T
    wanted = _names(middles.real, middles.imag)
    at = np.searchsorted(names, wanted).clip(max=len(names) - 1)
    return np.asarray(middles + shifts[at] * (names[at] == wanted) * np.where(middles.real % 1, 1j, 1))


def _names(x: Floats, y: Floats) -> Floats:
    return np.asarray(y * 2**26 + x)
