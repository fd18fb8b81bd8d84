"""Read and write vector files with GDAL, for the formats that it has a driver for."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from overlens.errors import LabelError
from overlens.labels.gdal_names import gdal_name
from overlens.labels.rows import Journal, Request, Rows

_CURVED_WKB = range(8, 18)


def read(path: Path, request: Request) -> Rows:
    name = gdal_name(path)
    return read_layer(path, name, layer=choose_layer(path, name, request), columns=request.columns)


def choose_layer(path: Path, name: str, request: Request) -> str | None:
    """Return the one layer that suits. Tables without geometry, such as QGIS's `layer_styles`, never count."""
    import pyogrio

    if request.layer:
        return request.layer
    wanted = "Polygon|Surface|Unknown" + "|Point" * request.points
    spatial = {layer: kind for layer, kind in pyogrio.list_layers(name) if kind}
    layers = [layer for layer, kind in spatial.items() if re.search(wanted, kind)]
    if len(layers) > 1 and request.buildings:
        about = [layer for layer in layers if re.search("building|footprint", layer, re.IGNORECASE)]
        about = about or [layer for layer in layers if "building" in pyogrio.read_info(name, layer=layer)["fields"]]
        layers = about if len(about) == 1 else layers
    if len(layers) > 1:
        kind = "labels" if request.points else "polygons"
        raise LabelError(f"{path} has several layers of {kind}: {', '.join(layers)}. Choose one with {request.option}.")
    return next(iter(layers or spatial), None)


def read_layer(path: Path, name: str, **options: Any) -> Rows:
    """Read what GDAL knows as `name`. The options are pyogrio's."""
    import pyarrow
    import pyogrio

    meta, table = pyogrio.raw.read_arrow(name, return_fids=True, **options)
    if meta["geometry_type"] is None:
        raise LabelError(f"{path} has no geometry. Give a file of polygons.")
    geometry = meta["geometry_name"] or "wkb_geometry"
    wkb = plain_wkb(table[geometry])
    if _has_curves(wkb):  # only the other reader turns them into polygons
        wkb = pyarrow.array(pyogrio.raw.read(name, **options | {"columns": []})[2], "large_binary")
    return Rows(_own_columns(table, geometry, keyed=not options.get("where")), wkb, meta["crs"])


def plain_wkb(column: Any) -> Any:
    """Return a column of WKB as one array of bytes, whatever type a library has registered for it."""
    import pyarrow

    chunks = [getattr(chunk, "storage", chunk).cast("large_binary") for chunk in column.chunks]
    return pyarrow.chunked_array(chunks, "large_binary").combine_chunks()


def write(journal: Journal, path: Path, driver: str, *, layer: str | None = None, **layer_options: str) -> None:
    """GDAL can lose the end of a file without a word when the disk fills, so each format checks what it wrote."""
    import pyogrio

    plain = journal.kinds <= {"Polygon"} or driver == "ESRI Shapefile"  # whose polygons can have several parts
    with _as_os_errors(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|Normalized/laundered field name")
        pyogrio.write_arrow(
            journal.batches,
            path.absolute(),
            driver=driver,
            layer=layer,
            geometry_name="geometry",
            geometry_type="Polygon" if plain else "Unknown",
            crs=journal.crs,
            layer_options=layer_options,
        )


def require_last_row(journal: Journal, path: Path) -> None:
    """Read the end of a file back."""
    import pyogrio

    with _as_os_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        meta, _, wkb, _ = pyogrio.raw.read(path.absolute(), layer=0, skip_features=max(journal.count - 1, 0))
    has_shape = any(shape is not None for shape in wkb)
    require_whole(len(wkb) == min(journal.count, 1) and has_shape >= journal.ends_in_shape)
    require_whole(meta["crs"] or not journal.crs)


def require_whole(whole: object) -> None:
    if not whole:
        raise OSError("only a part of it reached the disk")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        yield
    except (DataSourceError, DataLayerError, ValueError) as error:
        raise OSError(str(error)[:200]) from error


def _has_curves(wkb: Any) -> bool:
    from pyarrow.compute import binary_slice

    kinds = binary_slice(wkb, 1, 5).unique().drop_null().to_pylist()
    return any(int.from_bytes(kind, "little") % 1000 in _CURVED_WKB for kind in kinds)


def _own_columns(table: Any, geometry: str, *, keyed: bool) -> Any:
    """The first column is GDAL's key. It is worth keeping unless it only numbers the rows, or repeats `id`."""
    import pyarrow

    key, ids = table.column_names[0], table[0].to_numpy()
    columns = {name: table[i] for i, name in enumerate(table.column_names) if i and name != geometry}
    generic = key.lower() in ("fid", "ogc_fid")
    numbers_rows = generic and np.array_equal(ids - ids[:1].clip(0, 1), np.arange(len(ids)))
    if keyed and not numbers_rows and not ("id" in columns and np.array_equal(columns["id"], ids)):
        columns = {"fid" if generic else key: table[0]} | columns
    return pyarrow.table(columns) if columns else table.select([])
