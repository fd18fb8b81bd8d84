"""Find the ground that cloud or no data hides in the before-strips."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely

from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine
from overlens.imagery.reader import mask_outline
from overlens.labels.store import ShapeStore
from overlens.tasks.damage.survey import Survey, plan_blocks
from overlens.tasks.damage.views import Ground

_PROBE_PX, _PROBE_EVERY_PX = 32, 80


def find_gaps(grounds: Sequence[Ground], survey: Survey) -> dict[Ground, Any]:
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
