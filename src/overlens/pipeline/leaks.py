"""Find images that two sets share, by their pixels: renamed, saved again, resized, turned or mirrored."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from overlens.arrays import Floats
from overlens.imagery.grid import Grid
from overlens.imagery.ground import WGS84, apply_affine, reproject_extent
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader
from overlens.imagery.source import Source

_SIDE, _READ_PX = 32, 128
_FAINT = 0.7  # in grey levels: about what saving as JPEG does to a cell's mean
_SAME = 0.6  # a correlation: other places stay under 0.4, and a plain field saved as a poor JPEG is over 0.7
_LEAST_DETAIL = 80  # in cells; with less in common, images agree by chance
_AT_ONCE = 512
_MARGIN = 0.25  # of the smaller image: tiles that were cut with a margin share less


class View(NamedTuple):
    source: Source
    region: Any  # the part that counts, in the file's coordinates; None for all


def fingerprint(source: Source, region: Any = None, *, cropped: bool = False) -> Floats:
    """Return whether each cell of an image is lighter or darker than those around it; NaN where it does not count.

    Faint texture weighs as much as a road, so plain fields differ even if their colour and their one edge agree.
    `region` is the part that counts, in the file's coordinates. If `cropped`, the cells cover only its bounds.
    """
    whole = (0, 0, source.width, source.height)
    left, top, right, bottom = apply_affine(region, ~source.transform).bounds if cropped else whole
    scale = Affine.translation(left, top) @ Affine.scale((right - left) / _READ_PX, (bottom - top) / _READ_PX)
    grid = Grid(scale, (_READ_PX, _READ_PX), 1, None)
    with Reader(Mosaic((source.with_bands(()).without_georeference(),)), grid) as reader:
        if (image := reader.read(grid.window)) is None:
            return np.full((_SIDE, _SIDE), np.nan, dtype=np.float32)
    grey = cv2.cvtColor(image.pixels.astype(np.float32), cv2.COLOR_RGB2GRAY)
    grey[~image.valid] = np.nan
    cells = grey.reshape(_SIDE, -1, _SIDE, _READ_PX // _SIDE).mean(axis=(1, 3))
    detail = np.tanh((cells - cv2.filter2D(cells, -1, np.full((3, 3), 1 / 9))).round(3) / _FAINT)
    if region is not None:
        onto = source.transform @ scale @ Affine.scale(_READ_PX / _SIDE)
        detail[region.is_empty or rasterio.features.geometry_mask([region], detail.shape, onto)] = np.nan
    return np.asarray(detail, dtype=np.float32)


def shared(tests: Floats, others: Floats) -> list[tuple[int, int]]:
    """Return the pairs of fingerprints, from two (n, side, side) stacks, that are of one image."""
    # An image with too little detail to correlate is known only as an exact copy, and a blank one not at all.
    exact = {each.tobytes(): j for j, each in enumerate(others) if np.nan_to_num(each).any()}
    pairs = {(i, exact[each.tobytes()]) for i, each in enumerate(tests) if each.tobytes() in exact}
    for start in range(0, len(others), _AT_ONCE):
        for views in _symmetries(tests):
            found = np.argwhere(correlations(views, others[start : start + _AT_ONCE]) > _SAME)
            pairs.update((i, start + j) for i, j in found.tolist())
    return sorted(pairs)


def shared_ground(tests: Sequence[View], others: Sequence[View]) -> list[tuple[int, int]]:
    """Return the pairs that overlap on the map and have the same pixels there, such as a chip and its scene."""
    own, theirs = (np.array([_ground(*view) for view in side], dtype=object) for side in (tests, others))
    found: dict[int, int] = {}
    for i, j in shapely.STRtree(theirs).query(own, "intersects").T.tolist():
        if i not in found and (both := own[i] & theirs[j]).area > _MARGIN * min(own[i].area, theirs[j].area):
            sources = (tests[i].source, others[j].source)
            if shared(*(fingerprint(s, reproject_extent(both, WGS84, s.crs), cropped=True)[None] for s in sources)):
                found[i] = j
    return sorted(found.items())


def _ground(source: Source, region: Any) -> Any:
    ground = source.outline if region is None else source.outline & shapely.make_valid(region)
    return shapely.make_valid(reproject_extent(ground, source.crs, WGS84)) if source.crs and ground.area else None


def correlations(first: Floats, second: Floats) -> Floats:
    """Correlate each with each, over the cells that both have."""
    a, b = (each.reshape(len(each), -1) for each in (first, second))
    has_a, has_b = (np.isfinite(each).astype(np.float32) for each in (a, b))
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    detail = np.sqrt((a * a @ has_b.T) * (has_a @ (b * b).T))
    return np.asarray(a @ b.T / detail.clip(1) * (detail >= _LEAST_DETAIL))


def _symmetries(stack: Floats) -> Iterator[Floats]:
    return (np.rot90(side, turns, axes=(1, 2)) for side in (stack, stack[:, ::-1]) for turns in range(4))
