"""Find the buildings to grade: on the before-strips, and on the after-strips where no before-strip shows the ground."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import shapely

from overlens.arrays import Ids, Mask, Shapes
from overlens.engine.compute import NoValidPixelError
from overlens.groups import connected_groups
from overlens.imagery.ground import reproject, reproject_extent
from overlens.imagery.mosaic import Mosaic
from overlens.labels.store import ShapeStore
from overlens.models.card import Thresholds
from overlens.tasks.buildings.footprints import DEFAULT_THRESHOLDS
from overlens.tasks.buildings.outlines import largest_parts
from overlens.tasks.buildings.scenes import Search
from overlens.tasks.damage.gaps import find_gaps
from overlens.tasks.damage.survey import Survey, plan_blocks
from overlens.tasks.damage.views import Block, Ground

_BODY_FACTOR, _SCORE_FACTOR = 0.625, 0.85  # a roof that is missed cannot be graded
_SEAM_PX = 1.5
_MANY = 3
_SAME_BUILDING = 0.3  # the share of the smaller footprint that the other covers


class Located(NamedTuple):
    """The footprints of one pairing, in its grid's CRS. Where strips overlap, a building is there more than once."""

    ground: Ground
    store: ShapeStore
    found_in: Ids

    def blocks(self) -> list[Block]:
        strips = np.unique(self.found_in).tolist()
        return [b for s in strips for b in plan_blocks(self.ground, self.store, np.flatnonzero(self.found_in == s), s)]

    def distinct(self, spurious: Mask) -> Ids:
        """Return the rows that are not `spurious`, keeping the larger of two that a strip's edge has left in doubt."""
        kept = np.flatnonzero(~spurious)
        lesser = kept[self.found_in[kept] > self.found_in.min(initial=len(self.ground.pairing.strips))]
        if not len(lesser):
            return kept
        others = self.store.repaired(lesser)
        tree, dropped = shapely.STRtree(others), []
        for rows in self.store.batches(kept):
            shapes = self.store.repaired(rows)
            i, j = tree.query(shapes, "intersects")
            i, j = (side[self.found_in[rows[i]] < self.found_in[lesser[j]]] for side in (i, j))
            areas = shapely.area(shapes[i]), shapely.area(others[j])
            same = shapely.area(shapely.intersection(shapes[i], others[j])) > _SAME_BUILDING * np.minimum(*areas)
            # One shape over several that a lesser strip shows, where its own strip shows nothing, is a cloud.
            cloud = (np.bincount(i[same], minlength=len(rows))[i] >= _MANY) & ~self._like_a_hall(shapes[i])
            sound = (areas[0] >= areas[1]) & ~cloud
            dropped.append(np.where(sound, lesser[j], rows[i])[same])
        return np.setdiff1d(kept, np.concatenate(dropped))

    def _like_a_hall(self, shapes: Shapes) -> Mask:
        """A piece of a large white roof looks like cloud, but the whole is a rectangle with ground all round it."""
        grid = self.ground.grid
        inland = shapely.contains(grid.window.grown(-2).box, grid.to_pixels(shapes, grid.crs))
        return np.asarray(inland & (shapely.area(shapes) > 0.75 * shapely.area(shapely.oriented_envelope(shapes))))


def locate(
    grounds: Sequence[Ground], localiser: str, survey: Survey, areas: Mapping[Mosaic, Any] | None, tile: int | None
) -> list[Located]:
    """Search each ground's strips, inside `areas` if there are any."""
    plan = _plan_search(grounds, survey, areas)
    within = [area for *_, area in plan.values()]
    # Grading is scored by pixels, which plain outlines follow more closely.
    search = Search(list(plan), [localiser], areas=within, tile=tile, compute=survey.compute, outlines="plain")
    parts: defaultdict[Ground, list[tuple[Any, Ids]]] = defaultdict(list)
    at_edges: defaultdict[Ground, list[tuple[Any, int]]] = defaultdict(list)
    edges = {mosaic: shapely.union_all(mosaic.outlines).boundary for mosaic in plan}
    shapely.prepare(list(edges.values()))
    own = search.model.card.thresholds
    # A filter takes the fainter rims of a lower `body` for doubt, and would keep fewer buildings than before.
    score = (DEFAULT_THRESHOLDS if search.model.card.filter else own).score
    generous = Thresholds(body=own.body * _BODY_FACTOR, seed=own.seed, score=score * _SCORE_FACTOR)
    for run, found in search.footprints(survey.progress, generous, filtered=False):
        ground, number, area = plan[run.mosaic]
        shapes = found.shapes
        if area is not None:
            shapes = shapes[shapely.intersects(area, shapely.point_on_surface(shapes))]
        pixel = abs(run.grid.transform.a)
        cut = shapely.dwithin(edges[run.mosaic], shapes, _SEAM_PX * pixel)
        shapes = reproject(shapes, run.mosaic.crs, ground.grid.crs)
        at_edges[ground] += [(shape, number) for shape in shapes[cut]]
        parts[ground].append((ShapeStore.of(shapes[~cut], None).wkb, np.full((~cut).sum(), number)))
    if not any(run.valid_pixels for run in search.runs):
        name = search.runs[0].mosaic.name
        raise NoValidPixelError(f"{name} has no valid pixel to search. Check its nodata value.")
    located = []
    for ground in grounds:
        wkbs, numbers = zip(*parts[ground], _joined_at_seams(at_edges[ground], ground), strict=True)
        located.append(
            Located(ground, ShapeStore(pyarrow.concat_arrays(wkbs), ground.grid.crs), np.concatenate(numbers))
        )
    return located


def _plan_search(
    grounds: Sequence[Ground], survey: Survey, areas: Mapping[Mosaic, Any] | None
) -> dict[Mosaic, tuple[Ground, int, Any]]:
    """Return the mosaics to search, each with its ground, its strip's number, and the area to keep to or None."""
    gaps = find_gaps([ground for ground in grounds if ground.pairing.before and ground.pairing.after], survey)
    plan: dict[Mosaic, tuple[Ground, int, Any]] = {}
    for ground in grounds:
        for number, strip in enumerate(ground.pairing.strips):
            mosaic = strip.mosaic
            area = None if areas is None else areas[mosaic]
            if number >= len(ground.pairing.before) > 0:
                if ground not in gaps:
                    continue
                gap = reproject_extent(gaps[ground], ground.grid.crs, mosaic.crs).buffer(0)
                area = gap if area is None else gap & area
            shapely.prepare(area)
            plan[mosaic] = ground, number, area
    return plan


def _joined_at_seams(pieces: list[tuple[Any, int]], ground: Ground) -> tuple[Any, Ids]:
    """Join the halves of buildings that two abutting strips share. Each goes to the strip with its larger part."""
    shapes, strips = np.array([shape for shape, _ in pieces], dtype=object), np.array([n for _, n in pieces], dtype=int)
    gap = _SEAM_PX * abs(ground.grid.transform.a)
    i, j = shapely.STRtree(shapes).query(shapes, "dwithin", distance=gap)
    areas = shapely.area(shapes)
    apart = shapely.area(shapely.intersection(shapes[i], shapes[j])) < _SAME_BUILDING * np.minimum(areas[i], areas[j])
    halves = (strips[i] != strips[j]) & apart
    groups = connected_groups(len(shapes), zip(i[halves].tolist(), j[halves].tolist(), strict=True))
    joined = [
        shapes[group[0]]
        if len(group) == 1
        else shapely.union_all(shapely.buffer(shapes[group], gap, join_style="mitre")).buffer(-gap, join_style="mitre")
        for group in groups
    ]
    owners = np.array([strips[group][areas[group].argmax()] for group in groups], dtype=int)
    return ShapeStore.of(largest_parts(np.array(joined, dtype=object)), None).wkb, owners
