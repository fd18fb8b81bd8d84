"""The plain layout: rasters beside one or more vector files."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from overlens.arrays import Shapes
from overlens.errors import LabelError
from overlens.imagery.ground import reproject
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.labels.coverage import is_labelled_chip_set, labelled_neighbourhoods
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.labels.vectors import Vectors, read_vectors


def read_beside(
    name: Path,
    rasters: list[Path],
    vector_files: list[Path],
    *,
    bands: Sequence[int] | None,
    gsd: float | None,
    layer: str | None,
    complete: bool,
) -> Dataset:
    """Pair rasters with labels: by position if they are georeferenced, and otherwise by name."""
    mosaics = open_mosaics(map(str, rasters), bands=bands, gsd=gsd)
    files = [read_vectors(path, layer) for path in vector_files]
    by_stem = defaultdict(list)
    for vectors in files:
        by_stem[vectors.path.stem].append(vectors)
    raster_stems = {path.stem for path in rasters}
    shared = [vectors for vectors in files if vectors.path.stem not in raster_stems]

    paired: list[tuple[Mosaic, Shapes, bool]] = []
    notes = []
    for mosaic in mosaics:
        own = [vectors for source in mosaic.sources for vectors in by_stem[Path(source.path).stem]]
        found: list[Shapes | None]
        if mosaic.placed:
            found = [_by_position(mosaic, vectors) for vectors in own + shared]
        else:
            named = own + [vectors for vectors in shared if vectors.images is not None or len(rasters) == 1]
            found = [_in_pixels(mosaic, vectors) for vectors in named]
            if not named or any(shapes is None for shapes in found):
                notes.append(f"{mosaic.name} is left out: it has no georeference, and no labels in pixels.")
                continue
        declared_empty = len(own) >= len(mosaic.sources) and not any(len(v.shapes) for v in own)
        paired.append((mosaic, _without_repeats(found), declared_empty))

    if not any(len(shapes) for _, shapes, _ in paired):
        raise LabelError(
            f"No polygon of {', '.join(map(str, vector_files[:3]))} lies on {mosaics[0].name}. "
            + (notes[0] if notes else "Check that they show the same place, and that each has the right CRS.")
        )
    whole = complete or is_labelled_chip_set([p[0] for p in paired], [p[1] for p in paired])
    scenes = [
        LabelledScene(
            mosaic,
            shapes,
            place=f"{mosaic.bounds[0]:.6g} {mosaic.bounds[3]:.7g}" if mosaic.placed else mosaic.sources[0].name,
            region=None if whole or declared_empty else labelled_neighbourhoods(mosaic, shapes),
        )
        for mosaic, shapes, declared_empty in paired
    ]
    coverage = (
        "whole images"
        if all(scene.region is None for scene in scenes)
        else "the neighbourhoods of the labels (--complete takes whole images, --aoi an area you draw)"
    )
    faults: Counter[str] = sum((vectors.faults for vectors in files), Counter())
    return Dataset(name, "rasters beside vectors", scenes, coverage, faults, notes)


def _by_position(mosaic: Mosaic, vectors: Vectors) -> Shapes:
    near = vectors.shapes[vectors.near(shapely.box(*mosaic.bounds), mosaic.crs)]
    near = shapely.make_valid(reproject(near, vectors.crs, mosaic.crs))
    return np.asarray(near[np.unique(mosaic.index.query(near, "intersects")[0])])


def _in_pixels(mosaic: Mosaic, vectors: Vectors) -> Shapes | None:
    """Return the image's labels, or None if they are in map coordinates, which cannot place an image."""
    source = mosaic.sources[0]
    mine = vectors.images is None or vectors.path.stem == Path(source.path).stem
    shapes = vectors.shapes if mine else vectors.shapes[vectors.images == source.name]
    on_image = shapes[shapely.intersects(shapes, source.outline)]
    if len(shapes) and (not len(on_image) or np.median(shapely.area(on_image)) < 1):
        return None
    return np.asarray(on_image)


def _without_repeats(found: list[Shapes | None]) -> Shapes:
    """Keep one copy of a shape that stands in several files, as on the border of two tiles."""
    unique = {shape.wkb: shape for shapes in found if shapes is not None for shape in shapes}
    return np.array(list(unique.values()), dtype=object)
