"""Give finished land-cover rasters the polygons that a run to a vector file would have."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow
import rasterio

from overlens.engine.workers import core_count
from overlens.imagery.grid import Window
from overlens.imagery.mosaic import Mosaic, common_crs
from overlens.labels.class_tags import class_names
from overlens.labels.store import ShapeStore
from overlens.labels.tables import Table
from overlens.models.card import NO_DATA
from overlens.progress import silent
from overlens.tasks.landcover.patches import Patch
from overlens.tasks.landcover.polygons import polygons
from overlens.tasks.landcover.rasters import confidence_path, read_padded
from overlens.tasks.landcover.regions import BLOCK_PX
from overlens.tasks.landcover.sheets import Sheet


def outline_rasters(rasters: Sequence[Path], mosaics: Sequence[Mosaic]) -> Table:
    """Return the regions of each raster, given the imagery that it is of. They end at its border."""
    crs = common_crs(mosaics)
    with rasterio.open(rasters[0]) as first:
        named = class_names(first)
    names = [named.get(number, "") for number in range(NO_DATA)]
    patches = (patch for each in zip(rasters, mosaics, strict=True) for patch in _patches(*each))
    batches = list(polygons(patches, names, crs, Path(tempfile.gettempdir(), "overlens"), core_count(), silent))
    columns = pyarrow.concat_tables(pyarrow.table(batch.columns) for batch in batches)
    known = {"area_m2": mosaics[0].measurable, "score": confidence_path(rasters[0]).exists()}
    columns = columns.drop_columns([name for name in known if not known[name]])
    return Table(rasters[0], ShapeStore.of(np.concatenate([batch.shapes for batch in batches]), crs), columns, [])


def _patches(raster: Path, mosaic: Mosaic) -> Iterator[Patch]:
    sheet, beside = Sheet.covering(mosaic), confidence_path(raster)
    with ExitStack() as closing:
        ids = closing.enter_context(rasterio.open(raster))
        confidence = closing.enter_context(rasterio.open(beside)) if beside.exists() else None
        for top in range(0, ids.height, BLOCK_PX):
            window = Window(0, top, ids.width, min(top + BLOCK_PX, ids.height))
            yield Patch(sheet, window, read_padded(ids, window), confidence and read_padded(confidence, window))
