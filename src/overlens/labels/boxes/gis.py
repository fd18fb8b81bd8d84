"""Rasters beside GIS vectors: polygons, or points that stand for objects of a given size."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Ids, Mask, Shapes
from overlens.errors import LabelError
from overlens.files import PathLike
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.labels.boxes.dataset import BoxData, BoxScene, place_of
from overlens.labels.boxes.sheets import boxes_from, upright_corners
from overlens.labels.coverage import NEIGHBOURHOODS, is_labelled_chip_set, object_neighbourhoods
from overlens.labels.layouts import group_inputs
from overlens.labels.output import Features, VectorOutput
from overlens.labels.splits import Purpose, choose_splits, split_in_name, split_named
from overlens.labels.tables import CLASS_COLUMNS, Table, read_csv, read_table, rows_by_mosaic
from overlens.labels.vector_files import OBJECT_SUFFIXES

_UNNAMED = "object"
_UPRIGHT_FILL = 0.9  # of its upright box; a change of CRS turns a rectangle slightly
_UPRIGHT_SHARE = 0.8
_CIRCLE_SIDES = 32


def read_gis(
    paths: Sequence[str],
    bands: Sequence[int] | None,
    gsd: float | None,
    layer: str | None,
    column: str | None,
    object_size: float | None,
    aoi: PathLike | None,
    complete: bool,
    purpose: Purpose,
) -> list[BoxData]:
    given = set(map(Path, paths))

    def split(file: Path) -> str:
        root = next((folder for folder in file.parents if folder in given), file.parent)
        return split_named(*file.relative_to(root).parts[:-1])

    groups = group_inputs(paths, aoi, OBJECT_SUFFIXES)
    roots = [next((folder for folder in (name, name.parent) if folder in given), name) for name, _, _ in groups]
    datasets = []
    for root in dict.fromkeys(roots):
        own = [group for group, its in zip(groups, roots, strict=True) if its == root]
        splits, notes = choose_splits(root, {split(file) for _, rasters, _ in own for file in rasters}, purpose)
        scenes: list[BoxScene] = []
        for _, rasters, vectors in own:
            for part in sorted(splits & set(map(split, rasters))):
                mosaics = open_mosaics([str(file) for file in rasters if split(file) == part], bands=bands, gsd=gsd)
                files = [file for file in vectors if not part or split(file) in ("", part)]
                if purpose == "train" and len(files) > 1 and (held := _test_files(files, rasters, given)):
                    raise LabelError(f"{held[0]} seems to be a test split. Name the imagery and the labels to use.")
                tables = [
                    read_csv(file, mosaics) if file.suffix.lower() == ".csv" else read_table(file, layer, points=True)
                    for file in files
                ]
                notes += [note for table in tables for note in table.notes]
                found = _scenes(mosaics, tables, column, object_size, complete)
                scenes += [replace(scene, split=part) for scene in found]
        if not any(scene.classes for scene in scenes):
            raise LabelError(
                f"No label of {own[0][2][0]} lies on {own[0][1][0]}. Check that they show the same place, and that "
                "each has the right CRS."
            )
        points = object_size is not None and any(_is_round(scene.outlines, scene.boxes).any() for scene in scenes)
        datasets.append(replace(_dataset(root, scenes, list(dict.fromkeys(notes))), from_points=points))
    return datasets


def _test_files(files: list[Path], rasters: list[Path], given: set[Path]) -> list[Path]:
    stems = {raster.stem for raster in rasters}
    return [file for file in files if file not in given and file.stem not in stems and split_in_name(file) == "test"]


def _scenes(
    mosaics: list[Mosaic], tables: list[Table], column: str | None, object_size: float | None, complete: bool
) -> list[BoxScene]:
    filled = [table for table in tables if len(table.store)]
    names = {table: table.column(column, CLASS_COLUMNS) for table in filled}
    flags = {table: table.column(None, ("ignored", "difficult")) for table in filled}
    scenes = []
    for mosaic, found in zip(mosaics, rows_by_mosaic(mosaics, filled), strict=True):
        labels = defaultdict(list)
        for table, rows in found:
            classes, marks = names[table], flags[table]
            classed = any(classes or ())
            for box, outline, row in zip(*_shapes(mosaic, table, rows, object_size), strict=True):
                name = classes[row] if classes else _UNNAMED
                labels["boxes"].append(box)
                labels["outlines"].append(outline)
                labels["classes"].append(name or _UNNAMED)
                # Among labels with classes, one without is an object of unknown class.
                unknown = not name and classed
                labels["ignored"].append(unknown or bool(marks and marks[row].lower() in ("1", "true")))
                labels["origins"].append(f"{table.path}, feature {row + 1}")
        boxes, outlines = (np.array(labels[key], dtype=object) for key in ("boxes", "outlines"))
        ignored = np.array(labels["ignored"], dtype=bool)
        scenes.append(
            BoxScene(mosaic, boxes, outlines, labels["classes"], ignored, labels["origins"], place_of(mosaic))
        )
    stems = [Path(source.path).stem for mosaic in mosaics for source in mosaic.sources]
    file_for_each = len(stems) > 1 and set(stems) <= {table.path.stem for table in tables}
    if complete or is_labelled_chip_set(mosaics, [scene.boxes for scene in scenes], file_for_each):
        return scenes
    return [replace(scene, region=object_neighbourhoods(scene.mosaic, scene.boxes)) for scene in scenes]


def _shapes(mosaic: Mosaic, table: Table, rows: Ids, object_size: float | None) -> tuple[Shapes, Shapes, Ids]:
    """Return the upright boxes, the outlines and the rows of the labels that are on a mosaic."""
    given = reproject(table.store.as_given(rows), table.store.crs, mosaic.crs)
    is_point = shapely.get_dimensions(given) == 0
    points, owners = shapely.get_coordinates(given[is_point], return_index=True)
    half = np.zeros(2)
    if len(points):
        if object_size is None:
            raise LabelError(f"{table.path} has points, which have no size. Give it in metres with --object-size.")
        if mosaic.unit_metres is None:
            raise LabelError(f"{mosaic.name} has no georeference to measure --object-size by. Give --gsd too.")
        half = object_size / 2 / np.array(mosaic.unit_metres)
    turn = np.linspace(0, 2 * np.pi, _CIRCLE_SIDES, endpoint=False)
    circles = shapely.polygons(points[:, None] + half * np.column_stack([np.cos(turn), np.sin(turn)]))
    areas = given[~is_point]
    whole = (shapely.get_num_geometries(areas) == 1) & shapely.is_valid(areas)
    areas = np.where(whole, shapely.get_geometry(areas, 0), shapely.convex_hull(areas))
    shapes, rows = np.concatenate([areas, circles]), np.concatenate([rows[~is_point], rows[is_point][owners]])
    on = np.unique(mosaic.index.query(shapes, "intersects")[0])
    on = on[np.argsort(rows[on], kind="stable")]
    outlines = np.where(shapely.area(shapes[on]) > 0, shapes[on], np.full(len(on), None))
    return boxes_from(upright_corners(shapely.bounds(shapes[on]))), outlines, rows[on]


def _dataset(path: Path, scenes: list[BoxScene], notes: list[str]) -> BoxData:
    """Keep the upright boxes if the labels mostly fill them; otherwise turn each box to fit its label."""
    turned = [_turned(scene) for scene in scenes]
    upright = [
        (shapely.area(box) >= _UPRIGHT_FILL * shapely.area(scene.boxes)) & _is_plain(scene.outlines, box)
        for scene, box in zip(scenes, turned, strict=True)
    ]
    oriented = bool(np.concatenate(upright).mean() < _UPRIGHT_SHARE)
    if oriented:
        scenes = [replace(scene, boxes=boxes) for scene, boxes in zip(scenes, turned, strict=True)]
    else:  # a drawn box says nothing of the shape inside it
        scenes = [replace(scene, outlines=_unless_boxes(scene.outlines, scene.boxes)) for scene in scenes]
    classes = tuple(sorted({name for scene in scenes for name in scene.classes}))
    coverage = "whole images" if all(scene.region is None for scene in scenes) else NEIGHBOURHOODS
    return BoxData(path, "rasters beside vectors", scenes, classes, oriented, coverage, notes)


def _turned(scene: BoxScene) -> Shapes:
    """Return the smallest rectangles on the ground. A circle has no direction, and keeps its upright box."""
    west, south, _, _ = scene.mosaic.bounds  # GEOS loses millimetres far from the origin
    to_metres = Affine.scale(*(scene.mosaic.unit_metres or (1, 1))) @ Affine.translation(-west, -south)
    rectangles = apply_affine(shapely.oriented_envelope(apply_affine(scene.outlines, to_metres)), ~to_metres)
    fits = (shapely.get_num_coordinates(rectangles) == 5) & ~_is_round(scene.outlines, scene.boxes)
    return np.where(fits, rectangles, scene.boxes)


def _is_round(outlines: Shapes, boxes: Shapes) -> Mask:
    share = _CIRCLE_SIDES * np.sin(2 * np.pi / _CIRCLE_SIDES) / 8  # of its square
    fills = np.isclose(shapely.area(outlines), share * shapely.area(boxes), rtol=1e-4, atol=0)
    return np.asarray(fills & (shapely.get_num_coordinates(outlines) == _CIRCLE_SIDES + 1))


def _is_plain(outlines: Shapes, boxes: Shapes) -> Mask:
    """Whether labels are rectangles or points, which tell no more than their boxes do."""
    return np.asarray(~(shapely.area(outlines) < _UPRIGHT_FILL * shapely.area(boxes)) | _is_round(outlines, boxes))


def _unless_boxes(outlines: Shapes, boxes: Shapes) -> Shapes:
    return np.where(shapely.area(outlines) < _UPRIGHT_FILL * shapely.area(boxes), outlines, np.full(len(boxes), None))


def write_gis(folder: Path, scenes: list[tuple[BoxScene, list[Path]]]) -> None:
    """Write the labels of scenes, each given with the copies of its files."""
    # Georeferenced scenes can differ in CRS, or show one place twice, so each of several has a file of its own.
    apart = len(scenes) > 1 and any(scene.mosaic.placed for scene, _ in scenes)
    layers = defaultdict(list)
    for scene, files in scenes:
        if scene.classes or scene.region is None:  # an empty file would say that there is nothing to find
            layers[folder / (f"labels/{files[0].stem}.gpkg" if apart else "labels.gpkg")].append((scene, files))
    for path, members in layers.items():
        columns = {"class": "string", "image": "string", "ignored": "bool"}
        batches = (_features(scene, files) for scene, files in members if scene.classes)
        VectorOutput(path, overwrite=False).write(batches, columns, members[0][0].mosaic.crs)


def _features(scene: BoxScene, files: list[Path]) -> Features:
    shapes = np.where(shapely.is_missing(scene.outlines), scene.boxes, scene.outlines)
    _, under = scene.mosaic.index.query_nearest(shapely.centroid(shapes), all_matches=False)
    return Features(shapes, {"class": scene.classes, "image": [files[i].name for i in under], "ignored": scene.ignored})
