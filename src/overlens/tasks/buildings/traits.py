"""What the filter is told of each candidate: its probabilities, its neighbourhood and its shape."""

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.errors import ModelError
from overlens.models.dense import MAPS
from overlens.models.forest import Forest
from overlens.tasks.buildings.watershed import REACH_PX

# Each is a mean over the candidate's pixels, so the pieces of a building that crosses blocks can be merged.
PIXEL_TRAITS = ("body", "sure", "edge", "contact", "core", "inner_edge", "doubt_near", "others_near", "built_around")
FEATURES = (*PIXEL_TRAITS, "area", "compactness", "solidity", "squareness", "narrowness")
OFFSET = slice(len(PIXEL_TRAITS), None)

_NEAR_PX = 4


def pixel_traits(output: Floats, ids: Ids, rows: Ids, cols: Ids) -> Floats:
    """Return (traits, pixels) for these pixels of a network's output, and after them any offsets."""
    values = output[:, rows, cols]
    body, edge, contact = values[:MAPS]

    def around(plane: Floats, reach: int) -> Floats:
        return np.asarray(cv2.blur(plane, (2 * reach + 1,) * 2, borderType=cv2.BORDER_REPLICATE)[rows, cols])

    own, everywhere = ids[rows, cols], np.ascontiguousarray(output[0])
    steps = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
    near = np.array(
        [
            ids[(rows + _NEAR_PX * down).clip(0, len(ids) - 1), (cols + _NEAR_PX * across).clip(0, ids.shape[1] - 1)]
            for down, across in steps
        ]
    )
    traits = (
        body,
        body > 0.9,
        edge,
        contact,
        body * (1 - edge) * (1 - contact),
        edge * (near == own).all(axis=0),
        around(cv2.min(everywhere, 1 - everywhere), _NEAR_PX),
        ((near != own) & (near > 0)).mean(axis=0),
        around(everywhere, REACH_PX - 1),
    )
    return np.vstack([*traits, values[MAPS:]])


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
