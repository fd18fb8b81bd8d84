"""A detector finds objects that are too long for it in further passes, on coarser grids."""

import numpy as np

from overlens.imagery.grid import Grid
from overlens.imagery.mosaic import Mosaic
from overlens.models.card import DetectorCard
from overlens.models.grids import grid_for

PASS_FACTOR = 4  # each pass has pixels this many times as large as the one before
SHARED_SIZES = 1.25  # two passes both report objects within this factor of the size that divides them


def pass_grids(mosaic: Mosaic, card: DetectorCard) -> list[Grid]:
    grid = grid_for(mosaic, card)
    seen_whole = _is_wrapped(card) and max(grid.size) <= (card.window or 0)
    return [grid.scaled(PASS_FACTOR**level) for level in range(1 if seen_whole else card.passes)]


def sizes_of_pass(level: int, card: DetectorCard, slack: float = 1) -> tuple[float, float]:
    """Return the shortest and the longest object that a pass answers for, in its own pixels."""
    if _is_wrapped(card) and not level:  # a wrapped model's limit is not known, so its coarser pass only adds
        return 0, np.inf
    return (
        card.largest / PASS_FACTOR / slack if level else 0,
        card.largest * slack if level < card.passes - 1 else np.inf,
    )


def _is_wrapped(card: DetectorCard) -> bool:
    return card.output != "boxes"
