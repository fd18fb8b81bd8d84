"""YOLO: a text file for each image, in fractions of its size, and a file of class names."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import yaml

from overlens.errors import LabelError
from overlens.imagery.source import RASTER_SUFFIXES
from overlens.labels.boxes.formats import Format, Index
from overlens.labels.boxes.listing import (
    Listing,
    head,
    images_under,
    in_label_folder,
    list_files,
    missing_images,
)
from overlens.labels.boxes.sheets import Sheet, Sheets, corner_bounds, decimals, outline_of, upright_corners
from overlens.labels.text import Line, numbers, read_lines, read_text
from overlens.limits import read_settings

NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")

_YAML_SUFFIXES = (".yaml", ".yml")
_FORM = "class x y width height` or `class x1 y1 x2 y2 x3 y3 ..."
_ROW = re.compile(rb"^\W*\d+(\.0*)?([ \t,;]+[-+.,\de]+){4}", re.MULTILINE)
_NUMBER = re.compile(r"\d{1,18}")
_PARENTS_SEARCHED = 2
_LARGEST_FRACTION = 2  # a box may overhang its image, but values beyond this are pixels


def read(listing: Listing) -> Sheets | None:
    if not (texts := [file for file in listing.ending(".txt") if file.name.lower() not in NAME_FILES]):
        return None
    pairs = listing.paired(texts)
    rows = (_ROW.search(start) or not start.strip() for start in map(head, pairs.values() or texts))
    if not (any(map(in_label_folder, pairs.values())) or any(rows)):
        return None
    unpaired = set(texts) - set(pairs.values())
    strays = [file for file in unpaired if _ROW.search(head(file))]
    if not pairs and not strays:
        return None
    notes = missing_images(listing, strays, len(pairs))
    images = list(pairs) if listing.path.suffix.lower() == ".txt" else listing.images
    lines = {image: read_lines(file) for image, file in pairs.items()}
    widths = {len(line.fields) for each in lines.values() for line in each}
    oriented = 9 in widths and widths <= {5, 9}

    names_for = cache(lambda folder: _class_names(folder, listing))
    sheets = [
        _sheet(image, listing.split(image), pairs[image], lines[image], names_for(pairs[image].parent), oriented)
        if image in pairs
        else Sheet(image, listing.split(image), presumed_empty=True)
        for image in images
    ]
    named = [names_for(folder)[1] for folder in dict.fromkeys(file.parent for file in pairs.values())]
    classes = [name for names in named for name in names.values()]
    if not all(named):
        classes += sorted({name for sheet in sheets for name in sheet.classes} - set(classes), key=int)
        notes.append("No classes.txt or data.yaml names the classes, so their numbers do.")
    return Sheets(sheets, classes, oriented, notes)


def list_yaml(path: Path) -> Listing:
    """List the images that a data.yaml names; if it names none that are here, those in its folder."""
    config = _config(path)
    bases = (*(path.parent / base for base in _paths(path, config, "path")[:1]), path.parent)
    splits: dict[Path, str] = {}
    folders: set[Path] = set()
    for split in ("test", "val", "train"):  # a folder that is named twice is the training data
        for entry in _paths(path, config, split):
            # Roboflow writes ../train/images for a folder that is beside the file.
            places = (base / name for name in (entry.removeprefix("../"), entry) for base in bases)
            if place := next(filter(_is_there, places), None):
                listed = images_under(place) if place.is_dir() else _listed(place)
                splits |= dict.fromkeys(listed, split)
                folders |= {place} if place.is_dir() else {image.parent for image in listed}
    if not splits:
        return replace(list_files(path.parent), path=path)
    files = [file for folder in folders for file in list_files(folder).files]
    stems = {image.stem for image in splits}
    return Listing(path, path.parent, lambda: sorted(splits), sorted({f for f in files if f.stem in stems}), splits)


def write(folder: Path, data: Sheets) -> None:
    ids = {name: str(i) for i, name in enumerate(data.classes)}
    (folder / "labels").mkdir()
    for sheet in data.sheets:
        rows: Any = sheet.corners / sheet.size
        if sheet.outlines is not None:
            shapes = zip(sheet.outlines, rows, strict=True)
            rows = [box if s is None else shapely.get_coordinates(s.exterior)[:-1] / sheet.size for s, box in shapes]
        elif not data.oriented:
            low, high = np.hsplit(corner_bounds(rows), 2)
            rows = np.hstack([(low + high) / 2, high - low])
        lines = (" ".join([ids[name], *decimals(row, 8)]) + "\n" for name, row in zip(sheet.classes, rows, strict=True))
        (folder / "labels" / f"{sheet.image.stem}.txt").write_text("".join(lines), encoding="utf-8")
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in data.classes), encoding="utf-8")


def write_index(folder: Path, parts: dict[str, Path], classes: list[str]) -> None:
    """Write the data.yaml that other trainers start from."""
    config: dict[str, Any] = {split: (part / "images").relative_to(folder).as_posix() for split, part in parts.items()}
    if "train" in config:
        config.setdefault("val", config["train"])  # Ultralytics refuses a file without it
    config |= {"nc": len(classes), "names": classes}
    (folder / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")


def _sheet(
    image: Path, split: str, file: Path, lines: list[Line], named: tuple[Path | None, dict[int, str]], oriented: bool
) -> Sheet:
    names_file, names = named
    table = numbers(file, lines, range(5), _FORM)
    corners = upright_corners(np.hstack([table[:, 1:3] - table[:, 3:] / 2, table[:, 1:3] + table[:, 3:] / 2]))
    outlines = np.full(len(lines), None)
    for i, (line, number) in enumerate(zip(lines, table[:, 0].tolist(), strict=True)):
        if len(line.fields) % 2 == 0 or number < 0 or number % 1:
            raise LabelError(f"{file}, line {line.number}: found {' '.join(line.fields)[:80]!r}. Give `{_FORM}`.")
        if names and number not in names:
            raise LabelError(
                f"{file}, line {line.number} has class {number:.0f}, but {names_file} names {len(names)}, counting "
                "from 0. Add its name there."
            )
        if len(line.fields) > 5:
            points = numbers(file, [line], range(1, len(line.fields)), _FORM).reshape(1, -1, 2)
            corners[i] = points if oriented else upright_corners(corner_bounds(points))
            outlines[i] = None if oriented else outline_of([points.ravel()])
    if len(lines) and table[:, 1:].max(axis=1).min() > _LARGEST_FRACTION:
        raise LabelError(f"{file} seems to be in pixels. Give fractions of the image's width and height, from 0 to 1.")
    classes = [names.get(number, str(number)) for number in map(int, table[:, 0])]
    origins = [f"{file}, line {line.number}" for line in lines]
    return Sheet(image, split, corners, classes, origins, np.zeros(len(lines), dtype=bool), outlines, in_fractions=True)


def _class_names(labels: Path, listing: Listing) -> tuple[Path | None, dict[int, str]]:
    """Return the nearest file of names at or above a folder of labels, and its names by number."""
    labels, root = labels.absolute(), listing.root.absolute()
    folders = [labels, *labels.parents][: max(len(labels.parts) - len(root.parts), 0) + _PARENTS_SEARCHED + 1]
    given = [listing.path] if listing.path.suffix.lower() in _YAML_SUFFIXES else []
    for file in (*given, *(file for folder in folders for file in _name_files(folder, folder.is_relative_to(root)))):
        names = _config(file).get("names") if file.suffix.lower() in _YAML_SUFFIXES else _lines(file)
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names or ()))
        if isinstance(names, str) or not all(
            _NUMBER.fullmatch(str(key)) and isinstance(name, str) for key, name in pairs
        ):
            raise LabelError(f"{file} has `names` that are not a list of classes. Give `names: [car, truck]`.")
        if pairs:
            return file, dict(sorted((int(key), name.strip() or str(key)) for key, name in pairs))
    return None, {}


def _name_files(folder: Path, inside: bool) -> list[Path]:
    """Inside the data set, a file of names can be called anything that ends in .yaml or .names."""
    files = {file.name.lower(): file for file in sorted(folder.iterdir()) if not file.name.startswith(".")}
    others = [name for name in files if inside and name.endswith((*_YAML_SUFFIXES, ".names"))]
    return [files[name] for name in (*NAME_FILES, *others) if name in files]


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def _listed(file: Path) -> list[Path]:
    images = [file.parent / line.replace("\\", "/") for line in _lines(file)]
    if absent := [image for image in images if image.suffix.lower() not in RASTER_SUFFIXES or not _is_there(image)]:
        raise LabelError(f"{file} lists {absent[0]}, which is not an image here. Give the data set's folder instead.")
    return images


def _is_there(path: Path) -> bool:
    with suppress(OSError):  # the name may be too long
        return path.exists()
    return False


def _paths(file: Path, config: dict[str, Any], key: str) -> list[str]:
    """Anything but text is refused unseen: through aliases, a few lines can stand for gigabytes."""
    entries = config.get(key) or []
    entries = entries if isinstance(entries, list) else [entries]
    if not all(isinstance(entry, str) for entry in entries):
        raise LabelError(f"{file} has a `{key}` that is not a path or a list of paths. Give `{key}: images`.")
    return [entry.replace("\\", "/") for entry in dict.fromkeys(entries)]


def _config(file: Path) -> dict[str, Any]:
    try:
        config = yaml.load(read_settings(file), yaml.BaseLoader)  # all text: a class can be called `no` or `007`
    except (yaml.YAMLError, OSError, ValueError, OverflowError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else " ".join(str(error).split())[:200]
        raise LabelError(f"{file} is not YAML: {cause}. Correct it, and save it in UTF-8.") from error
    return config if isinstance(config, dict) else {}


_INDEX = Index(_YAML_SUFFIXES, list_yaml, write_index)
FORMAT = Format("YOLO", (".txt",), read, write, holds=("angles", "own outlines"), rank=5, index_file=_INDEX)
