"""The plain layout: rasters beside one or more vector files."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Shapes
from overlens.errors import LabelError
from overlens.imagery.ground import reproject, reproject_extent
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.labels.coverage import NEIGHBOURHOODS, is_labelled_chip_set, labelled_neighbourhoods
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.labels.roofs import ROOF_COLUMNS, place_roofs
from overlens.labels.vectors import Vectors, read_vectors

_MAX_SHARE_COVERED = 0.3


class _Labels(NamedTuple):
    shapes: Shapes
    offsets: Floats  # to their roofs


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
    reaching = _file_finder(files)

    paired: list[tuple[Mosaic, _Labels, bool]] = []
    notes = []
    for mosaic in mosaics:
        own = [v for source in mosaic.sources for v in _closest(Path(source.path), by_stem[Path(source.path).stem])]
        if mosaic.placed:
            # An image with a file of its own does not take another image's, which may be of another date.
            others = [v for v in reaching(mosaic) if len(own) < len(mosaic.sources) or v.path.stem not in raster_stems]
            candidates = {vectors.path: vectors for vectors in own + others}  # a file can be in both
            found = {path: _by_position(mosaic, vectors) for path, vectors in candidates.items()}
        else:
            named = own + [vectors for vectors in shared if vectors.images is not None or len(rasters) == 1]
            found = {v.path: labels for v in named if (labels := _in_pixels(mosaic, v)) is not None}
            if not found:
                notes.append(f"{mosaic.name} is left out: it has no georeference, and no labels in pixels.")
                continue
        declared_empty = len(own) >= len(mosaic.sources) and not any(len(v.shapes) for v in own)
        paired.append((mosaic, _combine(found), declared_empty))

    if not any(len(labels.shapes) for _, labels, _ in paired):
        raise LabelError(
            f"No polygon of {', '.join(map(str, vector_files[:3]))} lies on {mosaics[0].name}. "
            + (notes[0] if notes else "Check that they show the same place, and that each has the right CRS.")
        )
    file_for_each = not shared and len(files) == len(rasters) > 1
    whole = complete or is_labelled_chip_set([p[0] for p in paired], [p[1].shapes for p in paired], file_for_each)
    scenes = [
        LabelledScene(
            mosaic,
            shapes,
            place=f"{mosaic.bounds[0]:.6g} {mosaic.bounds[3]:.7g}" if mosaic.placed else mosaic.sources[0].name,
            region=None if whole or declared_empty else labelled_neighbourhoods(mosaic, shapes),
            roofs=place_roofs(mosaic, shapes, offsets),
        )
        for mosaic, (shapes, offsets), declared_empty in paired
    ]
    if partial := [m.name for m, (_, offsets), _ in paired if 0 < np.isfinite(offsets).sum() < offsets.size]:
        notes.append(
            f"{len(partial)} scene(s), first {partial[0]}, have buildings without {' or '.join(ROOF_COLUMNS)}, "
            "so none of their roofs are used."
        )
    if any(mosaic.sources[0].rendered for mosaic in mosaics):
        notes.append(f"The imagery of {name} is rendered, not real.")
    coverage = "whole images" if all(scene.region is None for scene in scenes) else NEIGHBOURHOODS
    if shared and len(files) > 1:
        names = ", ".join(str(vectors.path) for vectors in files[:3]) + (" and others" if len(files) > 3 else "")
        notes.append(f"The polygons of {len(files)} files are taken for buildings: {names}.")
    faults: Counter[str] = sum((vectors.faults for vectors in files), Counter())
    return Dataset(name, "rasters beside vectors", scenes, coverage, faults, notes)


def _closest(raster: Path, namesakes: list[Vectors]) -> list[Vectors]:
    """Of the files with a raster's name, keep those whose folders are most like its own, as `val` with `val`."""
    likeness = [len(set(raster.parent.parts) & set(vectors.path.parent.parts)) for vectors in namesakes]
    return [vectors for vectors, shared in zip(namesakes, likeness, strict=True) if shared == max(likeness)]


def _by_position(mosaic: Mosaic, vectors: Vectors) -> _Labels:
    rows = vectors.near(shapely.box(*mosaic.bounds), mosaic.crs)
    near = shapely.make_valid(reproject(vectors.shapes[rows], vectors.crs, mosaic.crs))
    on_mosaic = np.unique(mosaic.index.query(near, "intersects")[0])
    return _Labels(near[on_mosaic], vectors.offsets[rows[on_mosaic]])


def _in_pixels(mosaic: Mosaic, vectors: Vectors) -> _Labels | None:
    """Return the image's labels, or None if they are in map coordinates, which cannot place an image."""
    source = mosaic.sources[0]
    mine = vectors.images is None or vectors.path.stem == Path(source.path).stem
    rows = np.arange(len(vectors.shapes)) if mine else np.flatnonzero(vectors.images == source.name)
    on_image = rows[shapely.intersects(vectors.shapes[rows], source.outline)]
    if len(rows) and (not len(on_image) or np.median(shapely.area(vectors.shapes[on_image])) < 1):
        return None
    return _Labels(vectors.shapes[on_image], vectors.offsets[on_image])


def _file_finder(files: list[Vectors]) -> Callable[[Mosaic], list[Vectors]]:
    """Return a look-up of the files that reach a mosaic. There can be one for each of thousands of tiles."""
    by_crs = defaultdict(list)
    for vectors in (vectors for vectors in files if len(vectors.shapes)):
        by_crs[vectors.crs].append(vectors)
    trees = {
        crs: shapely.STRtree([shapely.box(*shapely.total_bounds(v.shapes)) for v in group])
        for crs, group in by_crs.items()
    }
    return lambda mosaic: [
        by_crs[crs][i]
        for crs, tree in trees.items()
        for i in np.sort(tree.query(reproject_extent(shapely.box(*mosaic.bounds), mosaic.crs, crs)))
    ]


def _combine(found: dict[Path, _Labels]) -> _Labels:
    """Join the labels of several files, keeping one copy of a shape that two tiles' files share."""
    unique = {
        shape.wkb: (shape, offset, path)
        for path, labels in found.items()
        for shape, offset in zip(*labels, strict=True)
    }
    shapes = np.array([shape for shape, _, _ in unique.values()], dtype=object)
    if len(found) > 1:
        # Such as labels beside a model's output, or beside an area of interest.
        paths = [path for _, _, path in unique.values()]
        pairs = shapely.STRtree(shapes).query(shapely.point_on_surface(shapes), "within").T.tolist()
        rival = {a: paths[b] for i, j in pairs if paths[i] != paths[j] for a, b in ((i, j), (j, i))}
        contested = Counter(paths[i] for i in rival)
        for i, other in rival.items():
            if contested[paths[i]] > _MAX_SHARE_COVERED * len(found[paths[i]].shapes):
                raise LabelError(
                    f"{paths[i]} and {other} both have polygons on the same buildings. "
                    "Name the imagery and the one file that holds the labels, in place of their folder."
                )
    return _Labels(shapes, np.reshape([offset for _, offset, _ in unique.values()], (-1, 2)))
