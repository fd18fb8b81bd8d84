"""Make neighbouring footprints share their walls, and never overlap."""

from collections.abc import Callable
from functools import partial

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.engine.settling import grown_boxes
from overlens.tasks.buildings.outlines import largest_parts
from overlens.tasks.buildings.rings import as_polygons, corners_of, cross, dot, either_side, firsts, meeting

STEPS = 4  # a footprint's shape depends on neighbours up to so many removes away
_MOVE_PX = 4  # the furthest that a corner goes to meet a neighbour
NEAR_PX = 2 * _MOVE_PX + 1  # how far apart two footprints can be, and still affect each other
_GAP_PX, _OVERLAP_PX = 1.2, 3  # walls this far apart, or this far into each other, are one wall
_FACING = np.cos(np.radians(20))
_MIN_SHARE = 0.3  # of a wall's length that must face the neighbour
_MIN_LEFT = 0.3  # of a footprint's area; with less it was a second view of its neighbour
_DECIMALS = 6
_FINEST_PX, _TOUCH_PX = 0.001, 0.003


def fit_together(shapes: Shapes, *, share_walls: bool, size: tuple[float, float] | None = None) -> Shapes:
    """Return polygons that lie on a grid of `size`, with the same vertices wherever they touch. Some may be None."""
    shapes = shapes.copy()
    first, second = shapely.STRtree(shapes).query(grown_boxes(shapely.bounds(shapes), _GAP_PX))
    if share_walls and len(crowded := np.unique(first[first != second])):
        shapes[crowded] = _share_walls(shapes[crowded])
    parted = _without_overlaps(shapes)
    if size is not None:
        bounds = shapely.bounds(parted)
        past = ((bounds[:, :2] < 0) | (bounds[:, 2:] > size)).any(axis=1)
        parted[past] = shapely.intersection(parted[past], shapely.box(0, 0, *size))
    cut = np.array([after is not before for after, before in zip(parted, shapes, strict=True)], dtype=bool)
    # Rounding takes off the hairs that a cut along a wall can leave, and simplifying its doubled vertices.
    rounded = largest_parts(shapely.set_precision(largest_parts(parted[cut]), _FINEST_PX))
    parted[cut] = shapely.simplify(shapely.set_precision(rounded, 0), 1.5 * _FINEST_PX)  # or later steps round too
    parted[shapely.area(parted) < _MIN_LEFT * shapely.area(shapes)] = None
    return _noded(parted)


def _share_walls(shapes: Shapes) -> Shapes:
    """Lay each wall that runs close along a neighbour's longer wall onto it."""
    rings, polygon_of = shapely.get_rings(shapely.orient_polygons(shapes), return_index=True)
    starts, ring_of = corners_of(rings)
    before, after = either_side(ring_of)
    owner, ends = polygon_of[ring_of], starts[after]
    lengths = np.abs(ends - starts)
    ways = (ends - starts) / lengths.clip(1e-9)

    spans = np.stack([starts, ends]).view(float).reshape(2, -1, 2)
    boxes = grown_boxes(np.hstack([spans.min(axis=0), spans.max(axis=0)]), _OVERLAP_PX / 2)
    own, other = shapely.STRtree(boxes).query(boxes)
    ranks = _ranks(lengths, starts.real, starts.imag, ends.real, ends.imag)
    facing = (owner[own] != owner[other]) & (ranks[own] < ranks[other]) & (dot(ways[own], ways[other]) < -_FACING)
    own, other = own[facing], other[facing]

    # Seen from the other wall, which runs along the real axis with its building on the positive side.
    start, end = ((point[own] - starts[other]) * ways[other].conj() for point in (starts, ends))
    low, high = end.real.clip(0), np.minimum(start.real, lengths[other])
    depth = end.imag + (start.imag - end.imag) * ((low + high) / 2 - end.real) / (start.real - end.real)
    close = (high - low > _MIN_SHARE * lengths[own]) & (depth > -_GAP_PX) & (depth < _OVERLAP_PX)
    order = np.flatnonzero(close)[np.lexsort((ranks[other[close]], (low - high)[close].round(_DECIMALS), own[close]))]
    best = order[firsts(own[order])]

    line = np.arange(len(starts))
    line[own[best]] = other[best]
    moving = line != np.arange(len(starts))
    with np.errstate(divide="ignore", invalid="ignore"):
        met = meeting(starts[line], ways[line], starts[line[before]], ways[line[before]])
    # Where two walls meet at too flat an angle to slide along each other, the corner moves straight across.
    onto = np.where(moving, line, line[before])
    across = starts - 1j * ways[onto] * cross(ways[onto], starts - starts[onto])
    corners = np.where(np.abs(met - starts) < _MOVE_PX, met, across).round(_DECIMALS)
    corners = np.where((moving | moving[before]) & (np.abs(corners - starts) < _MOVE_PX), corners, starts)
    moved = as_polygons(corners, ring_of, polygon_of)
    changed = np.unique(owner[moving])
    changed = changed[shapely.is_valid(moved[changed])]
    shapes = shapes.copy()
    shapes[changed] = moved[changed]
    return shapes


def _without_overlaps(shapes: Shapes) -> Shapes:
    """Take from each shape whatever a larger one covers."""
    ranks = _by_size(shapes)
    lesser, greater = shapely.STRtree(shapes).query(shapes)
    lesser, greater = (side[ranks[lesser] < ranks[greater]] for side in (lesser, greater))
    meet = shapely.intersects(shapes[lesser], shapes[greater])
    return _in_turn(shapely.difference, shapes, ranks, lesser[meet], greater[meet])


def _noded(shapes: Shapes) -> Shapes:
    """Give each wall the neighbours' corners that lie on it. Otherwise any rounding would make slivers."""
    own, other = shapely.STRtree(shapes).query(grown_boxes(shapely.bounds(shapes), _TOUCH_PX))
    ranks, snap = _by_size(shapes), partial(shapely.snap, tolerance=_TOUCH_PX)
    lesser, greater = ranks[own] < ranks[other], ranks[own] > ranks[other]
    # One side at a time, or two corners that nearly coincide would change places.
    noded = _in_turn(snap, shapes, ranks, own[lesser], other[lesser])
    noded = _in_turn(snap, noded, ranks, own[greater], other[greater])
    return np.where(shapely.is_valid(noded), noded, shapes)


def _in_turn(change: Callable[[Shapes, Shapes], Shapes], shapes: Shapes, ranks: Ids, own: Ids, other: Ids) -> Shapes:
    """Change the first shape of each pair by the second, from the lowest rank up."""
    order = np.lexsort((ranks[other], own))
    own, other, changed = own[order], other[order], shapes.copy()
    while len(own):
        now = firsts(own)
        changed[own[now]] = change(changed[own[now]], shapes[other[now]])
        own, other = np.delete(own, now), np.delete(other, now)
    return changed


def _by_size(shapes: Shapes) -> Ids:
    return _ranks(shapely.area(shapes), *shapely.bounds(shapes).T)


def _ranks(sizes: Floats, *places: Floats) -> Ids:
    """Rank by size and then by place, so that the order in which things were found does not count."""
    return np.argsort(np.lexsort((*places, sizes.round(4))))
