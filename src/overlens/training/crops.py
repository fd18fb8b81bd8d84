"""Prepared chips, and the placing, turning and cutting of crops from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Pixels

NO_DATA, UNLABELLED, LABELLED, PRESUMED_EMPTY = range(4)


class ChipArrays(NamedTuple):
    pixels: Pixels  # (rows, cols, bands)
    ids: Ids  # uint16
    ground: Ids  # uint8, from NO_DATA to PRESUMED_EMPTY


@dataclass(frozen=True, eq=False)
class Chip:
    """A piece of a labelled scene, at the scale the network works at."""

    load: Callable[[], ChipArrays]
    gsd: float
    objects: Floats  # (n, 2) columns and rows
    anywhere: Floats  # (n, 2) points spread over the labelled ground
    labelled_px: int
    limits: Floats  # see `vary_colours`
    loose: bool


def place_near(point: Floats, linear: Floats, side: int, size: Ids, rng: np.random.Generator) -> Floats:
    """Return a (2, 3) matrix from a crop's pixels to those of a chip of `size`, such that the crop shows `point`."""
    reach = side * np.sqrt(abs(linear[0, 0] * linear[1, 1] - linear[0, 1] * linear[1, 0])) / 2
    inset = np.minimum(0.9 * reach, size / 2)  # little of the crop is spent outside the chip
    centre = (point + rng.uniform(-0.7, 0.7, 2) * reach).clip(inset, size - inset)
    return np.column_stack([linear, centre - linear @ np.full(2, side / 2)])


def warp(array: Pixels, to_chip: Floats, side: int, kernel: int = cv2.INTER_NEAREST) -> Pixels:
    return cv2.warpAffine(array, to_chip, (side, side), flags=kernel | cv2.WARP_INVERSE_MAP)


def random_turn(turns: str, flips: bool, rng: np.random.Generator) -> Floats:
    """Return a (2, 2) matrix that turns by `any` angle, by `quarter` turns or by `none`, and may flip."""
    turn = np.eye(2) if turns == "none" else random_rotation(rng, 0.5 if turns == "any" else 0)
    return np.asarray(turn * rng.choice((-1, 1), 2) if flips else turn)


def random_rotation(rng: np.random.Generator, any_angle: float = 0.6) -> Floats:
    """Return a (2, 2) matrix that turns by any angle with the chance `any_angle`, and else by quarter turns."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < any_angle else rng.integers(4) * np.pi / 2
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])
