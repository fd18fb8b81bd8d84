"""DOTA: a text file of quadrilaterals for each image, and in a submission one for each class."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Mask
from overlens.errors import LabelError
from overlens.files import files_under
from overlens.labels.boxes.formats import Format
from overlens.labels.boxes.listing import Listing, head, missing_images, unlabelled_images
from overlens.labels.boxes.sheets import Sheet, Sheets, decimals
from overlens.labels.text import numbers, read_lines

DETECTIONS_PREFIX = "Task1_"

_ROW = re.compile(rb"^\W*(imagesource:|([-.\d]+[ \t]+){8}[^-.\d\s])", re.MULTILINE)
_FILES_SAMPLED = 50


class DotaBoxes(NamedTuple):
    images: list[str]
    classes: list[str]
    corners: Floats  # (n, 4, 2)
    scores: Floats
    difficult: Mask


class _File(NamedTuple):
    lines: list[int]
    classes: list[str]
    corners: Floats
    difficult: Mask
    gsd: float | None


def read(listing: Listing) -> Sheets | None:
    texts = listing.ending(".txt")
    files = [file for file in texts if any(part.lower().startswith("labeltxt") for part in file.parts[-4:-1])]
    if not files and not any(_ROW.search(head(file)) for file in texts[:: len(texts) // _FILES_SAMPLED + 1]):
        return None
    pairs = listing.paired(files or texts)
    sheets = []
    for image, file in pairs.items():
        lines, classes, corners, difficult, gsd = _read_file(file)
        origins = [f"{file}, line {line}" for line in lines]
        sheets.append(Sheet(image, listing.split(image), corners, classes, origins, difficult, gsd=gsd))
    strays = [file for file in set(files or texts) - set(pairs.values()) if files or _ROW.search(head(file))]
    notes = missing_images(listing, strays, len(pairs)) + unlabelled_images(listing, len(pairs))
    return Sheets(sheets, sorted({name for sheet in sheets for name in sheet.classes}), True, notes)


def write(folder: Path, data: Sheets) -> None:
    (folder / "labelTxt").mkdir()
    for sheet in data.sheets:
        lines = ["imagesource:unknown", f"gsd:{sheet.gsd:.8f}"] if sheet.gsd else []
        for corners, name, ignored in zip(_clockwise(sheet.corners), sheet.classes, sheet.ignored, strict=True):
            lines.append(" ".join([*decimals(corners), name, str(int(ignored))]))
        (folder / "labelTxt" / f"{sheet.image.stem}.txt").write_text("".join(f"{x}\n" for x in lines), encoding="utf-8")


def _clockwise(corners: Floats) -> Floats:
    """As the format has them, from the same first corner. Boxes from a map can run the other way."""
    backwards = shapely.is_ccw(shapely.linearrings(corners[:, [0, 1, 2, 3, 0]] * (1, -1)))
    return np.where(backwards[:, None, None], corners[:, [0, 3, 2, 1]], corners)


def one_word(name: str) -> str:
    """DOTA's fields end at a space."""
    return "-".join(name.split())


def read_dota_truth(folder: Path) -> tuple[list[str], DotaBoxes]:
    """Return the names of all the images, and their boxes."""
    files = files_under(folder / "labelTxt" if (folder / "labelTxt").is_dir() else folder, {".txt"})
    if not files:
        raise LabelError(f"{folder} holds no label file. Give DOTA's labelTxt folder first.")
    images, classes, corners, difficult = [], [], [], []
    for path in files:
        labels = _read_file(path)
        images += [path.stem] * len(labels.classes)
        classes += labels.classes
        corners.append(labels.corners)
        difficult.append(labels.difficult)
    boxes = DotaBoxes(images, classes, np.concatenate(corners), np.ones(len(images)), np.concatenate(difficult))
    return [path.stem for path in files], boxes


def _read_file(path: Path) -> _File:
    everything = read_lines(path)
    lines = [line for line in everything if ":" not in "".join(line.fields[:2])]  # the rest are headers
    form = "x1 y1 x2 y2 x3 y3 x4 y4 class difficult"
    corners = numbers(path, lines, range(8), form).reshape(-1, 4, 2)
    if unnamed := [line.number for line in lines if len(line.fields) < 9]:
        raise LabelError(f"{path}, line {unnamed[0]} has no class. Give `{form}`.")
    flags = numbers(path, [line._replace(fields=[*line.fields, "0"]) for line in lines], range(9, 10), form)
    stated = (re.fullmatch(r"gsd:(\d*\.?\d+(e-\d+)?)", "".join(line.fields).lower()) for line in everything[:3])
    gsd = next((float(match[1]) for match in stated if match), 0) or None
    return _File([ln.number for ln in lines], [ln.fields[8] for ln in lines], corners, flags[:, 0] != 0, gsd)


def read_dota_detections(folder: Path) -> DotaBoxes:
    if not (files := [path for path in files_under(folder, {".txt"}) if path.name.startswith(DETECTIONS_PREFIX)]):
        raise LabelError(f"{folder} holds no file like Task1_plane.txt. Give the folder of detections.")
    images, classes, tables = [], [], []
    for path in files:
        lines = read_lines(path)
        tables.append(numbers(path, lines, range(1, 10), "image score x1 y1 x2 y2 x3 y3 x4 y4"))
        images += [line.fields[0] for line in lines]
        classes += [path.stem.removeprefix(DETECTIONS_PREFIX)] * len(lines)
    table = np.concatenate(tables)
    return DotaBoxes(images, classes, table[:, 1:].reshape(-1, 4, 2), table[:, 0], np.zeros(len(table), dtype=bool))


FORMAT = Format("DOTA", (".txt",), read, write, holds=("angles", "ignored"), rank=1, spell=one_word)
