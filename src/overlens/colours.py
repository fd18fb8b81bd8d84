"""The colours of pictures, the web map and QGIS styles. Colour-blind readers can tell them apart."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Colour: TypeAlias = tuple[int, int, int]

# From Okabe and Ito's palette.
YELLOW, SKY_BLUE, VERMILION = (240, 228, 66), (86, 180, 233), (213, 94, 0)
PURPLE, GREY = (204, 121, 167), (170, 170, 170)
REJECTED, UNGRADED = "rejected", "ungraded"

GRADE_COLOURS = {
    "no-damage": SKY_BLUE,
    "minor-damage": YELLOW,
    "major-damage": PURPLE,
    "destroyed": VERMILION,
    "not-observed": GREY,
}
STATUS_COLOURS = {"new": SKY_BLUE, "matched": YELLOW, "missing": VERMILION, "not-observed": GREY}

_FIXED = GRADE_COLOURS | {REJECTED: (90, 96, 104), UNGRADED: (255, 255, 255)}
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
