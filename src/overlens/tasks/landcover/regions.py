"""Outline the connected regions of a class raster, so that neighbours have the same vertices along their border."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import count, groupby
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio.features
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.engine.workers import map_in_order
from overlens.groups import connected_groups
from overlens.imagery.grid import Window
from overlens.models.card import NO_DATA
from overlens.progress import Progress
from overlens.tasks.landcover.canvas import Canvas

BLOCK_PX = 1024


class Region(NamedTuple):
    parts: list[Any]  # polygons in pixels, one for each block that it crosses
    class_id: int
    pixels: int
    percent: float  # the sum of its pixels' confidence

    def outline(self) -> Any:
        return self.parts[0] if len(self.parts) == 1 else shapely.coverage_union_all(self.parts)


class _Traced(NamedTuple):
    block: Window
    regions: list[Region]
    sides: list[Ids]  # left, top, right, bottom: each pixel's region if that carries on past the side, else -1


def find_regions(
    ids: Canvas, confidence: Canvas, blocks: Sequence[Window], workers: int, progress: Progress
) -> Generator[list[Region], None, None]:
    """Yield batches of whole regions, from blocks that come row by row. Each region's parts are united only once."""
    waiting: list[Region] = []
    done = count(1)
    above: dict[int, Ids] = {}  # the bottom sides of the last row, by their left ends, as positions in `waiting`
    with closing(map_in_order(lambda block: _trace(ids, confidence, block), blocks, workers)) as results:
        for _, row in groupby(results, key=lambda traced: traced.block.top):
            pairs: set[tuple[int, int]] = set()
            below, beside = {}, {}
            for block, regions, sides in row:
                progress("Outlining", next(done), len(blocks))
                crossing = np.unique(np.concatenate([*sides, [-1]]))[1:]
                yield [regions[i] for i in np.setdiff1d(np.arange(len(regions)), crossing)]
                left, top, beside[block.right], below[block.left] = (
                    len(waiting) + np.searchsorted(crossing, side[side >= 0]) for side in sides
                )
                waiting += [regions[i] for i in crossing]
                for here, there in ((left, beside), (top, above)):
                    pairs.update(zip(here.tolist(), there.get(block.left, here).tolist(), strict=True))
            groups = connected_groups(len(waiting), pairs)
            unfinished = set(np.concatenate(list(below.values())).tolist())
            pieces, waiting, places = waiting, [], np.zeros(len(waiting), dtype=int)
            whole: list[Region] = []
            for group in groups:
                places[group] = len(waiting)
                (whole if unfinished.isdisjoint(group) else waiting).append(_join([pieces[i] for i in group]))
            above = {left: places[side] for left, side in below.items()}
            yield whole


def _join(pieces: list[Region]) -> Region:
    parts = [part for piece in pieces for part in piece.parts]
    return Region(parts, pieces[0].class_id, sum(p.pixels for p in pieces), sum(p.percent for p in pieces))


def _trace(ids: Canvas, confidence: Canvas, block: Window) -> _Traced:
    padded = ids.read(block.grown(1))
    inner = np.ascontiguousarray(padded[1:-1, 1:-1])
    labels, classes = np.zeros(inner.shape, dtype=np.int32), list[int]()
    for class_id in np.flatnonzero(np.bincount(inner.ravel())[:NO_DATA]).tolist():
        mask = (inner == class_id).view(np.uint8)
        number, found = cv2.connectedComponents(mask, connectivity=4)
        cv2.copyTo(found + len(classes), mask, labels)
        classes += [class_id] * (number - 1)
    pixels = np.bincount(labels.ravel())[1:].tolist()
    percents = np.bincount(labels.ravel(), confidence.read(block).ravel())[1:].tolist()
    outlines: Any = _outlines(labels, padded, block) if classes else []
    regions = [Region([shape], *rest) for shape, *rest in zip(outlines, classes, pixels, percents, strict=True)]
    borders = (
        (np.s_[:, 0], padded[1:-1, 0]),
        (np.s_[0], padded[0, 1:-1]),
        (np.s_[:, -1], padded[1:-1, -1]),
        (np.s_[-1], padded[-1, 1:-1]),
    )
    return _Traced(block, regions, [np.where(inner[side] == past, labels[side] - 1, -1) for side, past in borders])


def _outlines(labels: Ids, padded: Ids, block: Window) -> Shapes:
    """Return each label's polygon, with a vertex wherever it turns or its neighbour changes."""
    traced = sorted(rasterio.features.shapes(labels, labels > 0), key=lambda pair: pair[1])
    rings = [np.array(ring, dtype=np.int32) for shape, _ in traced for ring in shape["coordinates"]]
    corners, ends = np.concatenate(rings), np.cumsum([len(ring) for ring in rings])

    # Walk the rings a pixel at a time, and stop wherever the four pixels around are not split by a straight line.
    moves = np.diff(corners, axis=0, append=corners[-1:])
    moves[ends - 1] = 0
    steps = np.abs(moves).sum(axis=1).clip(1)
    starts = steps.cumsum() - steps
    along = np.arange(steps.sum()) - np.repeat(starts, steps)
    points: Floats = np.repeat(corners, steps, axis=0) + np.repeat(np.sign(moves), steps, axis=0) * along[:, None]
    x, y = points.T
    a, b, c, d = padded[y, x], padded[y, x + 1], padded[y + 1, x], padded[y + 1, x + 1]
    kept = (along == 0) | ~((a == b) & (c == d) | (a == c) & (b == d))

    ring_of = np.repeat(np.repeat(np.arange(len(rings)), np.diff(ends, prepend=0)), steps)
    closed = shapely.linearrings(points[kept] + block[:2], indices=ring_of[kept])
    owners = np.repeat(np.arange(len(traced)), [len(shape["coordinates"]) for shape, _ in traced])
    return np.asarray(shapely.polygons(closed, indices=owners))
