"""Find the features that were reviewed in an earlier result among those of a later one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.imagery.ground import reproject
from overlens.labels.store import ShapeStore
from overlens.review.log import Entry, Subject
from overlens.review.result import Result

# No two neighbours can both overlap a shape this much, and a shape that has taken in its neighbour does not.
_SAME_IOU = 0.7


def placed(wkb: bytes | None, crs: str | None, result: Result) -> object:
    """Return a stored shape in the result's coordinates; None if one is in pixels and the other on the map."""
    if (crs is None) != (result.store.crs is None):
        return None
    return reproject(shapely.from_wkb(wkb), crs, result.store.crs)


def find_rows(entries: Sequence[Entry], result: Result) -> dict[Subject, int]:
    """Return the row of each subject that is surely there, by the outline that it had or by one that was drawn."""
    undone = {entry.undoes for entry in entries}
    entries = [entry for entry in entries if entry.id not in undone and entry.undoes is None]
    outlines = [(entry.subject, entry.subject.outline, entry.subject.crs) for entry in entries]
    outlines += [(entry.subject, entry.shape, entry.shape_crs) for entry in entries if entry.shape]
    outlines = list(dict.fromkeys(outlines))
    shapes = np.array([placed(wkb, crs, result) for _, wkb, crs in outlines], dtype=object)
    own, rows, ious = _overlaps(shapes, result)

    found: dict[Subject, int] = {}
    taken: defaultdict[str, set[int]] = defaultdict(set)  # two features of one result stay two
    for i in np.argsort(-ious, kind="stable")[: np.count_nonzero(ious >= _SAME_IOU)].tolist():
        subject, row = outlines[own[i]][0], int(rows[i])
        if subject not in found and row not in taken[subject.layout] and subject.image == result.image_of(row):
            found[subject] = row
            taken[subject.layout].add(row)
    return found


def rows_near(shapes: Shapes, store: ShapeStore) -> tuple[Ids, Ids]:
    """Return the pairs of a shape and a row whose bounds meet."""
    tree, pairs = shapely.STRtree(shapes), [np.empty((2, 0), dtype=int)]
    for batch in store.batches():
        among, own = tree.query(store.as_given(batch))
        pairs.append(np.array([own, batch[among]]))
    own, rows = np.hstack(pairs)
    return own, rows


def _overlaps(shapes: Shapes, result: Result) -> tuple[Ids, Ids, Floats]:
    own, rows = rows_near(shapes, result.store)
    first, second = shapely.make_valid(shapes[own]), result.store.repaired(rows)
    shared = shapely.area(shapely.intersection(first, second))
    return own, rows, np.nan_to_num(shared / (shapely.area(first) + shapely.area(second) - shared))
