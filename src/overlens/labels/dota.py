"""DOTA's files: a text file of true quadrilaterals for each image, and one of detections for each class."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Mask
from overlens.errors import LabelError
from overlens.files import files_under
from overlens.labels.text import numbers, read_lines

_PREFIX = "Task1_"


class DotaBoxes(NamedTuple):
    images: list[str]
    classes: list[str]
    corners: Floats  # (n, 4, 2)
    scores: Floats
    difficult: Mask


def read_dota_truth(folder: Path) -> tuple[list[str], DotaBoxes]:
    """Return the names of all the images, and their boxes."""
    files = files_under(folder / "labelTxt" if (folder / "labelTxt").is_dir() else folder, {".txt"})
    if not files:
        raise LabelError(f"{folder} holds no label file. Give DOTA's labelTxt folder first.")
    images, classes, corners, difficult = [], [], [], []
    for path in files:
        lines = [line for line in read_lines(path) if ":" not in line.fields[0]]  # such as the gsd: header
        form = "x1 y1 x2 y2 x3 y3 x4 y4 class difficult"
        corners.append(numbers(path, lines, range(8), form))
        if unnamed := [line.number for line in lines if len(line.fields) < 9]:
            raise LabelError(f"{path}, line {unnamed[0]} has no class. Give `{form}`.")
        images += [path.stem] * len(lines)
        classes += [line.fields[8] for line in lines]
        difficult.append(numbers(path, [ln._replace(fields=[*ln.fields, "0"]) for ln in lines], range(9, 10), form))
    flags = np.concatenate(difficult)[:, 0] != 0
    boxes = DotaBoxes(images, classes, np.concatenate(corners).reshape(-1, 4, 2), np.ones(len(images)), flags)
    return [path.stem for path in files], boxes


def read_dota_detections(folder: Path) -> DotaBoxes:
    if not (files := [path for path in files_under(folder, {".txt"}) if path.name.startswith(_PREFIX)]):
        raise LabelError(f"{folder} holds no file like {_PREFIX}plane.txt. Give the folder of detections.")
    images, classes, tables = [], [], []
    for path in files:
        lines = read_lines(path)
        tables.append(numbers(path, lines, range(1, 10), "image score x1 y1 x2 y2 x3 y3 x4 y4"))
        images += [line.fields[0] for line in lines]
        classes += [path.stem.removeprefix(_PREFIX)] * len(lines)
    table = np.concatenate(tables)
    return DotaBoxes(images, classes, table[:, 1:].reshape(-1, 4, 2), table[:, 0], np.zeros(len(table), dtype=bool))
