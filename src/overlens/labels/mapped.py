"""The map of buildings that a user already has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow
import shapely

from overlens.arrays import Mask, Shapes
from overlens.errors import LabelError
from overlens.files import PathLike
from overlens.imagery.ground import metres_per_unit
from overlens.imagery.mosaic import Mosaic
from overlens.labels.aoi import file_and_layer
from overlens.labels.store import ShapeStore
from overlens.labels.tables import Table, read_csv, read_table

_MARKER_M = 2


class Mapped(NamedTuple):
    table: Table  # of valid polygons
    is_point: Mask  # the rows with no area of their own, for which a small square stands


def read_mapped(path: PathLike, layer: str | None, mosaics: Sequence[Mosaic]) -> Mapped:
    """Read outlines or points from `FILE` or `FILE:LAYER`."""
    file, layer = file_and_layer(path, layer)
    if file.suffix.lower() == ".csv":
        table = read_csv(file, mosaics)
    else:
        table = read_table(file, layer, buildings=True, points=True, option=f"--existing {file}:LAYER")
    table.check_placeable(mosaics[0])
    given = table.store
    placed = np.flatnonzero(np.isfinite(given.bounds).all(axis=1))
    notes = table.notes
    if len(placed) < len(given) and file.suffix.lower() != ".csv":
        notes = [*notes, f"{len(given) - len(placed):,} row(s) of {file} have no geometry, and are left out."]
    crs = given.crs if mosaics[0].placed else None

    wkbs, is_point = [given.wkb[:0]], [np.empty(0, dtype=bool)]
    for rows in given.batches(placed):
        shapes = given.repaired(rows)
        is_point.append(points := shapely.is_missing(shapes))
        shapes[points] = _markers(given.as_given(rows[points]), crs, mosaics[0])
        wkbs.append(ShapeStore.of(shapes, crs).wkb)
    store = ShapeStore(pyarrow.concat_arrays(wkbs), crs)
    table = replace(table, store=store, columns=table.columns.take(placed), notes=notes)

    if len(store) and not any(len(table.rows_on([mosaic], alone=len(mosaics) == 1)) for mosaic in mosaics):
        if crs is None and mosaics[0].crs:
            raise LabelError(f"{file} has no CRS, and does not reach {mosaics[0].name} in that one's. Give it a CRS.")
        notes.append(f"No building of {file} lies on the imagery. If some should, check the CRS of both.")
    return Mapped(table, np.concatenate(is_point))


def _markers(shapes: Shapes, crs: str | None, mosaic: Mosaic) -> Shapes:
    middles = shapely.get_coordinates(shapely.centroid(shapes))
    half = _MARKER_M / 2 / (metres_per_unit(crs, middles) if crs else np.array(mosaic.unit_metres or (1, 1)))
    return np.asarray(shapely.box(*(middles - half).T, *(middles + half).T))
