"""Find which files are tiles of one picture, and which are other views of the same ground."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import shapely

from overlens.arrays import Shapes
from overlens.groups import connected_groups
from overlens.imagery.ground import reproject
from overlens.imagery.source import Source

_SAME_GROUND_IOU = 0.8
_ADJOINING_PX = 2


def outlines_in(crs: str | None, sources: Sequence[Source]) -> Shapes:
    corners = [[s.transform @ c for c in ((s.width, 0), (s.width, s.height), (0, s.height), (0, 0))] for s in sources]
    outlines: Shapes = shapely.polygons(corners)
    for own in {source.crs for source in sources} - {crs}:
        chosen = np.array([source.crs == own for source in sources])
        outlines[chosen] = reproject(outlines[chosen], own, crs)
    return outlines


def adjoining_groups(sources: Sequence[Source], max_overlap_px: float) -> list[list[Source]]:
    """Group files that touch or overlap. The nth view of one place is joined only with the nth of the next."""
    if len(sources) < 2:
        return [list(sources)] if sources else []
    # Each extent is compared once, however many dates there are of it.
    extents = [(source.crs, source.transform, source.width, source.height) for source in sources]
    distinct = dict(zip(extents, sources, strict=True))
    numbers = {extent: number for number, extent in enumerate(distinct)}
    same, beside = _neighbours(list(distinct.values()), max_overlap_px)

    counts: Counter[int] = Counter()
    file_at: dict[tuple[int, int], int] = {}  # by place and view
    pairs = []
    for file, place in enumerate(map(numbers.__getitem__, extents)):
        view = sum(counts[other] for other in same[place])
        pairs += [(file, file_at[other, view]) for other in beside[place] if (other, view) in file_at]
        counts[place] += 1
        file_at[place, view] = file
    return [[sources[i] for i in group] for group in connected_groups(len(sources), pairs)]


def _neighbours(sources: Sequence[Source], max_overlap_px: float) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """Return, for each file, those that show the same ground, itself among them, and those that it may join."""
    outlines = outlines_in(sources[0].crs, sources)
    outlines[~shapely.is_valid(outlines)] = None  # too far away to have a place in that CRS
    areas = shapely.area(outlines)
    pixel = np.sqrt(np.nan_to_num(areas) / [s.width * s.height for s in sources])
    later, earlier = shapely.STRtree(outlines).query(outlines, "dwithin", distance=_ADJOINING_PX * pixel)
    later, earlier = later[later > earlier], earlier[later > earlier]

    # Most tiles only abut, which their bounds show sooner than an intersection does.
    first, second = shapely.bounds(outlines[later]), shapely.bounds(outlines[earlier])
    depth = (np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])).min(axis=1)
    overlaps = shapely.intersection(np.where(depth > pixel[later] / 100, outlines[later], None), outlines[earlier])
    shared, around = np.nan_to_num(shapely.area(overlaps)), np.nan_to_num(shapely.length(overlaps))
    same_ground = shared > _SAME_GROUND_IOU * (areas[later] + areas[earlier] - shared)
    narrow = 2 * shared / np.maximum(around, pixel[later]) / pixel[later] <= max_overlap_px

    same = {i: [i] for i in range(len(sources))}
    beside: dict[int, list[int]] = {i: [] for i in same}
    for links, chosen in ((same, same_ground), (beside, narrow)):
        for a, b in zip(later[chosen].tolist(), earlier[chosen].tolist(), strict=True):
            links[a].append(b)
            links[b].append(a)
    return same, beside
