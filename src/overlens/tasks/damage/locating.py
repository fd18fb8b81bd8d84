"""Find the buildings to grade: on the before-strips, and on the after-strips where no before-strip shows the ground."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import pyarrow
import shapely

from overlens.arrays import Ids, Mask
from overlens.errors import ImageryError
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine, reproject, reproject_extent
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import mask_outline
from overlens.labels.store import ShapeStore
from overlens.tasks.buildings.scenes import Search
from overlens.tasks.damage.survey import Survey, plan_blocks
from overlens.tasks.damage.views import Block, Ground

_PROBE_PX, _PROBE_EVERY_PX = 32, 80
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
            sound = (areas[0] >= areas[1]) & (np.bincount(i[same], minlength=len(rows))[i] < _MANY)
            dropped.append(np.where(sound, lesser[j], rows[i])[same])
        return np.setdiff1d(kept, np.concatenate(dropped))


def locate(
    grounds: Sequence[Ground], localiser: str, survey: Survey, areas: Mapping[Mosaic, Any] | None, tile: int | None
) -> list[Located]:
    """Search each ground's strips, inside `areas` if there are any."""
    gaps = _unseen_before([ground for ground in grounds if ground.pairing.before and ground.pairing.after], survey)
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

    search = Search(
        list(plan), [localiser], areas=[area for *_, area in plan.values()], tile=tile, workers=survey.workers
    )
    parts: defaultdict[Ground, list[tuple[Any, Ids]]] = defaultdict(list)
    for run, found in search.footprints(survey.progress):
        ground, number, area = plan[run.mosaic]
        shapes = found.shapes
        if area is not None:
            shapes = shapes[shapely.intersects(area, shapely.point_on_surface(shapes))]
        wkb = ShapeStore.of(reproject(shapes, run.mosaic.crs, ground.grid.crs), None).wkb
        parts[ground].append((wkb, np.full(len(shapes), number)))
    for run in search.runs:
        if run.blocks and not run.valid_pixels and plan[run.mosaic][2] is None:
            raise ImageryError(f"{run.mosaic.name} has no valid pixel. Check its nodata value and its mask.")
    located = []
    for ground in grounds:
        wkbs, numbers = zip((pyarrow.array([], "large_binary"), np.empty(0, dtype=int)), *parts[ground], strict=True)
        located.append(
            Located(ground, ShapeStore(pyarrow.concat_arrays(wkbs), ground.grid.crs), np.concatenate(numbers))
        )
    return located


def _unseen_before(grounds: Sequence[Ground], survey: Survey) -> dict[Ground, Any]:
    """Probe the before-strips for cloud and no data, and return that ground where there is any."""
    blocks, places, extents = [], {}, {}
    for ground in grounds:
        grid, pairing = ground.grid, ground.pairing
        before, after = (
            shapely.union_all(np.concatenate([grid.to_pixels(s.mosaic.outlines, s.mosaic.crs) for s in side]))
            for side in (pairing.before, pairing.after)
        )
        cells = np.indices(np.array(grid.window.shape) // _PROBE_EVERY_PX + 1).reshape(2, -1)
        ys, xs = (cells + 0.5) * _PROBE_EVERY_PX
        extents[ground] = before & after
        inside = shapely.contains_xy(extents[ground].buffer(-_PROBE_PX / 2), xs, ys)
        half = _PROBE_PX / 2
        probes = shapely.box(xs[inside] - half, ys[inside] - half, xs[inside] + half, ys[inside] + half)
        places[ground] = cells[:, inside]
        blocks += plan_blocks(ground, ShapeStore.of(apply_affine(probes, grid.transform), grid.crs))

    unseen = {ground: np.zeros(cells.max(axis=1, initial=0) + 3, dtype=np.uint8) for ground, cells in places.items()}
    for block, hidden in survey.each(blocks, lambda seen: (seen.block, seen.unseen_before()), "Looking for cloud"):
        unseen[block.ground][*places[block.ground][:, block.rows[hidden]]] = 1

    gaps = {}
    for ground, cells in unseen.items():
        neighbours = cv2.boxFilter(cells, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        # One probe alone is more often a bare field than a cloud.
        grown = cv2.dilate(cells * (neighbours > 1), np.ones((3, 3), dtype=np.uint8)) > 0
        if grown.any():
            outline = shapely.transform(
                mask_outline(grown, Window(0, 0, *grown.shape[::-1])), lambda p: p * _PROBE_EVERY_PX
            )
            gaps[ground] = apply_affine(outline & extents[ground], ground.grid.transform)
    return gaps
