"""Write synthetic images as a YOLO data set, with their provenance and a contact sheet."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from overlens.arrays import Pixels
from overlens.colours import YELLOW
from overlens.engine.workers import map_in_order
from overlens.imagery.geotiffs import write_geotiff
from overlens.imagery.picture import encode_picture
from overlens.labels.boxes.folders import printable
from overlens.labels.boxes.formats import yolo
from overlens.labels.boxes.listing import CONTACT_SHEET, PROVENANCE, SYNTHETIC_STEM
from overlens.labels.boxes.sheets import Sheet, Sheets, box_corners
from overlens.progress import Progress
from overlens.synthesis.composing.parts import Composite
from overlens.synthesis.composing.synthesiser import Synthesiser

FORMAT = 1

_SHOWN, _COLUMNS, _THUMBNAIL_PX, _GUTTER_PX = 24, 6, 300, 2


def write_images(
    synthesiser: Synthesiser, folder: Path, count: int, seed: int, workers: int, progress: Progress
) -> dict[str, Any]:
    """Fill an empty folder, and return counts of what is in it."""
    (folder / "images").mkdir()
    turns = synthesiser.order(np.random.default_rng(seed))

    def work(number: int) -> tuple[Sheet, dict[str, Any], Pixels | None]:
        # A stream for each image, so that neither the count nor the workers change it.
        image = synthesiser.make(turns[number % len(turns)], np.random.default_rng([seed, number]))
        path = _save(image, folder / "images" / f"{SYNTHETIC_STEM}{seed}_{number:06d}")
        sheet = _sheet(image, path, synthesiser.oriented)
        return sheet, _provenance(image, path), _thumbnail(image, synthesiser.oriented) if number < _SHOWN else None

    sheets, thumbnails, methods = [], [], Counter[str]()
    with (
        (folder / PROVENANCE).open("w", encoding="utf-8", newline="\n") as provenance,
        closing(map_in_order(work, range(count), workers)) as made,
    ):
        for sheet, record, thumbnail in made:
            provenance.write(json.dumps(record) + "\n")
            sheets.append(sheet)
            thumbnails += [] if thumbnail is None else [thumbnail]
            methods[record["method"]] += 1
            progress("Making images", len(sheets), count)
    classes = list(map(printable, synthesiser.classes))
    yolo.write(folder, Sheets(sheets, classes, synthesiser.oriented, []))
    yolo.write_index(folder, {"train": folder}, classes)
    (folder / CONTACT_SHEET).write_bytes(encode_picture(_tiled(thumbnails), ".png"))
    labels = Counter(name for sheet in sheets for name in sheet.classes)
    return {"images": count, "labels": labels.total(), "classes": dict(labels), "methods": dict(methods)}


def _save(image: Composite, stem: Path) -> Path:
    if image.grid is None:
        (path := stem.with_suffix(".jpg")).write_bytes(encode_picture(image.pixels, ".jpg"))
        return path
    path = stem.with_suffix(".tif")
    write_geotiff(path, image.pixels, image.valid, crs=image.grid.crs, transform=image.grid.transform, predictor=2)
    return path


def _sheet(image: Composite, path: Path, oriented: bool) -> Sheet:
    rows, cols = image.valid.shape
    outlines = np.array([label.outline for label in image.labels])
    names = [printable(label.name) for label in image.labels]
    sheet = Sheet(path, "", box_corners(shapely.oriented_envelope(outlines)), names, size=(cols, rows))
    if oriented:
        return sheet
    outlines = shapely.clip_by_rect(outlines, 0, 0, cols, rows)
    if not all(label.shaped for label in image.labels):  # other trainers cannot read a file that has both kinds
        return replace(sheet, corners=box_corners(shapely.envelope(outlines)))
    outlines = shapely.simplify(outlines, 0.2)
    # Four points would be read as an oriented box.
    return replace(sheet, outlines=shapely.segmentize(outlines, shapely.length(outlines) / 5))


def _provenance(image: Composite, path: Path) -> dict[str, Any]:
    objects = [
        {"class": label.name, "box": [round(edge, 1) for edge in label.outline.bounds], **label.origin}
        for label in image.labels
    ]
    return {"format": FORMAT, "image": path.name, **image.origin, "gsd": image.gsd, "objects": objects}


def _thumbnail(image: Composite, oriented: bool) -> Pixels:
    factor = _THUMBNAIL_PX / max(image.valid.shape)
    size = [max(1, round(side * factor)) for side in image.valid.shape[::-1]]
    pixels = cv2.resize(image.pixels, size, interpolation=cv2.INTER_AREA)
    outlines = [label.outline for label in image.labels]
    boxes = box_corners(shapely.oriented_envelope(outlines) if oriented else shapely.envelope(outlines))
    cv2.polylines(pixels, list((boxes * factor - 0.5).round().astype(np.int32)), True, YELLOW)
    below, beside = (_THUMBNAIL_PX + _GUTTER_PX - side for side in pixels.shape[:2])
    return np.pad(pixels, ((0, below), (0, beside), (0, 0)))


def _tiled(thumbnails: Sequence[Pixels]) -> Pixels:
    rows = math.ceil(len(thumbnails) / _COLUMNS)
    columns = math.ceil(len(thumbnails) / rows)
    cells = [*thumbnails, *[np.zeros_like(thumbnails[0])] * (rows * columns - len(thumbnails))]
    return np.vstack([np.hstack(cells[row * columns : (row + 1) * columns]) for row in range(rows)])
