"""Write shapes back in their order, with their own columns and new ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.imagery.ground import areas_m2, reproject
from overlens.imagery.mosaic import Mosaic, common_crs
from overlens.labels.output import Features, VectorOutput
from overlens.labels.spelling import probability_column
from overlens.labels.store import ShapeStore

_PREFIX = "input_"
RESERVED = ("fid", "geom", "geometry", "wkt")  # by one format or another
_POLYGON, _MULTIPOLYGON = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON


class Part(NamedTuple):
    store: ShapeStore
    rows: Ids
    columns: Any = None  # an Arrow table of the shapes' own columns; the same ones in every part


def write_annotated(
    destination: VectorOutput,
    parts: Sequence[Part],
    annotate: Callable[[int, Ids], dict[str, Any]],
    mosaics: Sequence[Mosaic],
    *,
    keep_order: bool = False,
) -> tuple[int, str | None]:
    """Write the rows in the mosaics' CRS, and return their count and that CRS.

    `annotate` gives the new columns for a part's number and some of its rows, as arrays of numbers or of text.
    Shapes with columns of their own always keep their order; others may be sorted for an index, unless `keep_order`.
    """
    first = mosaics[0]
    crs = common_crs(mosaics, [(part.store.total_bounds, part.store.crs) for part in parts if len(part.rows)])
    types = {
        name: "string" if values.dtype == object else values.dtype.name
        for name, values in annotate(0, parts[0].rows[:0]).items()
    }
    types |= {"area_m2": "float64"} if first.measurable else {}
    own = parts[0].columns
    if own is not None:
        own = own.rename_columns(free_names(own.column_names, [*types, *RESERVED]))
    schema = types if own is None else {field.name: field.type for field in own.schema} | types

    def features() -> Iterator[Features]:
        for number, part in enumerate(parts):
            for rows in part.store.batches(part.rows):
                shapes = reproject(_polygons(part.store, rows), part.store.crs, crs)
                areas = first.areas_m2(shapes) if crs is None or crs == first.crs else areas_m2(shapes, crs)
                new = {"area_m2": areas.round(2)} | annotate(number, rows)
                columns = {name: pyarrow.array(new[name], kind, from_pandas=True) for name, kind in types.items()}
                if own is not None:
                    taken = (column.take(rows).combine_chunks() for column in part.columns.columns)
                    columns |= dict(zip(own.column_names, taken, strict=True))
                yield Features(shapes, columns)

    return destination.write(features(), schema, crs, keep_order=keep_order or own is not None), crs


def probability_columns(probabilities: Floats, chosen: Ids, classes: Sequence[str]) -> dict[str, Any]:
    """Return `score`, the probability of the chosen class, and a `p_` column for each class."""
    rounded = probabilities.astype(float).round(4)
    names = free_names(list(map(probability_column, classes)), [], prefix="p")
    return {"score": rounded[np.arange(len(chosen)), chosen], **dict(zip(names, rounded.T, strict=True))}


def _polygons(store: ShapeStore, rows: Ids) -> Shapes:
    shapes = shapely.force_2d(store.as_given(rows))
    other = ~np.isin(shapely.get_type_id(shapes), (_POLYGON, _MULTIPOLYGON)) | np.isnan(store.bounds[rows, 0])
    shapes[other] = store.repaired(rows[other])
    return np.asarray(shapes)


def free_names(names: Sequence[str], taken: Sequence[str], prefix: str = _PREFIX) -> list[str]:
    """Put a prefix before each name that clashes. Most formats do not tell upper from lower case.

    >>> free_names(["Score", "input_score", "id"], ["score"])
    ['input_input_Score', 'input_score', 'id']
    """
    used, given, free = {name.lower() for name in taken}, {name.lower() for name in names}, []
    for original in names:
        name = original
        while not name or name.lower() in used or (name != original and name.lower() in given):
            name = prefix + name
        used.add(name.lower())
        free.append(name)
    return free
