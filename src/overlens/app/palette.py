"""Colours that colour-blind readers can tell apart."""

from collections.abc import Sequence

import numpy as np

from overlens.imagery.picture import GREY, PURPLE, SKY_BLUE, VERMILION, YELLOW, Colour
from overlens.labels.names import GRADES, NOT_OBSERVED
from overlens.tasks.damage.drawing import COLOURS

REJECTED, UNGRADED = "rejected", "ungraded"

_FIXED = dict(zip((*GRADES, NOT_OBSERVED), COLOURS, strict=True)) | {REJECTED: (90, 96, 104), UNGRADED: (255, 255, 255)}
_OKABE_ITO = (YELLOW, SKY_BLUE, VERMILION, (0, 158, 115), PURPLE, (230, 159, 0), (0, 114, 178))
# Paul Tol's muted scheme, which has the greens and sands that land cover calls for.
_MUTED = (
    *((204, 102, 119), (51, 34, 136), (221, 204, 119), (17, 119, 51), (136, 204, 238)),
    *((136, 34, 85), (68, 170, 153), (153, 153, 51), (170, 68, 153)),
)


def outline_colours(names: Sequence[str]) -> list[Colour]:
    """Past seven classes the colours repeat, and the legend shows one class at a time."""
    own = [name for name in names if name not in _FIXED]
    return [_FIXED.get(name) or _OKABE_ITO[own.index(name) % len(_OKABE_ITO)] for name in names]


def cover_colours(wanted: Sequence[Colour]) -> list[Colour]:
    """Give each class, the commonest first, the free colour nearest its own. The rare ones are grey.

    >>> cover_colours([(0, 102, 0), (0, 110, 0)])
    [(17, 119, 51), (68, 170, 153)]
    """
    free = list(_MUTED)
    # The differences' variance leaves out brightness, which says less of a class than its hue.
    return [free.pop(int(np.subtract(free, own).var(axis=1).argmin())) if free else GREY for own in wanted]


def css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()
