"""The grid on which a model sees a mosaic."""

from dataclasses import replace

from overlens.imagery.grid import Grid, plan_grid
from overlens.imagery.mosaic import Mosaic
from overlens.models.card import Card, LandCoverCard

_FRAME_FROM = 1.5  # times the card's frame: a smaller image is near enough to that scale as it is
_LARGEST_FRAME_PX = 16_384  # no camera takes a longer side, so such an image is stitched


def grid_for(mosaic: Mosaic, card: Card) -> Grid:
    grid = plan_grid(mosaic, card.scale_for(mosaic.gsd))
    if frame := frame_px(mosaic, card):
        return replace(grid.scaled(max(grid.size) / frame), gsd=grid.gsd)
    return grid


def frame_px(mosaic: Mosaic, card: Card) -> int | None:
    """Return the size to reduce a photo of unknown scale to, as the model's training photos were; None for others."""
    if not isinstance(card, LandCoverCard) or not card.frame_px or mosaic.gsd:
        return None
    return card.frame_px if _FRAME_FROM * card.frame_px < max(mosaic.bounds[2:]) <= _LARGEST_FRAME_PX else None
