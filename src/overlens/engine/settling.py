"""Hold finished objects back until all their neighbours are known."""

from collections.abc import Callable, Iterator

import numpy as np
import shapely

from overlens.arrays import Floats, Mask, Shapes

_AT_ONCE = 4000


class Settler:
    """Applies `rule` to batches of scored shapes, with the result that it would give on the whole scene.

    The rule returns a shape, or None, for each one. That may depend on the shapes up to `steps` removes away, where
    each is within `reach` of the last.
    """

    def __init__(self, rule: Callable[[Shapes], Shapes], steps: int, reach: float) -> None:
        self._rule, self._steps, self._reach = rule, steps, reach
        self._held = [(np.empty(0, dtype=object), np.empty(0), np.empty(0, dtype=bool))]

    def add(self, shapes: Shapes, scores: Floats) -> None:
        self._held.append((shapes, scores, np.ones(len(shapes), dtype=bool)))

    def release(self, pending: Floats) -> Iterator[tuple[Shapes, Floats]]:
        """Yield the shapes that none still to come can change. Those will lie within the (n, 4) bounds `pending`."""
        shapes, scores, unsent = map(np.concatenate, zip(*self._held, strict=True))
        bounds = shapely.bounds(shapes)
        own, other = shapely.STRtree(shapes).query(boxes := grown_boxes(bounds, self._reach))

        def spread(chosen: Mask, steps: int) -> Mask:
            for _ in range(steps):
                chosen = np.bincount(own[chosen[other]], minlength=len(chosen)) > 0
            return chosen

        exposed = np.isin(np.arange(len(shapes)), shapely.STRtree(grown_boxes(pending, 0)).query(boxes)[0])
        waiting = unsent & spread(exposed, self._steps - 1)
        kept = spread(waiting, self._steps)
        self._held = [(shapes[kept], scores[kept], waiting[kept])]

        ready = np.flatnonzero(unsent & ~waiting)
        ready = ready[np.argsort(bounds[ready, 0], kind="stable")]
        for start in range(0, len(ready), _AT_ONCE):
            lot = np.isin(np.arange(len(shapes)), ready[start : start + _AT_ONCE])
            near = spread(lot, self._steps)
            results = self._rule(shapes[near])[lot[near]]
            left = ~shapely.is_missing(results)
            yield results[left], scores[lot][left]


def grown_boxes(bounds: Floats, margin: float) -> Shapes:
    return np.asarray(shapely.box(*(bounds + margin * np.array([-1, -1, 1, 1])).T))
