"""Data sets of sites with a class each: FMoW, class folders, labelled objects, or rasters beside polygons."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from overlens.errors import LabelError
from overlens.files import PathLike, files_under
from overlens.imagery.ground import reproject
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import RASTER_SUFFIXES, open_source
from overlens.imagery.strips import open_strips
from overlens.labels.boxes.dataset import BoxData
from overlens.labels.boxes.faults import cleaned
from overlens.labels.boxes.layouts import open_pixel_formats
from overlens.labels.classed import ClassedData, ClassedScene, site_scene
from overlens.labels.folder_formats import read_folders
from overlens.labels.layouts import group_inputs, in_splits
from overlens.labels.spelling import class_key
from overlens.labels.splits import Purpose, split_named
from overlens.labels.tables import CLASS_COLUMNS, Table, read_table, rows_by_mosaic
from overlens.labels.vector_files import label_files

FALSE_DETECTION = "false-detection"
CLASS_FOLDERS = "class folders"

_NO_EMPTY_GROUND = "--complete adds empty ground only to rasters beside vectors, and to data sets of objects."
_TRIES_FOR_EMPTY_GROUND = 20


def open_sites(
    paths: Sequence[str],
    *,
    bands: Sequence[int] | None,
    gsd: float | None,
    layer: str | None,
    column: str | None,
    aoi: PathLike | None,
    complete: bool,
    purpose: Purpose,
) -> list[ClassedData]:
    """Open each folder as a data set, and files together as one more. `complete` adds empty ground as a class."""
    boxed, rest = open_pixel_formats(paths, bands, gsd, purpose)
    datasets, unknown = read_folders("classify", rest, bands, gsd)
    others = []
    for path in map(Path, unknown):
        if path.is_dir() and (found := _read_class_folders(path, bands, gsd, rest)):
            datasets.append(found)
        else:
            others.append(str(path))
    if complete:
        datasets = [replace(dataset, notes=[_NO_EMPTY_GROUND]) for dataset in datasets]
    for name, rasters, vectors in group_inputs(others, aoi):
        mosaics = [strip.mosaic for strip in open_strips(list(map(str, rasters)), bands, gsd)]
        dataset = _read_beside(name, mosaics, [read_table(path, layer) for path in vectors], column)
        datasets.append(replace(dataset, scenes=list(map(_with_empty_ground, dataset.scenes))) if complete else dataset)
    objects = [_from_boxes(cleaned(dataset), complete) for dataset in boxed]
    return _spelt_alike(objects + in_splits(datasets, paths, purpose))


def _from_boxes(dataset: BoxData, complete: bool) -> ClassedData:
    """Each box is a site. An ignored one has no class, but still keeps empty ground away."""
    scenes = []
    for scene in (scene for scene in dataset.scenes if scene.classes):
        labels = ["" if ignored else name for name, ignored in zip(scene.classes, scene.ignored, strict=True)]
        sites = site_scene(scene.mosaic, scene.boxes, labels, scene.place, scene.origins)
        scenes.append(_with_empty_ground(sites) if complete else sites)
    if not dataset.counts:
        raise LabelError(f"{dataset.path} has no labelled object. Give a data set that has some.")
    return ClassedData(dataset.path, dataset.layout, scenes, dataset.notes)


def _read_class_folders(
    folder: Path, bands: Sequence[int] | None, gsd: float | None, inputs: Sequence[Path]
) -> ClassedData | None:
    if label_files(folder) or any(map(_only_labels, inputs)):
        return None
    folders = {
        path: [part for part in path.relative_to(folder).parts[:-1] if not split_named(part)]
        for path in files_under(folder, RASTER_SUFFIXES)
    }
    if not (folders := {path: parts for path, parts in folders.items() if parts}):
        return None
    # The classes are the first level of folders that differ.
    levels = list(zip(*folders.values(), strict=False))
    classes = next((level for level in levels if len(set(level)) > 1), levels[-1])
    scenes = []
    for path, name in zip(folders, classes, strict=True):
        source = open_source(str(path), bands).without_georeference()
        place = path.relative_to(folder).as_posix()
        scenes.append(site_scene(Mosaic((source,), gsd), np.array([source.outline]), [name], place, None))
    return ClassedData(folder, CLASS_FOLDERS, scenes)


def _only_labels(path: Path) -> bool:
    """Such an input is there to label the folders of imagery that are given with it."""
    return not files_under(path, RASTER_SUFFIXES) if path.is_dir() else path.suffix.lower() not in RASTER_SUFFIXES


def _read_beside(name: Path, mosaics: list[Mosaic], tables: list[Table], column: str | None) -> ClassedData:
    classes = {}
    for table in (table for table in tables if len(table.store)):
        if (values := table.column(column, CLASS_COLUMNS)) is None:
            raise LabelError(f"{table.path} has no `class` column. Name the column of classes with --class-column.")
        classes[table] = values
    scenes = []
    for mosaic, found in zip(mosaics, rows_by_mosaic(mosaics, list(classes)), strict=True):
        if labels := [classes[table][row] for table, rows in found for row in rows]:
            shapes = np.concatenate([reproject(t.store.repaired(rows), t.store.crs, mosaic.crs) for t, rows in found])
            # Sites are held out by their names, which must not depend on how a path was typed.
            sites = [f"{t.path.name} {row} {t.store.bounds[row].tolist()}" for t, rows in found for row in rows]
            scenes.append(site_scene(mosaic, shapes, labels, "" if mosaic.placed else mosaic.sources[0].name, sites))
    if not any(any(scene.labels) for scene in scenes):
        raise LabelError(f"No polygon of {tables[0].path} with a class lies on {mosaics[0].name}. Check their CRS.")
    return ClassedData(name, "rasters beside vectors", scenes, [note for table in tables for note in table.notes])


def _with_empty_ground(scene: ClassedScene) -> ClassedScene:
    """Add copies of half the sites, moved to places that touch no site, as false detections."""
    mosaic, shapes = scene.mosaics[0], scene.store.repaired(np.arange(len(scene.store)))
    rng = np.random.default_rng(len(shapes))
    wanted = -(-len(shapes) // 2)
    bounds = scene.store.bounds[rng.integers(len(shapes), size=wanted * _TRIES_FOR_EMPTY_GROUND)]
    files = shapely.bounds(mosaic.outlines)[rng.integers(len(mosaic.outlines), size=len(bounds))]
    sizes = bounds[:, 2:] - bounds[:, :2]
    corners = files[:, :2] + rng.random(sizes.shape) * (files[:, 2:] - files[:, :2] - sizes)
    # The surroundings that a cut-out shows must be empty too.
    reach = sizes.max(axis=1, keepdims=True) * 0.65
    seen = shapely.box(*(corners + sizes / 2 - reach).T, *(corners + sizes / 2 + reach).T)
    free = np.delete(np.arange(len(seen)), shapely.STRtree(shapes).query(seen, "intersects")[0])[:wanted]
    empty = shapely.box(*corners[free].T, *(corners + sizes)[free].T)
    sites = [*(scene.sites or ()), *(f"{mosaic.sources[0].name} empty {corners[i].tolist()}" for i in free)]
    return site_scene(
        mosaic, np.concatenate([shapes, empty]), scene.labels + [FALSE_DETECTION] * len(free), scene.place, sites
    )


def _spelt_alike(datasets: list[ClassedData]) -> list[ClassedData]:
    spelling = {"": "", FALSE_DETECTION: FALSE_DETECTION}
    for dataset in datasets:
        for name, _ in dataset.counts.most_common():
            spelling.setdefault(class_key(name), name)
    return [
        replace(d, scenes=[replace(s, labels=[spelling[class_key(name)] for name in s.labels]) for s in d.scenes])
        for d in datasets
    ]
