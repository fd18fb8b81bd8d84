"""What a synthetic image is made of. Shapes are shapely polygons in the image's pixels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import rasterio.features
from affine import Affine

from overlens.arrays import Floats, Mask, Pixels
from overlens.imagery.grid import Grid
from overlens.imagery.ground import apply_affine
from overlens.synthesis.composing.census import Specimen


class Label(NamedTuple):
    name: str
    outline: Any  # convex, without the shadow; in oriented data, the box itself
    origin: dict[str, Any]

    @property
    def shaped(self) -> bool:
        """Whether the outline is more than an upright box, which training could not turn and keep tight."""
        return bool(self.outline.area < 0.999 * self.outline.envelope.area)


@dataclass(frozen=True, eq=False)
class Composite:
    """A background, before or after objects are added to it."""

    pixels: Pixels
    valid: Mask
    labels: list[Label]
    gsd: float | None  # None where it cannot be compared with that of the real objects
    grid: Grid | None  # its place on the map, if it keeps one
    partial: bool  # whether it is from a scene that is known to have objects without labels
    origin: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Piece:
    """An object that is turned and scaled for one image."""

    label: Label
    footprint: Any  # with the shadow
    at: Floats  # where the middle of its source has been moved to

    def moved(self, by: Floats) -> Self:
        outline, footprint = apply_affine(np.array([self.label.outline, self.footprint]), Affine.translation(*by))
        return replace(self, label=self.label._replace(outline=outline), footprint=footprint, at=self.at + by)


class Painter(ABC):
    """Makes one image by one method. It holds what that image's objects share, such as the sun."""

    @abstractmethod
    def turn(self, group: Sequence[Specimen]) -> Floats:
        """Return the (2, 2) matrix that turns a group of real neighbours to suit this image."""

    @abstractmethod
    def pose(self, specimen: Specimen, turn: Floats) -> Piece | None:
        """Return a stand-in for a real object, about the origin; None if there is none."""

    @abstractmethod
    def paint(self, ground: Pixels, pieces: Sequence[Any]) -> Pixels:
        """Return the ground with the pieces that found room."""

    @abstractmethod
    def origin(self) -> dict[str, Any]:
        """Describe what the objects share."""


def covered(shapes: Sequence[Any], size: tuple[int, ...]) -> Mask:
    """Return the pixels, of an image of (rows, cols), whose centres are in these shapes."""
    if not shapes:
        return np.zeros(size, dtype=bool)
    return np.asarray(rasterio.features.geometry_mask(shapes, size, Affine.identity(), invert=True))


def bearing(direction: Floats) -> int:
    """Return degrees clockwise from the top of the image.

    >>> bearing(np.array([1, 0]))
    90
    """
    return round(float(np.degrees(np.arctan2(direction[0], -direction[1])))) % 360
