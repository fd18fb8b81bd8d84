"""xView: one GeoJSON whose properties give each box's image, class number and pixels.

A submission is a text file of detections for each image.
"""

import json
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.errors import LabelError
from overlens.files import files_under
from overlens.labels.boxes.formats import Format
from overlens.labels.boxes.listing import Listing, claim, head, missing_images, unlabelled_images
from overlens.labels.boxes.sheets import Sheet, Sheets, corner_bounds, upright_corners
from overlens.labels.boxes.xview_classes import JUNK, NAMES, OTHER_SPELLINGS
from overlens.labels.spelling import class_key
from overlens.labels.text import finite, json_of, numbers, read_lines

XVIEW_IDS = {class_key(name): i for i, own in NAMES.items() for name in (own, str(i))}
XVIEW_IDS |= {class_key(name): i for name, i in OTHER_SPELLINGS.items()}


class XviewBoxes(NamedTuple):
    images: list[str]
    classes: Ids
    bounds: Floats
    scores: Floats
    names: dict[int, str]  # of classes that the file itself names, as those that we write do


def read(listing: Listing) -> Sheets | None:
    if not (files := [file for file in listing.ending(*FORMAT.suffixes) if b"bounds_imcoords" in head(file)]):
        return None
    sheets: list[Sheet] = []
    classes: list[str] = []
    labelled_by: dict[Path, Path] = {}
    missing, junk = [], 0
    for file in files:
        truth = read_xview_truth(file)
        ids, corners = truth.classes.tolist(), upright_corners(truth.bounds)
        known = truth.names or NAMES
        names = {i: known.get(i, str(i)) for i in sorted({*known, *ids}.difference(JUNK))}
        rows_of = defaultdict(list)
        for row, name in enumerate(truth.images):
            rows_of[name].append(row)
        for name, all_rows in rows_of.items():
            if not (image := listing.named(name, file)):
                missing.append(name)
                continue
            claim(labelled_by, image, file)
            rows = [row for row in all_rows if ids[row] in names]
            junk += len(all_rows) - len(rows)
            labels, origins = [names[ids[row]] for row in rows], [f"{file}, feature {row + 1}" for row in rows]
            ignored = np.zeros(len(rows), dtype=bool)
            sheets.append(Sheet(image, listing.split(image, file), corners[rows], labels, origins, ignored))
        classes += names.values()
    notes = missing_images(listing, missing, len(sheets))
    if junk:
        notes.append(f"{junk:,} label(s) with the ids 75, 82 or 87, which are no class, are left out.")
    # xView's val_images come without labels, so only images among labelled ones are known to be empty.
    splits = {file.parent / "images": listing.split(file, file) for file in files}
    splits |= {sheet.image.parent: sheet.split for sheet in sheets}
    empty = [image for image in listing.images if image.parent in splits and image not in labelled_by]
    if empty and listing.path.is_dir():
        sheets += [Sheet(image, splits[image.parent], presumed_empty=True) for image in empty]
    return Sheets(sheets, classes, False, notes + unlabelled_images(listing, len(sheets)))


def write(folder: Path, data: Sheets) -> None:
    free = (i for i in count(1) if i not in NAMES and i not in JUNK)
    numbers = {name: XVIEW_IDS.get(class_key(name)) or next(free) for name in data.classes}
    features = [
        {
            "type": "Feature",
            "properties": {
                "image_id": sheet.image.name,
                "type_id": numbers[name],
                "type_name": name,
                "bounds_imcoords": ",".join(map(str, bounds)),
            },
            "geometry": None,
        }
        for sheet in data.sheets
        for name, bounds in zip(sheet.classes, corner_bounds(sheet.corners).round().astype(int).tolist(), strict=True)
    ]
    # The description lets a file with no feature be recognised.
    document = {"type": "FeatureCollection", "description": "Boxes are in bounds_imcoords.", "features": features}
    (folder / "labels.geojson").write_text(json.dumps(document), encoding="utf-8")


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


def _losses(_: Sheets) -> list[str]:
    return ["xView's boxes are in whole pixels, so they are rounded."]


FORMAT: Format = Format("xView", (".geojson", ".json"), read, write, rank=2, losses=_losses)
