"""Read polygons with all their columns, one row for each feature."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids
from overlens.errors import LabelError, did_you_mean
from overlens.imagery.ground import WGS84, parse_crs
from overlens.imagery.mosaic import Mosaic
from overlens.labels.reading import read_rows
from overlens.labels.rows import Request, Rows
from overlens.labels.store import ShapeStore
from overlens.labels.vector_formats.osm import tagged_as_buildings
from overlens.labels.vectors import credible_crs

CLASS_COLUMNS = ("class", "category", "label")

_ENOUGH_TO_PLACE = 500  # shapes


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    store: ShapeStore
    columns: Any  # an Arrow table
    notes: list[str]

    def column(self, name: str | None, usual: tuple[str, ...]) -> list[str] | None:
        """Return a column as text: the one named, else the first of `usual`. None if none is named or found."""
        names = {each.strip().lower(): each for each in self.columns.column_names}
        found = next((names[each] for each in ((name.lower(),) if name else usual) if each in names), None)
        if name and not found:
            hint = did_you_mean(name, names.values()).strip() or f"It has: {', '.join(names.values())}."
            raise LabelError(f"{self.path} has no column {name!r}. {hint}")
        if found is None:
            return None
        return ["" if value is None else tidied(str(value)) for value in self.columns[found].to_pylist()]

    def rows_on(self, mosaics: Sequence[Mosaic], *, alone: bool) -> Ids:
        """Return the rows that reach these mosaics. `alone` says that the table is for no other imagery."""
        among = None if mosaics[0].placed else self._in_pixels_of(mosaics, alone)
        return np.unique(np.concatenate([self.store.reaching(shapely.box(*m.bounds), m.crs, among) for m in mosaics]))

    def check_placeable(self, mosaic: Mosaic) -> None:
        if not mosaic.placed and self._on_map:
            raise LabelError(
                f"{self.path} is in map coordinates, but {mosaic.name} has no georeference. Give it in pixels."
            )

    def _in_pixels_of(self, mosaics: Sequence[Mosaic], alone: bool) -> Ids | None:
        self.check_placeable(mosaics[0])
        rows = [row for mosaic in mosaics for row in self._by_image.get(mosaic.sources[0].name, ())]
        if rows or len(self._by_image) > (1 if alone else 0):  # one other name may be that of a copy
            return np.array(rows, dtype=int)
        if not alone:
            raise LabelError(
                f"{self.path} does not say which image each shape is on, and {mosaics[0].name} is one of several "
                "without a georeference. Add a column `image` with the file's name."
            )
        return None

    @cached_property
    def _on_map(self) -> bool:
        """GeoJSON in small pixel coordinates reads as degrees, but nothing labelled is a degree wide."""
        if not len(self.store) or self.store.crs is None:
            return False
        widths = self.store.bounds[:, 2] - self.store.bounds[:, 0]
        return not parse_crs(self.store.crs).is_geographic or bool(np.nanmedian(widths) < 1)

    @cached_property
    def _by_image(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, name in enumerate(self.columns["image"].to_pylist() if "image" in self.columns.column_names else ()):
            rows[name].append(row)
        return rows


def tidied(text: str) -> str:
    return " ".join(text.split())


class _AsWritten(ShapeStore):
    """Gives points, and polygons with no area, a place too."""

    @cached_property
    def bounds(self) -> Floats:
        return np.concatenate([np.empty((0, 4)), *(shapely.bounds(self.as_given(rows)) for rows in self.batches())])


def rows_by_mosaic(mosaics: Sequence[Mosaic], tables: Sequence[Table]) -> Iterator[list[tuple[Table, Ids]]]:
    """Yield the tables that label each mosaic, with their rows on it. One named after an image labels only that."""
    stems = {Path(source.path).stem for mosaic in mosaics for source in mosaic.sources}
    own = defaultdict(list)
    for table in tables:
        own[table.path.stem if table.path.stem in stems else None].append(table)
    for mosaic in mosaics:
        named = [table for source in mosaic.sources for table in own.get(Path(source.path).stem, ())]
        yield [(t, t.rows_on([mosaic], alone=t in named or len(mosaics) == 1)) for t in named + own[None]]


def read_table(
    path: Path, layer: str | None = None, *, buildings: bool = False, points: bool = False, option: str = "--layer"
) -> Table:
    """Read a layer without its lines and, unless asked for, its points.

    With `buildings`, an OpenStreetMap export gives only those.
    """
    rows = read_rows(path, Request(layer, option, points, buildings))
    return _table(path, rows, buildings=buildings, points=points)


def read_unchecked(path: Path) -> Table:
    """Read every row of a layer that overlens wrote. Few shapes are parsed, so a million rows are read quickly."""
    columns, wkb, crs = read_rows(path, Request(option="a copy that has only one"))
    some = Table(path, ShapeStore(wkb[:: 1 + len(wkb) // _ENOUGH_TO_PLACE], crs), columns, [])
    if len(wkb) and np.isnan(some.store.bounds).all():
        raise LabelError(f"{path} has {len(wkb)} feature(s) but no polygons. Give areas, not points or lines.")
    placed = not len(wkb) or (some._on_map and credible_crs(crs, some.store.total_bounds))
    return Table(path, ShapeStore(wkb, crs if placed else None), columns, [])


def _table(path: Path, rows: Rows, *, buildings: bool = False, points: bool) -> Table:
    make_store = _AsWritten if points else ShapeStore
    columns, wkb, crs = rows
    store = make_store(wkb, crs)
    kinds = np.concatenate([[], *(shapely.get_dimensions(store.as_given(rows)) for rows in store.batches())])
    wanted = (points | (kinds != 0)) & (kinds != 1)
    unwanted = "line(s)" if points else "point(s) and line(s)"
    notes = [] if wanted.all() else [f"{(~wanted).sum():,} {unwanted} of {path} are left out."]
    if buildings and (tagged := tagged_as_buildings(columns)) is not None:
        if others := int((wanted & ~tagged).sum()):
            notes.append(f"{others:,} OpenStreetMap area(s) of {path} have no `building` tag and are left out.")
        wanted &= tagged
    if len(store) and not (kinds[wanted] >= 0).any():
        kind = "building outlines" if buildings else "polygons"
        advice = "areas or points, not lines" if points else "areas, not points or lines"
        raise LabelError(f"{path} has {len(store)} feature(s) but no {kind}. Give {advice}.")
    if not wanted.all():
        store, columns = make_store(store.wkb.filter(wanted), crs), columns.filter(wanted)
    if len(store) and not credible_crs(crs, store.total_bounds):
        store = make_store(store.wkb, None)
    return Table(path, store, columns, notes)


def read_csv(path: Path, mosaics: Sequence[Mosaic]) -> Table:
    """Read shapes from a WKT column, or else points from longitudes and latitudes. A CSV file states no CRS."""
    rows = read_rows(path, Request())
    table = _table(path, rows, points=True)
    store = table.store
    if not len(store):
        return table
    if blank := int(np.isnan(store.bounds[:, 0]).sum()):
        table.notes.append(f"{blank:,} row(s) of {path} have no readable coordinates, and are left out.")
    if rows.crs == WGS84 and not store.crs:
        raise LabelError(f"{path} has longitudes or latitudes that are not degrees. Give them in WGS84.")
    return replace(table, store=replace(store, crs=store.crs or _fitting_crs(table, mosaics)))


def _fitting_crs(table: Table, mosaics: Sequence[Mosaic]) -> str | None:
    """Of the imagery's CRSs and WGS84, return the one that puts shapes on the imagery."""
    placed = [mosaic for mosaic in mosaics if mosaic.placed and mosaic.crs]
    systems = {parse_crs(mosaic.crs): mosaic.crs for mosaic in placed if mosaic.crs}
    if not any(system.is_geographic for system in systems) and credible_crs(WGS84, table.store.total_bounds):
        systems[parse_crs(WGS84)] = WGS84
    stores = {system: replace(table.store, crs=crs) for system, crs in systems.items()}
    fitting = [
        s for s, store in stores.items() if any(len(store.reaching(shapely.box(*m.bounds), m.crs)) for m in placed)
    ]
    if len(fitting) > 1:
        raise LabelError(
            f"{table.path} states no CRS, and lies on the imagery both in {fitting[0].name} and in {fitting[1].name}. "
            "Give the labels as a .gpkg."
        )
    return systems[fitting[0]] if fitting else None
