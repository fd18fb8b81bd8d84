"""Read the rows of a vector file in any format, and explain what goes wrong."""

import json
import warnings
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow
import pyarrow.compute

from overlens.errors import LabelError
from overlens.labels import ogr
from overlens.labels.rows import Request, Rows
from overlens.labels.vector_formats import formats
from overlens.labels.wkb import SURELY_SMALL, require_modest


def read_rows(path: Path, request: Request) -> Rows:
    """Return shapes that are within the limits, with columns that every format can hold."""
    known = formats().get(path.suffix.lower())
    with reading(path):
        columns, wkb, crs = (known.read if known else ogr.read)(path, request)
        columns = _writable(columns)
    lengths = pyarrow.compute.binary_length(wkb).fill_null(0).to_numpy()
    require_modest(path, (wkb[row].as_py() for row in np.flatnonzero(lengths > SURELY_SMALL).tolist()))
    return Rows(columns, wkb, crs)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not path.exists():
        raise LabelError(f"{path} does not exist. Check the path.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL's remarks on open rings and measures, which are repaired
            yield
    except (RuntimeError, ValueError, KeyError, OSError, BadZipFile, zlib.error) as error:  # pyogrio's are the first
        raise LabelError(f"{path} cannot be read as vectors: {_explained(path, error)}") from error


def _explained(path: Path, error: Exception) -> str:
    with suppress(OSError), path.open("rb") as file:
        if not (head := file.read(64)):
            return "it is empty. Export it again."
        if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or isinstance(error, UnicodeError) or "UTF8" in str(error):
            return "its text is not in UTF-8. Save it in UTF-8, which a spreadsheet calls `CSV UTF-8`."
        if head.lstrip().startswith(b"["):
            return "it is a bare JSON list. Give a GeoJSON FeatureCollection."
    return f"{str(error).partition(';')[0].rstrip('.')}. Export it again."


def _writable(columns: Any) -> Any:
    """Give each column a type that every format can hold. Lists and records become JSON text."""
    columns.validate(full=True)  # text that is not UTF-8 would spoil the output
    types = pyarrow.types
    for i, field in enumerate(columns.schema):
        if types.is_dictionary(field.type) or types.is_string_view(field.type):
            plain = columns[i].cast(getattr(field.type, "value_type", "string"))
        elif types.is_uint64(field.type):  # GDAL would round ids, such as H3's and S2's, to floats
            plain = columns[i].cast("int64" if (pyarrow.compute.max(columns[i]).as_py() or 0) < 2**63 else "string")
        elif types.is_nested(field.type) or types.is_null(field.type) or types.is_duration(field.type):
            values = columns[i].to_pylist()
            plain = pyarrow.array(
                [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values], "string"
            )
        else:
            continue
        columns = columns.set_column(i, field.name, plain)
    return columns
