"""The direction from which an image was taken."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from overlens.errors import OverlensError

LookLike: TypeAlias = str | Sequence[float]  # "ANGLE,AZIMUTH", or the pair
MAX_ANGLE = 70  # from orbit, the horizon

LEAN = ("lean_right", "lean_down")  # the roles of the two inputs that tell a network the look


class Look(NamedTuple):
    """In degrees. Roofs appear moved along the azimuth, away from the sensor."""

    angle: float  # off nadir
    azimuth: float  # the bearing from the sensor to the ground, clockwise from north

    @property
    def lean(self) -> tuple[float, float]:
        """How far right and down a point appears moved in a north-up image, as a share of its height.

        >>> [round(share, 2) for share in Look(45, 120).lean]
        [0.87, 0.5]
        """
        slant, bearing = math.tan(math.radians(self.angle)), math.radians(self.azimuth)
        return slant * math.sin(bearing), -slant * math.cos(bearing)


def parse_look(given: LookLike) -> Look:
    """Read `--look`, or the pair that stands for it in Python.

    >>> parse_look("32.5, -90"), parse_look((7, 120))
    (Look(angle=32.5, azimuth=270.0), Look(angle=7.0, azimuth=120.0))
    """
    try:
        angle, azimuth = map(
            float, given.replace(",", " ").replace("°", " ").split() if isinstance(given, str) else given
        )
    except (TypeError, ValueError):
        raise OverlensError(
            f"--look is {given!r}. Give two numbers of degrees, such as 35,120: the angle off nadir, and the bearing "
            "from the sensor to the ground."
        ) from None
    if not 0 <= angle <= MAX_ANGLE:
        raise OverlensError(
            f"--look has the angle {angle:g}. Give 0 to {MAX_ANGLE} degrees off nadir, then the azimuth."
        )
    if not abs(azimuth) <= 360:
        raise OverlensError(f"--look has the azimuth {azimuth:g}. Give 0 to 360 degrees, clockwise from north.")
    return Look(angle, azimuth % 360)
