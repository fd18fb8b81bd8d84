"""Large polygons that buildings are looked up in: districts, and masks of hidden ground."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rasterio.features
import rasterio.windows
import shapely
from affine import Affine

from overlens.arrays import Ids, Shapes
from overlens.errors import LabelError
from overlens.files import PathLike
from overlens.imagery.ground import reproject
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.opening import open_dataset
from overlens.imagery.source import RASTER_SUFFIXES, open_source
from overlens.labels.aoi import file_and_layer
from overlens.labels.store import ShapeStore
from overlens.labels.tables import Table, read_table

_NAME_COLUMNS = ("name", "zone", "district", "shapename", *(f"adm{level}_en" for level in (4, 3, 2, 1)))
_WINDOW_PX = 4096


class Areas:
    def __init__(self, shapes: Shapes, crs: str | None) -> None:
        self.names: list[str] = []
        self.notes: list[str] = []
        self._shapes, self._crs = shapes, crs
        self._index = shapely.STRtree(shapes)
        shapely.prepare(shapes)

    def holding(self, store: ShapeStore, rows: Ids) -> Ids:
        """Return the first area that holds the middle of each row's shape, or -1."""
        found = []
        for batch in store.batches(rows):
            middles = reproject(shapely.point_on_surface(store.repaired(batch)), store.crs, self._crs)
            row, area = self._index.query(middles)
            inside = shapely.intersects(self._shapes[area], middles[row])
            first = np.full(len(batch), len(self._shapes))
            np.minimum.at(first, row[inside], area[inside])
            found.append(np.where(first < len(self._shapes), first, -1))
        return np.concatenate([rows[:0], *found])


def read_areas(path: PathLike, mosaics: Sequence[Mosaic], option: str) -> Areas:
    """Read polygons from `FILE` or `FILE:LAYER`. A raster gives the ground where it is neither zero nor no data."""
    file, layer = file_and_layer(path, None)
    if file.suffix.lower() in RASTER_SUFFIXES:
        return _checked(file, _marked_pixels(file, mosaics[0]), mosaics)
    return _checked(file, _placed(read_table(file, layer, option=f"{option} {file}:LAYER"), mosaics[0]), mosaics)


def read_zones(path: PathLike, mosaics: Sequence[Mosaic], column: str | None) -> Areas:
    """Read districts. They are named by `column`, or by a usual one, or by the first of text, or by number."""
    file, layer = file_and_layer(path, None)
    table = read_table(file, layer, option=f"--zones {file}:LAYER")
    zones = _checked(file, _placed(table, mosaics[0]), mosaics)
    if zones.notes or not len(table.store):
        raise LabelError(f"No zone of {file} reaches {mosaics[0].name}. Check the zones and their CRS.")
    texts = [field.name.lower() for field in table.columns.schema if "string" in str(field.type)]
    distinct = [name for name in texts if len(set(table.column(name, ()) or ())) == len(table.store)]
    names = table.column(column, (*_NAME_COLUMNS, *distinct, *texts)) or [""] * len(table.store)
    uses = Counter(names)
    zones.names = [n if n and uses[n] == 1 else f"{n or 'zone'} ({row})" for row, n in enumerate(names, 1)]
    return zones


def _placed(table: Table, mosaic: Mosaic) -> ShapeStore:
    table.check_placeable(mosaic)
    return table.store if mosaic.placed else ShapeStore(table.store.wkb, None)


def _checked(path: Path, store: ShapeStore, mosaics: Sequence[Mosaic]) -> Areas:
    if not mosaics[0].placed and len(mosaics) > 1:
        raise LabelError(
            f"{path} is in the pixels of one image, but {mosaics[0].name} is one of several without a georeference. "
            "Run them one at a time."
        )
    areas = Areas(store.repaired(np.arange(len(store))), store.crs)
    if len(store) and not any(len(store.reaching(shapely.box(*mosaic.bounds), mosaic.crs)) for mosaic in mosaics):
        if store.crs is None and mosaics[0].crs:
            raise LabelError(f"{path} has no CRS, and does not reach {mosaics[0].name} in that one's. Give it a CRS.")
        areas.notes.append(f"Nothing in {path} reaches the imagery.")
    return areas


def _marked_pixels(path: Path, mosaic: Mosaic) -> ShapeStore:
    source = open_source(str(path), bands=[1])
    image = mosaic.sources[0]
    if source.placed_by and mosaic.placed:
        transform, crs = source.transform, source.crs
    elif (source.width, source.height) == (image.width, image.height) and len(mosaic.sources) == 1:
        transform, crs = image.transform, image.crs
    else:
        raise LabelError(f"{path} has neither the georeference nor the size of {mosaic.name}. Give it one of them.")
    shapes = []
    with ExitStack() as closing:
        dataset = open_dataset(str(path), closing)
        for window in rasterio.windows.subdivide(
            rasterio.windows.Window(0, 0, *dataset.shape[::-1]), *[_WINDOW_PX] * 2
        ):
            marked = np.nan_to_num(dataset.read(1, window=window, masked=True).filled(0)) != 0
            placed = transform @ Affine.translation(window.col_off, window.row_off)
            shapes += [
                shapely.geometry.shape(s)
                for s, _ in rasterio.features.shapes(marked.view(np.uint8), marked, transform=placed)
            ]
    return ShapeStore.of(np.array(shapes, dtype=object), crs)
