"""Imagery beside polygons and lines that each have a class."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Ids, Pixels, Shapes
from overlens.errors import LabelError
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.labels.cover.dataset import UNLABELLED, CoverScene, burn
from overlens.labels.cover.legend import Entry, Labelled, listed, merge, numbered
from overlens.labels.cover.pairs import Found, for_purpose
from overlens.labels.cover.table import ClassTable, whole_number
from overlens.labels.reading import read_rows
from overlens.labels.rows import Request
from overlens.labels.spelling import class_key
from overlens.labels.splits import Purpose
from overlens.labels.store import ShapeStore
from overlens.labels.tables import Table
from overlens.labels.vectors import credible_crs, from_wkb, repair

_USUAL_COLUMNS = ("class", "class_name", "classname", "landcover", "cover", "category", "label", "class_id")
_LINE_PX = 3


class _Drawn(NamedTuple):
    table: Table  # of the shapes' envelopes, since its store keeps only what has an area
    shapes: Shapes
    labels: list[str]


def read_polygons(
    name: Path,
    rasters: list[Found],
    vector_files: list[Path],
    table: ClassTable | None,
    *,
    bands: Sequence[int] | None,
    gsd: float | None,
    layer: str | None,
    column: str | None,
    purpose: Purpose,
) -> Labelled:
    chosen, notes = for_purpose(rasters, purpose)
    split_of = {str(file.path): file.split for file in chosen}
    groups = ([path for path in split_of if split_of[path] == split] for split in dict.fromkeys(split_of.values()))
    mosaics = [mosaic for paths in groups for mosaic in open_mosaics(paths, bands=bands, gsd=gsd)]
    files = [_read_file(path, layer, column) for path in vector_files]
    labels = sorted({label for file in files for label in file.labels if label}, key=_numbers_first)
    entries, unknown = _entries(labels, table)
    classes, positions = merge([*(table.entries if table else ()), *entries], name)
    position_of = dict(zip(labels, positions[len(positions) - len(labels) :], strict=True))
    if table and unknown:
        notes.append(f"{table.path} does not list {listed(unknown)}, so each is a class of its own.")
    notes += [note for file in files for note in file.table.notes]

    stems = {file.path.stem for file in rasters}
    scenes, pixels = [], Counter[int]()
    for mosaic in mosaics:
        found = [each for file in files for each in _on_mosaic(file, mosaic, stems)]
        if not found:
            continue
        found.sort(key=lambda each: -each[0].area)  # so that small shapes lie on top
        shapes, marks = np.array([shape for shape, _ in found]), np.array([position_of[label] for _, label in found])
        first, extent = mosaic.sources[0], shapely.box(*mosaic.bounds)
        pixel = (mosaic.outlines[0].area / (first.width * first.height)) ** 0.5
        is_area = shapely.area(shapes) > 0
        seen = shapely.intersection(shapes, extent)
        sizes = np.where(is_area, shapely.area(seen) / pixel**2, shapely.length(seen) / pixel * _LINE_PX)
        pixels.update(dict(enumerate(np.bincount(marks, sizes).round().astype(int).tolist())))
        # A line is a few pixels wide on any grid, and the grid can be much coarser than the imagery.
        around = [*shapely.envelope(shapes[is_area]), *shapely.buffer(shapes[~is_area], 8 * _LINE_PX * pixel)]
        read = partial(_read, shapely.STRtree(shapes), marks, mosaic.crs)
        scenes.append(CoverScene(mosaic, shapely.union_all(around) & extent, read, split_of[first.path]))
    if not scenes:
        raise LabelError(
            f"Nothing with a class in {listed(vector_files[:3])} lies on {mosaics[0].name}. "
            "Check that they show the same place, and that each has the right CRS."
        )
    return Labelled(name, "rasters beside vectors", scenes, classes, pixels, notes)


def _read_file(path: Path, layer: str | None, column: str | None) -> _Drawn:
    columns, wkb, crs = read_rows(path, Request(layer))
    given = shapely.force_2d(from_wkb(wkb))
    shapes = given.copy()
    shapes[(shapely.get_dimensions(given) != 1) | (shapely.length(given) == 0)] = None
    repaired, kept, _ = repair(given)
    shapes[kept] = repaired
    usable = ~shapely.is_missing(shapes)
    crs = credible_crs(crs, shapely.total_bounds(shapes)) if usable.any() else crs
    envelopes = shapely.envelope(shapely.buffer(shapely.envelope(shapes), np.nan_to_num(shapely.length(shapes)) / 100))
    table = Table(path, ShapeStore.of(envelopes, crs), columns, [])
    if (labels := table.column(column, _USUAL_COLUMNS)) is None and len(shapes):
        raise LabelError(
            f"{path} has no column named `class`. Choose one with --class-column; it has: "
            f"{listed(columns.column_names) or 'none'}."
        )
    labels = [label if keep else "" for label, keep in zip(labels or (), usable, strict=True)]
    if left_out := labels.count(""):
        table.notes.append(f"{left_out:,} feature(s) of {path} have no class, or are points, and are left out.")
    return _Drawn(table, shapes, labels)


def _numbers_first(label: str) -> tuple[bool, int, str]:
    number = whole_number(label)
    return number is None, number or 0, label


def _entries(labels: list[str], table: ClassTable | None) -> tuple[list[Entry], list[str]]:
    """Return the class of each label, by name or by id, and the labels that the table lacks."""
    known: dict[str | int | None, Entry] = {}
    for i, entry in enumerate(table.entries if table else ()):
        known |= {entry.key: entry, entry.id if table and table.has_ids else i: entry}
    entries, unknown = [], []
    for label in labels:
        number = whole_number(label)
        if (found := known.get(class_key(label) if number is None else number)) is None:
            unknown.append(label)
        entries.append(found or (Entry(label) if number is None else numbered(number)))
    return entries, unknown


def _on_mosaic(file: _Drawn, mosaic: Mosaic, stems: set[str]) -> list[tuple[Any, str]]:
    """Return the shapes that reach a mosaic, in its coordinates, with their labels."""
    own = file.table.path.stem in {Path(source.path).stem for source in mosaic.sources}
    if not file.labels or (file.table.path.stem in stems and not own and len(mosaic.sources) == 1):
        return []  # an image does not take another's file, which may be of another date
    rows = [row for row in file.table.rows_on([mosaic], alone=own or len(stems) == 1) if file.labels[row]]
    shapes = shapely.make_valid(reproject(file.shapes[rows], file.table.store.crs, mosaic.crs))
    return [(shape, file.labels[row]) for shape, row in zip(shapes, rows, strict=True)]


def _read(index: Any, positions: Ids, crs: str | None, grid: Grid, window: Window) -> Pixels:
    near = np.sort(index.query(reproject(apply_affine(window.grown(_LINE_PX).box, grid.transform), grid.crs, crs)))
    if not len(near):
        return np.full(window.shape, UNLABELLED, dtype=np.uint8)
    shapes = grid.to_pixels(index.geometries[near], crs)
    lines = shapely.area(shapes) == 0
    shapes[lines] = shapely.buffer(shapes[lines], _LINE_PX / 2, cap_style="flat")
    return burn(shapes, positions[near].tolist(), window)
