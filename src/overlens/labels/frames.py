"""GeoDataFrames, in and out. Only a user who has one, or asks for one, needs geopandas."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from overlens.errors import LabelError
from overlens.imagery.ground import parse_crs, reproject
from overlens.labels.ogr import plain_wkb
from overlens.labels.reading import reading
from overlens.labels.store import ShapeStore
from overlens.labels.tables import Table, read_unchecked
from overlens.labels.vector_formats.csv import as_typed


def save_frame(frame: Any, path: Path) -> None:
    """Write a GeoDataFrame or a GeoSeries as GeoParquet. Like `to_file`, keep an index that is named or not numbers."""
    frame = frame.to_frame("geometry") if frame.ndim == 1 else frame
    try:
        frame = frame.reset_index(drop=frame.index.names == [None] and frame.index.dtype.kind in "iu")
        for name, column in frame.drop(columns=frame.geometry.name).items():
            if not _fits_arrow(column):
                frame[name] = column.astype(object).map(str, na_action="ignore")
        frame.rename(columns=str).to_parquet(path, index=False)
    except (ValueError, AttributeError) as error:
        raise LabelError(f"{path.stem} cannot be used: {error} Give one column of shapes, and unique names.") from error


def _fits_arrow(column: Any) -> bool:
    """A second column of shapes does not, nor one that mixes numbers, text and lists, as OpenStreetMap's do."""
    if column.dtype.name == "geometry":
        return False
    try:
        pyarrow.array(column)
    except (pyarrow.ArrowException, OverflowError):
        return False
    return True


def read_output(path: Path, crs: str | None) -> Table:
    """Read back a layer whose shapes were in `crs`. A CSV file does not say so, and GeoJSON claims degrees."""
    if path.suffix.lower() != ".csv":
        table = read_unchecked(path)
        return Table(path, ShapeStore(table.store.wkb, crs and (table.store.crs or crs)), table.columns, [])
    import pyogrio

    with reading(path):
        types = {"AUTODETECT_TYPE": "YES", "AUTODETECT_SIZE_LIMIT": "0", "QUOTED_FIELDS_AS_STRING": "YES"}
        _, rows = pyogrio.read_arrow(path, HEADERS="YES", KEEP_GEOM_COLUMNS="NO", EMPTY_STRING_AS_NULL="YES", **types)
    *own, geometry = range(rows.num_columns)
    return Table(path, ShapeStore(plain_wkb(rows[geometry]), crs), as_typed(rows.select(own)), [])


def as_frame(table: Table, crs: str | None) -> Any:
    import geopandas

    shapes = reproject(table.store.as_given(np.arange(len(table.store))), table.store.crs, crs)
    return geopandas.GeoDataFrame(table.columns.to_pandas(), geometry=shapes, crs=crs and parse_crs(crs))
