"""Cut a grid into blocks, and run a dense network on one block with its halo."""

from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np

from overlens.arrays import Floats, Mask, Pixels
from overlens.errors import OverlensError
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader, cells_touching
from overlens.models.card import DenseCard, TiledCard

_MIN_TILE, _DEFAULT_TILE, _MAX_TILE = 64, 768, 4096
_AOI_MARGIN_PX = 256  # so that an object on the border of the area comes out whole


class DenseModel(Protocol):
    card: DenseCard

    def __call__(self, pixels: Pixels) -> Floats: ...


@dataclass(frozen=True)
class Prediction:
    """A network's output for a block and the margin around it."""

    window: Window
    core: Window  # the part that this block answers for
    probabilities: Floats  # (channels, rows, cols)
    valid: Mask


def block_side(card: TiledCard, grid: Grid, tile: int | None) -> int:
    """Return the side of a block. A network with a fixed window always sees that window."""
    if tile is None:
        tile = grid.even_side(_DEFAULT_TILE)
    elif not _MIN_TILE <= tile <= _MAX_TILE:
        raise OverlensError(f"--tile is {tile}. Give {_MIN_TILE} to {_MAX_TILE} pixels.")
    return card.window - 2 * card.halo if card.window else -(-tile // card.stride) * card.stride


def plan_blocks(mosaic: Mosaic, grid: Grid, side: int, aoi: Any = None) -> list[Window]:
    """List the blocks that files reach, row by row. `aoi` is in the mosaic's coordinates."""
    return near_area(cells_touching(mosaic, grid, side), grid, aoi)


def near_area(blocks: list[Window], grid: Grid, aoi: Any) -> list[Window]:
    if aoi is None:
        return blocks
    return [b for b in blocks if aoi.intersects(apply_affine(b.grown(_AOI_MARGIN_PX).box, grid.transform))]


def predict_block(reader: Reader, model: DenseModel, block: Window, margin: int) -> Prediction | None:
    """Run the model on a block, keeping `margin` pixels of its halo; None if the block is empty."""
    card = model.card
    if card.window:
        left, top = block.left - card.halo, block.top - card.halo
        window = Window(left, top, left + card.window, top + card.window)
    else:
        window = block.grown(card.halo).clipped(reader.grid.window).aligned(card.stride)
    if (image := reader.read(window)) is None:
        return None
    x, y, width, height = cv2.boundingRect(image.valid[block.within(window)].astype(np.uint8))
    if not width:
        return None

    core = Window(block.left + x, block.top + y, block.left + x + width, block.top + y + height)
    seen = window if card.window else core.grown(card.halo).aligned(card.stride).clipped(window)
    probabilities = model(image.pixels[seen.within(window)])
    kept = core.grown(margin).clipped(seen)
    return Prediction(kept, core, probabilities[:, *kept.within(seen)], image.valid[kept.within(window)])
