"""Plan a detector's blocks, and run it on one."""

from itertools import pairwise, product
from typing import Any

import numpy as np
import shapely

from overlens.boxes import bounds_of
from overlens.engine.blocks import block_side, near_area, plan_blocks
from overlens.engine.readers import Readers
from overlens.engine.scenes import SceneRun
from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic
from overlens.models.card import DetectorCard
from overlens.models.detector import Detector
from overlens.tasks.objects.suppression import Sighting, suppress

_RIM_PX = 16  # of black around the scene, as training crops show it
_SHARED_PX = 12  # two blocks can place a centre on either side of their border, so both report it
_TOUCHING_PX = 4


def plan(mosaic: Mosaic, grid: Grid, card: DetectorCard, tile: int | None, area: Any) -> list[Window]:
    side = block_side(card, grid, tile)
    if not card.window:
        return plan_blocks(mosaic, grid, side, area)
    # A fixed window costs the same however little it shows. The outer blocks need no halo outwards, so they take more.
    rows, cols = (
        pairwise([0, *range(card.halo + side, length - card.halo, side), length]) for length in grid.window.shape
    )
    blocks = [Window(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, cols)]
    files = shapely.STRtree(grid.to_pixels(mosaic.outlines, mosaic.crs))
    return near_area([block for block in blocks if len(files.query(block.box))], grid, area)


def detect_block(
    model: Detector, min_score: float, readers: Readers, run: SceneRun, block: Window
) -> tuple[int, Sighting | None]:
    """Return a block's number of valid pixels and, if it has any, the boxes that it answers for."""
    card, scene = model.card, run.grid.window
    window = _window(block, scene, card)
    image = readers.read(run.mosaic, run.grid, window)
    if image is None or not (valid := int(image.valid[block.within(window)].sum())):
        return 0, None
    found = model(image.pixels, min_score)
    cols, rows = found.boxes[:, :2].clip(0, np.array(window.shape[::-1]) - 1).astype(int).T
    found = suppress(found.where(image.valid[rows, cols]), card.thresholds.overlap).moved(window.left, window.top)

    inner, outwards = np.array(window.grown(-_TOUCHING_PX)), np.array([-1, -1, 1, 1])
    goes_on = (np.array(scene) - window) * outwards > 0
    bounds, centres = bounds_of(found.boxes), found.boxes[:, [0, 1, 0, 1]]
    cut = (((bounds - inner) * outwards > 0) & goes_on).any(axis=1)
    reaches = ((bounds[:, [2, 3, 0, 1]] - block) * outwards < 0).all(axis=1)
    own = ((centres - block.grown(_SHARED_PX)) * outwards < 0).all(axis=1) | cut & reaches
    return valid, Sighting(found.where(own), cut[own], np.tile(window, (own.sum(), 1)))


def _window(block: Window, scene: Window, card: DetectorCard) -> Window:
    if not card.window:
        return block.grown(card.halo).clipped(scene.grown(_RIM_PX)).aligned(card.stride)
    left, top = (
        max(0, min(start - card.halo, end - card.window)) for start, end in zip(block[:2], scene[2:], strict=True)
    )
    return Window(left, top, left + card.window, top + card.window)
