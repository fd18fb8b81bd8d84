"""Rings of straight walls, and how to make do with fewer."""

from typing import Any, NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.tasks.buildings.rings import cross, dot, either_side, meeting

_PARALLEL = 0.2  # the sine of the widest angle between walls that run the same way
_STEP_PX = 2.0


class Walls(NamedTuple):
    """Lines, in their order round each ring."""

    ring_of: Ids
    through: Floats  # a point of each
    ways: Floats  # of length one

    def where(self, chosen: Any) -> "Walls":
        return Walls(*(values[chosen] for values in self))

    def corners(self, previous: Ids) -> Floats:
        """Return where each wall starts."""
        return meeting(self.through, self.ways, self.through[previous], self.ways[previous])


def connected(walls: Walls, starts: Floats) -> Walls:
    """Put a cross wall between each two that are parallel, at the point where the second starts."""
    previous, _ = either_side(walls.ring_of)
    at = np.flatnonzero(np.abs(cross(walls.ways[previous], walls.ways)) < _PARALLEL)
    ways, steps = walls.ways[at], walls.through[at] - walls.through[previous[at]]
    added = walls.ring_of[at], starts[at], ways * np.where(cross(ways, steps) < 0, -1j, 1j)
    return Walls(*(np.insert(values, at, more) for values, more in zip(walls, added, strict=True)))


def simplified(walls: Walls, details: Floats) -> tuple[Floats, Ids]:
    """Take out small steps and cut corners, the least first, and return the corners that are left with their rings.

    `details` gives, for each ring, the area of the smallest bay or notch that is worth its corners.
    """
    done = []
    while len(walls.ring_of):
        before, after = either_side(walls.ring_of)
        starts = walls.corners(before)
        sides, ways = starts[after] - starts, walls.ways
        lengths = np.abs(sides) + 1e-9

        # Without a step, its neighbours become one wall that keeps the area. Without a cut corner, they meet.
        turn = np.abs(cross(ways[before], ways[after]))
        is_step = (turn < _PARALLEL) & (turn * np.minimum(lengths[before], lengths[after]) < _STEP_PX)
        share = lengths[after] / (lengths[before] + lengths[after])
        triangles = np.abs(cross(sides, ways[before]) * cross(sides, ways[after])) / (2 * turn)
        costs = np.where(is_step, lengths * lengths[before] * share, triangles)
        small = (costs < details[walls.ring_of]) | (is_step & (lengths < _STEP_PX)) | (dot(sides, ways) < 0)
        small &= ~is_step | (dot(ways[before], ways[after]) > 0)

        ranks = np.full(len(costs), len(costs))
        ranks[np.flatnonzero(small)[np.argsort(costs[small].round(6), kind="stable")]] = np.arange(small.sum())
        rivals = np.minimum.reduce([ranks[near] for near in (before, after, before[before], after[after])])
        gone = ranks < rivals

        steps = np.flatnonzero(gone & is_step)
        walls.through[before[steps]] = starts[steps] + sides[steps] * share[steps]
        ways[before[steps]] = ways[np.where(share[steps] > 0.5, after[steps], before[steps])]
        gone[after[steps]] = True
        changing = np.bincount(walls.ring_of, gone)[walls.ring_of] > 0
        done.append((starts[~changing], walls.ring_of[~changing]))
        walls = walls.where(changing & ~gone)
    corners, ring_of = map(np.concatenate, zip(*done, strict=True))
    return corners, ring_of
