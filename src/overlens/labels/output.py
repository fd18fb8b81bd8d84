"""Write features in any of the vector formats, without holding them in memory."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Shapes
from overlens.colours import Colour
from overlens.errors import OutputError
from overlens.files import check_output, publishing, require_apart
from overlens.labels.gdal_names import MISREAD, misread_by_pyogrio
from overlens.labels.rows import Journal
from overlens.labels.vector_formats import formats

WRITERS = {suffix: each.write for suffix, each in formats().items() if each.write}

_WORLD_FILES = (".wld", ".tfw", ".pgw", ".jgw")


class Features(NamedTuple):
    shapes: Shapes  # polygons
    columns: dict[str, Any]  # a sequence for each column


class VectorOutput:
    """An output file. It is checked at once, and appears only when it is complete."""

    def __init__(self, path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
        if path.suffix.lower() not in WRITERS:
            raise OutputError(f"{path} is in no known format. End its name in one of: {', '.join(WRITERS)}.")
        if misread_by_pyogrio(path):
            raise OutputError(f"{path} cannot be written: {MISREAD}")
        self._path = path
        self._overwrite = overwrite
        self._format = formats()[path.suffix.lower()]
        self._companions = [path.with_name(path.stem + end) for end in self._format.companions]
        inputs = list(inputs)
        # A .prj beside an earlier Shapefile is that file's own, unless an image's world file needs it too.
        namesakes = (file for file in inputs if file.stem == path.stem)
        needed = [f for f in namesakes if not path.exists() or any(f.with_suffix(end).exists() for end in _WORLD_FILES)]
        require_apart([path, *self._companions], [*inputs, *(file.with_suffix(".prj") for file in needed)])
        check_output(path, overwrite=overwrite, companions=self._companions)

    def write(
        self,
        batches: Iterable[Features],
        columns: dict[str, Any],
        crs: str | None,
        *,
        keep_order: bool = False,
        fills: Mapping[str, Colour] | None = None,
    ) -> int:
        """Stream batches to a journal, convert it, and return the count.

        `columns` gives Arrow types. `fills` are the classes' own colours, for polygons that cover the ground.
        """
        import pyarrow

        if crs:
            self._format.check_crs(crs)
        with publishing(self._path, overwrite=self._overwrite, companions=self._companions) as draft:
            spool = draft.with_suffix(".journal")
            try:
                count, kinds, ends_in_shape = _record(batches, columns, spool)
                with pyarrow.OSFile(str(spool)) as file, pyarrow.ipc.open_stream(file) as stream:
                    WRITERS[draft.suffix](Journal(stream, count, kinds, ends_in_shape, crs, keep_order, fills), draft)
            except OSError as error:
                raise OutputError(f"{self._path} cannot be written: {error}. Check the disk and the name.") from error
        return count


def _record(batches: Iterable[Features], columns: dict[str, Any], path: Path) -> tuple[int, set[str], bool]:
    """Write an Arrow stream. Return its count of rows, its kinds of geometry, and whether the last row has one."""
    import pyarrow

    schema = pyarrow.schema([*columns.items(), ("geometry", "binary")])
    count, kinds, ends_in_shape = 0, set[str](), False
    with pyarrow.OSFile(str(path), "wb") as file, pyarrow.ipc.new_stream(file, schema) as writer:
        for shapes, values in batches:
            if len(shapes):
                data = [*(values[name] for name in columns), shapely.to_wkb(shapes, output_dimension=2)]
                writer.write_batch(pyarrow.record_batch(data, schema=schema))
                count += len(shapes)
                _, firsts = np.unique(shapely.get_type_id(shapes), return_index=True)
                kinds.update(shapes[row].geom_type for row in firsts if shapes[row] is not None)
                ends_in_shape = bool(shapes[-1])
    return count, kinds, ends_in_shape
