"""Cut labelled scenes into chips on disk, through the same reader as prediction."""

import math
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from overlens.arrays import Ids, Shapes
from overlens.engine.workers import core_count, map_in_order
from overlens.imagery.grid import Scale, Window, plan_grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.reader import Reader, cells_touching, limited_cache
from overlens.imagery.stretch import Stretch
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.progress import Progress
from overlens.training.crops import LABELLED, Chip, ChipArrays

_CHIP_SIDES = (256, 1024)
_WANTED_CHIPS = 10  # so that even one scene has areas to hold out
_IGNORED_MARGIN_PX = 3


@dataclass(frozen=True, eq=False)
class Example:
    """A chip, with its labels as polygons in its own pixels."""

    chip: Chip
    dataset: int
    place: str
    buildings: Shapes
    ignored: Shapes


class _Job(NamedTuple):
    dataset: int
    scene: LabelledScene
    reader: Reader
    buildings: Any  # trees of shapes in grid pixels
    ignored: Any
    region: Any
    window: Window
    last: bool  # of its scene


def prepare(
    datasets: Sequence[Dataset], scale: Scale, window: int | None, folder: Path, deadline: float, progress: Progress
) -> tuple[list[Example], bool]:
    """Return the examples, and whether all were ready by `deadline`. Each fits `window` and is stored in `folder`."""
    scenes = [(i, scene) for i, dataset in enumerate(datasets) for scene in dataset.scenes]
    scenes.sort(key=lambda pair: shuffled(pair[1].place))  # a cut-off then takes from every data set alike
    grids = [plan_grid(scene.mosaic, scale) for _, scene in scenes]
    areas = [
        (shapely.area(scene.mosaic.outlines).sum() if scene.region is None else scene.region.area)
        / abs(grid.transform.determinant)
        for (_, scene), grid in zip(scenes, grids, strict=True)
    ]
    side = int(np.clip(math.sqrt(sum(areas) / _WANTED_CHIPS), *_CHIP_SIDES))

    side = min(side, window * 2 // 3) if window else side  # a chip can be half as large again

    def jobs() -> Iterator[_Job]:
        for (dataset, scene), grid in zip(scenes, grids, strict=True):
            reader = Reader(scene.mosaic, grid)
            buildings, ignored, region = (
                apply_affine(shapes, ~grid.transform) for shapes in (scene.buildings, scene.ignored, scene.region)
            )
            trees = shapely.STRtree(buildings), shapely.STRtree(ignored)
            cells = cells_touching(scene.mosaic, grid, grid.even_side(side))
            cells = [cell for cell in cells if region is None or region.intersects(cell.box)]
            for cell in cells:
                yield _Job(dataset, scene, reader, *trees, region, cell, last=cell == cells[-1])

    examples: list[Example] = []
    done = 0
    cut = map_in_order(lambda job: _cut(job[1], folder / str(job[0])), enumerate(jobs()), core_count())
    with limited_cache([scene.mosaic for _, scene in scenes], grids, side), closing(cut):
        for example in filter(None, cut):
            examples.append(example)
            done += example.chip.labelled_px
            progress("Preparing imagery", min(done, sum(areas)), sum(areas))
            if (
                time.monotonic() > deadline
                and len(examples) >= _WANTED_CHIPS
                and any(len(e.buildings) for e in examples)
            ):
                return examples, next(filter(None, cut), None) is None
    progress("Preparing imagery", sum(areas), sum(areas))
    return examples, True


def shuffled(place: str) -> int:
    """A sort key that mixes places, the same way in every run."""
    return zlib.crc32(place.encode())


def _cut(job: _Job, path: Path) -> Example | None:
    window = job.window
    image = job.reader.read(window)
    if job.last:
        job.reader.close()
    if image is None:
        return None
    to_chip = Affine.translation(-window.left, -window.top)
    buildings, ignored = (
        apply_affine(tree.geometries[np.sort(tree.query(window.box, "intersects"))], to_chip)
        for tree in (job.buildings, job.ignored)
    )
    ids = _burn(buildings, window)
    margin = _IGNORED_MARGIN_PX * (2 if job.scene.loose else 1)
    labelled = image.valid & ((_burn(shapely.buffer(ignored, margin), window) == 0) | (ids > 0))
    if job.region is not None:
        labelled &= _burn(np.array([apply_affine(job.region & window.box, to_chip)]), window) > 0
    if not labelled.any():
        return None

    ground = image.valid.astype(np.uint8) + labelled
    path.write_bytes(b"".join(array.tobytes() for array in (ids, image.pixels, ground)))
    centres = shapely.get_coordinates(shapely.point_on_surface(buildings))
    cols, rows = centres.clip(0, np.array(window.shape[::-1]) - 1).astype(int).T
    spread = np.flatnonzero(labelled)
    spread = spread[np.linspace(0, len(spread) - 1, 257, dtype=int)]
    stretch = Stretch.fit(
        image.pixels[::4, ::4][image.valid[::4, ::4]] if labelled.sum() > 1e4 else image.pixels[labelled]
    )
    chip = Chip(
        load=partial(_load, path, window.shape),
        gsd=job.reader.grid.gsd,
        objects=centres[ground[rows, cols] == LABELLED],
        anywhere=np.column_stack(np.unravel_index(spread, window.shape)[::-1]),
        labelled_px=int(labelled.sum()),
        limits=np.array([stretch.low, stretch.high]),
        loose=job.scene.loose,
    )
    return Example(chip, job.dataset, f"{job.scene.place} {window.left} {window.top}", buildings, ignored)


def _burn(shapes: Shapes, window: Window) -> Ids:
    """Number the pixels of each shape from 1."""
    numbered = [(shape, i % 65534 + 1) for i, shape in enumerate(shapes) if shape.area > 0]
    if not numbered:
        return np.zeros(window.shape, dtype=np.uint16)
    return np.asarray(rasterio.features.rasterize(numbered, window.shape, dtype="uint16"))


def _load(path: Path, shape: tuple[int, int]) -> ChipArrays:
    # Mapped for each use, so a large data set takes neither memory nor open files.
    count = math.prod(shape)
    ids, pixels, ground = np.split(np.memmap(path, mode="r"), [2 * count, 5 * count])
    return ChipArrays(pixels.reshape(*shape, 3), ids.view(np.uint16).reshape(shape), ground.reshape(shape))
