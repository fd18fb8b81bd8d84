"""Regular outlines: square where the building is square, slanted where a wall is, and round where it is round."""

from collections.abc import Sequence

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.tasks.buildings.outlines import Contours, choose_vertices, fit_lines, side_middles, smooth
from overlens.tasks.buildings.rims import onto_rim
from overlens.tasks.buildings.rings import as_polygons, dot, either_side, firsts, means_by
from overlens.tasks.buildings.walls import Walls, connected, simplified

STRAY_PX = 12  # no outline reaches further than this past the bounds of its pixels
# A network rounds corners, so a diagonal is a wall only if it is long, or a good share of its outline.
_SLANT_LENGTH_PX, _SLANT_SHARE = 22, 0.2
_SLANT_DRIFT_PX = 5  # how far a slanted wall's end is from where a square one's would be
_DETAIL = (48, 168), (8, 18)  # the length of a contour, and the area of the least detail that it keeps
_GABLE = 0.15  # a side that is within this cosine of square to a slanted wall is the end of its wing
# A wall weighs a twelfth of its length cubed.
_PRIOR = 9**3 / 12  # the weight of the direction that the whole contour gives
_AGREEMENT, _LEADING_WALL = 0.4, 20**3 / 12  # where the contour agrees less, the longest wall decides, if it is so long
_UPRIGHT = 0.001  # a building that is turned less, in radians, follows the grid
_ARC_SIDE_PX, _ARC_TURN = 11, np.radians(50)  # a curve has sides at least so long, and turns no more between them
_MIN_RADIUS_PX = 6  # anything smaller looks round
_ROUND = 0.035  # the radius's deviation, as a share of it; a square's is 0.11
_CIRCLE_SAG_PX = 0.2
_AREA_CHANGE = 0.25
_QUARTERS = np.array([1, 1j, -1, -1j])


def regularise(staircases: Shapes, rims: Sequence[Floats]) -> Shapes:
    """Replace outlines along pixel sides by regular polygons. One that does not take to it is only smoothed."""
    if not len(staircases):
        return staircases
    contours = side_middles(staircases)
    contours = contours._replace(points=onto_rim(contours.points, rims))
    with np.errstate(divide="ignore", invalid="ignore"):
        corners, ring_of = simplified(_walls(contours), np.interp(np.bincount(contours.ring_of), *_DETAIL))
    corners, ring_of = _with_circles(corners, ring_of, contours)

    # A ring that has come to nothing gets a stand-in with no area, which fails the checks below.
    count = len(contours.polygon_of)
    lost = (np.bincount(ring_of, minlength=count) < 3) | (np.bincount(ring_of, ~np.isfinite(corners), count) > 0)
    stand_ins = np.repeat(np.flatnonzero(lost), 3)
    corners, ring_of = _replacing(corners, ring_of, lost, np.zeros(len(stand_ins)), stand_ins)
    polygons = as_polygons(corners.round(6), ring_of, contours.polygon_of)

    sound = shapely.is_valid(polygons) & (np.abs(shapely.area(polygons) / shapely.area(staircases) - 1) < _AREA_CHANGE)
    sound &= (np.abs(shapely.bounds(polygons) - shapely.bounds(staircases)) < STRAY_PX).all(axis=1)
    polygons[~sound] = smooth(staircases[~sound])
    return np.asarray(polygons)


def _walls(contours: Contours) -> Walls:
    """Cut each contour into stretches that run along one of its building's axes, or else are plainly slanted."""
    points, ring_of, polygon_of = contours
    before, after = either_side(ring_of)
    tangents = points[after[after]] - points[before[before]]
    vertices = choose_vertices(contours)
    counts = np.diff(vertices, append=len(points))
    middles, variances = fit_lines(contours, vertices)
    axes = _axes(tangents, polygon_of[ring_of], variances * counts, polygon_of[ring_of[vertices]])[polygon_of]

    line_ring = ring_of[vertices]
    chords = points[vertices[either_side(line_ring)[1]]] - points[vertices]
    ways = np.exp(0.5j * np.angle(variances))
    ways *= np.where(dot(ways, chords) < 0, -1, 1)
    slanted = _slanted(chords, ways * axes[line_ring].conj(), counts / np.bincount(ring_of)[line_ring], line_ring)

    line_of = np.repeat(np.arange(len(vertices)), counts)
    quarters = np.where(slanted[line_of], 0, _quarter(tangents * axes.conj()[ring_of]))
    starts = np.flatnonzero(np.diff(4 * line_of + quarters, prepend=-1))
    centres = np.add.reduceat(points, starts) / np.diff(starts, append=len(points))
    lines, rings = line_of[starts], ring_of[starts]
    through = np.where(slanted[lines], middles[lines], centres)
    walls = Walls(rings, through, np.where(slanted[lines], ways[lines], axes[rings] * _QUARTERS[quarters[starts]]))
    return connected(walls, (points[starts] + points[before[starts]]) / 2)


def _axes(tangents: Floats, owners: Ids, moments: Floats, line_owners: Ids) -> Floats:
    """Return the direction of each building: roughly from all its contour, and then from its long square walls."""
    # At four times their angles, walls that are square to each other agree.
    votes, starts = (tangents**2) ** 2, firsts(line_owners)
    vote, longest = means_by(owners, votes), moments[np.lexsort((-np.abs(moments).round(6), line_owners))[starts]]
    disputed = (np.abs(vote) < _AGREEMENT * means_by(owners, np.abs(votes))) & (np.abs(longest) > _LEADING_WALL)
    axes = np.exp(0.25j * np.angle(np.where(disputed, longest**2, vote)))
    for widest in np.radians([25, 10, 4]):
        turned = moments * (axes**2).conj()[line_owners]
        turned *= np.sign(turned.real) * (np.abs(turned.imag) < np.tan(2 * widest) * np.abs(turned.real))
        axes = axes * np.exp(0.5j * np.angle(np.add.reduceat(turned, starts) + _PRIOR))
    return np.where(np.abs(axes.imag) < _UPRIGHT, 1, axes)


def _slanted(chords: Floats, ways: Floats, shares: Floats, ring_of: Ids) -> Mask:
    """Return which sides keep their own direction. `ways` are against the axes, and `shares` are of the outline."""
    lengths = np.abs(chords)
    drifts = lengths * np.minimum(np.abs(ways.real), np.abs(ways.imag))
    walls = (drifts > _SLANT_DRIFT_PX) & (lengths > _SLANT_LENGTH_PX / np.where(shares > _SLANT_SHARE, 2, 1))
    gables = (walls[side] & (np.abs(dot(ways, ways[side])) < _GABLE) for side in either_side(ring_of))
    return np.asarray(walls | (np.logical_or(*gables) & (drifts > _SLANT_DRIFT_PX / 2)) | _on_arcs(chords, ring_of))


def _on_arcs(chords: Floats, ring_of: Ids) -> Mask:
    """Return which sides are among three or more in a row that bend gently and the same way at both ends."""
    before, after = either_side(ring_of)
    turns = np.angle(chords * chords[before].conj())
    gentle = np.abs(turns) < _ARC_TURN
    bent = gentle & gentle[after] & (turns * turns[after] > 0) & (np.abs(chords) > _ARC_SIDE_PX)
    middle = bent & bent[before] & bent[after]
    inner = middle | middle[before] | middle[after]
    return np.asarray(inner | inner[before] | inner[after])


def _quarter(ways: Floats) -> Ids:
    """Return which of `_QUARTERS` is nearest to each direction."""
    return np.where(np.abs(ways.real) >= np.abs(ways.imag), 2 * (ways.real < 0), 1 + 2 * (ways.imag < 0))


def _with_circles(corners: Floats, ring_of: Ids, contours: Contours) -> tuple[Floats, Ids]:
    """Put a circle in place of each ring whose contour is one."""
    centres = means_by(contours.ring_of, contours.points)
    distances = np.abs(contours.points - centres[contours.ring_of])
    distances = sum((distances[side] for side in either_side(contours.ring_of)), distances) / 3  # evens out the pixels
    radii, squares = (means_by(contours.ring_of, distances**n) for n in (1, 2))
    is_round = (radii > _MIN_RADIUS_PX) & (squares < radii**2 * (1 + _ROUND**2))
    counts = is_round * 4 * np.ceil(np.pi * np.sqrt(radii / (2 * _CIRCLE_SAG_PX)) / 4).astype(int)
    circle_of = np.repeat(np.arange(len(counts)), counts)
    turns = (np.arange(len(circle_of)) - (counts.cumsum() - counts)[circle_of]) / counts[circle_of]
    circles = centres[circle_of] + (radii[circle_of] + _CIRCLE_SAG_PX / 2) * np.exp(-2j * np.pi * turns)
    return _replacing(corners, ring_of, is_round, circles, circle_of)


def _replacing(corners: Floats, ring_of: Ids, replaced: Mask, others: Floats, other_of: Ids) -> tuple[Floats, Ids]:
    kept = ~replaced[ring_of]
    corners, ring_of = np.concatenate([corners[kept], others]), np.concatenate([ring_of[kept], other_of])
    order = np.argsort(ring_of, kind="stable")
    return corners[order], ring_of[order]
