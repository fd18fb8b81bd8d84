"""The direction from which an image was taken."""

import math
from typing import NamedTuple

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
