"""What the filter is told of each candidate: its probabilities, its neighbourhood and its shape."""

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.errors import ModelError
from overlens.models.dense import MAPS
from overlens.models.forest import Forest
from overlens.tasks.buildings.watershed import REACH_PX

# Each is a mean over the candidate's pixels, so the pieces of a building that crosses blocks can be merged.
PIXEL_TRAITS = ("body", "sure", "edge", "contact", "core", "inner_edge", "doubt_near", "others_near", "built_around")
FEATURES = (*PIXEL_TRAITS, "area", "compactness", "solidity", "squareness", "narrowness")
OFFSET = slice(len(PIXEL_TRAITS), None)

_NEAR_PX = 4
_AROUND = [(down * _NEAR_PX, across * _NEAR_PX) for down, across in np.ndindex(3, 3) if (down, across) != (1, 1)]


def pixel_traits(output: Floats, ids: Ids, inside: tuple[slice, slice], chosen: Mask) -> list[Floats]:
    """Return each trait, and after them any offsets, for the `chosen` pixels of the part `inside` of an output."""
    values = [plane[inside][chosen] for plane in output]
    body, edge, contact = values[:MAPS]

    def around(plane: Floats, reach: int) -> Floats:
        return np.asarray(cv2.blur(plane, (2 * reach + 1,) * 2, borderType=cv2.BORDER_REPLICATE)[inside][chosen])

    own, everywhere = ids[inside][chosen], np.ascontiguousarray(output[0])
    padded = np.pad(ids, _NEAR_PX, mode="edge")
    same, built = np.zeros((2, len(own)), dtype=np.uint8)
    for top, left in _AROUND:
        near = padded[top:, left:][inside][chosen]
        same += near == own
        built += near > 0
    traits = (
        body,
        body > 0.9,
        edge,
        contact,
        body * (1 - edge) * (1 - contact),
        edge * (same == len(_AROUND)),
        around(cv2.min(everywhere, 1 - everywhere), _NEAR_PX),
        (built - same) / np.float32(len(_AROUND)),
        around(everywhere, REACH_PX - 1),
    )
    return [*traits, *values[MAPS:]]


def describe(outlines: Shapes, means: Floats) -> Floats:
    """Return (candidates, features) from outlines in grid pixels and the means of their `pixel_traits`."""
    area, hulls = shapely.area(outlines), shapely.convex_hull(outlines)
    frames = shapely.oriented_envelope(hulls)
    shape = (
        area,
        area / shapely.length(outlines) ** 2,
        area / shapely.area(hulls),
        area / shapely.area(frames),
        shapely.area(frames) / shapely.length(frames) ** 2,
    )
    return np.column_stack([means[:, : len(PIXEL_TRAITS)], *shape])


def rate(outlines: Shapes, means: Floats, forest: Forest | None) -> Floats:
    """Return each candidate's chance of matching a true building or, with no filter, its mean `body`."""
    if forest is None:
        return means[:, 0]
    if unknown := set(forest.features) - set(FEATURES):
        raise ModelError(f"The model's filter asks for {min(unknown)!r}, which this version lacks. Upgrade overlens.")
    return forest.probabilities(describe(outlines, means)[:, list(map(FEATURES.index, forest.features))])
