"""xView's files: one GeoJSON of true boxes, and a text file of detections for each image."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.errors import LabelError
from overlens.files import files_under
from overlens.labels.text import finite, json_of, numbers, read_lines


class XviewBoxes(NamedTuple):
    images: list[str]
    classes: Ids
    bounds: Floats
    scores: Floats
    names: dict[int, str]  # of classes that the file itself names, as those that we write do


def read_xview_truth(path: Path) -> XviewBoxes:
    with json_of(path, "xView's GeoJSON") as document:
        rows = [feature["properties"] for feature in (document if isinstance(document, list) else document["features"])]
        bounds = finite([row["bounds_imcoords"].split(",") for row in rows], 4, "box")
        classes = finite([row["type_id"] for row in rows], 1, "type_id")[:, 0].astype(int)
        names = {int(row["type_id"]): str(row["type_name"]) for row in rows if "type_name" in row}
        return XviewBoxes([str(row["image_id"]) for row in rows], classes, bounds, np.ones(len(rows)), names)


def read_xview_detections(folder: Path) -> XviewBoxes:
    """Read a submission, leaving out detections whose score is not above zero."""
    if not (files := sorted(files_under(folder, {".txt"}), key=lambda path: path.stem)):
        raise LabelError(f"{folder} holds no file like 1047.tif.txt. Give the folder of predictions.")
    images, tables = [], []
    for path in files:
        lines = read_lines(path)
        table = numbers(path, lines, range(6), "xmin ymin xmax ymax class score")
        kept = table[:, 5] > 0
        if (bad := kept & ((table[:, :4] < 0).any(axis=1) | (table[:, 5] > 1))).any():
            raise LabelError(
                f"{path}, line {lines[bad.argmax()].number} has a negative coordinate or a score above 1, which "
                "xView refuses. Clip the boxes to the image."
            )
        images += [path.stem] * kept.sum()
        tables.append(table[kept])
    table = np.concatenate(tables)
    return XviewBoxes(images, table[:, 4].astype(int), table[:, :4], table[:, 5], {})
