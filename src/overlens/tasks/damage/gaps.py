"""Find the ground that cloud or no data hides in the before-strips."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Ids
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine
from overlens.imagery.reader import mask_outline
from overlens.labels.store import ShapeStore
from overlens.tasks.damage.survey import CELL_PX, Survey, plan_blocks
from overlens.tasks.damage.views import Ground, Observation

_PROBE_PX, _PROBE_EVERY_PX = 32, 80


def find_gaps(grounds: Sequence[Ground], survey: Survey) -> dict[Ground, Any]:
    """Probe the ground that both sides cover, and return the hidden part of each ground that has any."""
    extents = {ground: _covered_by_both(ground) for ground in grounds}
    unseen = {g: np.zeros(np.array(g.grid.window.shape) // _PROBE_EVERY_PX + 1, dtype=np.uint8) for g in grounds}
    blocks = [block for g in grounds for probes in _probes(g, extents[g]) for block in plan_blocks(g, probes)]
    for block, places in zip(blocks, survey.each(blocks, _hidden_probes, "Looking for cloud"), strict=True):
        unseen[block.ground][places[:, 1], places[:, 0]] = 1

    gaps = {}
    for ground, cells in unseen.items():
        neighbours = cv2.boxFilter(cells, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        # One probe alone is more often a bare field than a cloud.
        grown = cv2.dilate(cells * (neighbours > 1), np.ones((3, 3), dtype=np.uint8)) > 0
        if grown.any():
            outline = apply_affine(mask_outline(grown, Window(0, 0, *grown.shape[::-1])), Affine.scale(_PROBE_EVERY_PX))
            gaps[ground] = apply_affine(outline & extents[ground], ground.grid.transform)
    return gaps


def _hidden_probes(seen: Observation) -> Ids:
    return (seen.centres[seen.unseen_before()] // _PROBE_EVERY_PX).astype(int)


def _covered_by_both(ground: Ground) -> Any:
    before, after = (
        shapely.union_all(np.concatenate([ground.grid.to_pixels(s.mosaic.outlines, s.mosaic.crs) for s in side]))
        for side in (ground.pairing.before, ground.pairing.after)
    )
    return before & after


def _probes(ground: Ground, extent: Any) -> Iterator[ShapeStore]:
    """Yield a lattice of small squares inside an extent in grid pixels, one row of cells at a time."""
    grid, half = ground.grid, _PROBE_PX / 2
    rows, cols = (np.arange(_PROBE_EVERY_PX / 2, side, _PROBE_EVERY_PX) for side in grid.window.shape)
    inner = extent.buffer(-half)
    shapely.prepare(inner)
    for band in np.split(rows, np.flatnonzero(np.diff(rows // grid.even_side(CELL_PX))) + 1):
        xs, ys = np.meshgrid(cols, band)
        inside = shapely.contains_xy(inner, xs, ys)
        squares = shapely.box(xs[inside] - half, ys[inside] - half, xs[inside] + half, ys[inside] + half)
        yield ShapeStore.of(apply_affine(squares, grid.transform), grid.crs)
