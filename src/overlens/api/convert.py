"""`overlens.convert`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from overlens.files import PathLike, as_list
from overlens.labels.boxes.layouts import open_boxes
from overlens.labels.boxes.writing import box_output, write_boxes
from overlens.progress import Progress, silent


def convert(
    data: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    to: str,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write data sets of objects, with copies of their images, as one in the folder `output`.

    `to` is yolo, coco, voc, xview, dota or gis. What that format cannot hold is listed under `notes`.
    """
    folder, format = Path(output), to.lower()
    box_output(folder, format, overwrite=overwrite)
    datasets = open_boxes(
        as_list(data),
        bands=bands,
        gsd=gsd,
        layer=layer,
        column=class_column,
        object_size=object_size,
        aoi=aoi,
        complete=complete,
    )
    summary = write_boxes(datasets, folder, format, overwrite=overwrite, progress=progress)
    notes = [note for dataset in datasets for note in dataset.notes] + summary["notes"]
    return summary | {"data": [dataset.summary() for dataset in datasets], "notes": notes}
