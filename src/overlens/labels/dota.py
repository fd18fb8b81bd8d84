"""DOTA's files: a text file of true quadrilaterals for each image, and one of detections for each class."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Mask
from overlens.errors import LabelError
from overlens.files import files_under
from overlens.labels.text import numbers, read_lines

DETECTIONS_PREFIX = "Task1_"


class DotaBoxes(NamedTuple):
    images: list[str]
    classes: list[str]
    corners: Floats  # (n, 4, 2)
    scores: Floats
    difficult: Mask


class DotaFile(NamedTuple):
    lines: list[int]
    classes: list[str]
    corners: Floats
    difficult: Mask
    gsd: float | None


def read_dota_truth(folder: Path) -> tuple[list[str], DotaBoxes]:
    """Return the names of all the images, and their boxes."""
    files = files_under(folder / "labelTxt" if (folder / "labelTxt").is_dir() else folder, {".txt"})
    if not files:
        raise LabelError(f"{folder} holds no label file. Give DOTA's labelTxt folder first.")
    images, classes, corners, difficult = [], [], [], []
    for path in files:
        labels = read_dota_file(path)
        images += [path.stem] * len(labels.classes)
        classes += labels.classes
        corners.append(labels.corners)
        difficult.append(labels.difficult)
    boxes = DotaBoxes(images, classes, np.concatenate(corners), np.ones(len(images)), np.concatenate(difficult))
    return [path.stem for path in files], boxes


def read_dota_file(path: Path) -> DotaFile:
    everything = read_lines(path)
    lines = [line for line in everything if ":" not in line.fields[0]]  # the rest are headers
    form = "x1 y1 x2 y2 x3 y3 x4 y4 class difficult"
    corners = numbers(path, lines, range(8), form).reshape(-1, 4, 2)
    if unnamed := [line.number for line in lines if len(line.fields) < 9]:
        raise LabelError(f"{path}, line {unnamed[0]} has no class. Give `{form}`.")
    flags = numbers(path, [line._replace(fields=[*line.fields, "0"]) for line in lines], range(9, 10), form)
    stated = (re.fullmatch(r"gsd:(\d*\.?\d+(e-\d+)?)", "".join(line.fields).lower()) for line in everything[:3])
    gsd = next((float(match[1]) for match in stated if match), 0) or None
    return DotaFile([ln.number for ln in lines], [ln.fields[8] for ln in lines], corners, flags[:, 0] != 0, gsd)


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
