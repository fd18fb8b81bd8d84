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
            if not _is_plain(column):
                frame[name] = column.astype(object).map(str, na_action="ignore")
        frame.rename(columns=str).to_parquet(path, index=False)
    except (ValueError, AttributeError) as error:
        cause = str(error).rstrip(". ")
        raise LabelError(f"{path.stem} cannot be used: {cause}. Give one column of shapes, and unique names.") from None


def _is_plain(column: Any) -> bool:
    """Whether one of Arrow's own types holds it. None holds shapes, periods, bins, or OpenStreetMap's mixed values."""
    if column.dtype.name == "geometry":
        return False
    try:
        kind = pyarrow.array(column).type
    except (pyarrow.ArrowException, OverflowError):
        return False
    return not isinstance(getattr(kind, "value_type", kind), pyarrow.BaseExtensionType)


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
