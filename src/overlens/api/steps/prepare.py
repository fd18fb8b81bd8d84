"""Open a data set and, if only part of it is wanted, copy that part. A whole one is read where it lies."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from overlens.api.labelled import Labelled
from overlens.api.steps.data import purpose_of, scenes_in, sources_of
from overlens.api.steps.selection import CHOICES, choose_backgrounds, choose_files, choose_objects
from overlens.errors import LabelError
from overlens.files import as_list, files_under
from overlens.imagery.opening import open_dataset
from overlens.imagery.source import Source
from overlens.labels.aoi import file_and_layer
from overlens.labels.boxes.copies import ImageFolder
from overlens.labels.boxes.dataset import BoxData
from overlens.labels.boxes.folders import safe_name
from overlens.labels.boxes.formats import label_suffixes
from overlens.labels.boxes.formats.yolo import NAME_FILES
from overlens.labels.boxes.listing import index_listing, list_files
from overlens.labels.boxes.writing import write_boxes
from overlens.labels.cover.table import USUAL_FILE
from overlens.labels.vector_files import OBJECT_SUFFIXES
from overlens.pipeline.steps import Made, Table
from overlens.synthesis.composing.backgrounds import open_backgrounds

_FILE_OPTIONS = ("aoi", "dsm", "classes")


def prepare(folder: Path, task: str, role: str, table: Table, seed: int) -> Made:
    paths = list(map(Path, as_list(table["path"])))
    choice = {key: table[key] for key in CHOICES if table.get(key)}
    files = {key: table[key] for key in _FILE_OPTIONS if key in table}
    options = {key: value for key, value in table.items() if key not in ("path", *CHOICES, *files)}
    if role == "backgrounds" and "without" not in choice:
        datasets: Sequence[Any] = ()
        imagery = open_backgrounds(as_list(paths), None, None)
        sources = [source for scene in scenes_in(imagery) for source in sources_of(scene)]
        if choice and (labelled := [data for data in imagery if data.counts]):
            raise LabelError(
                f"{labelled[0].path} has labelled objects, which would count as ground in a part of it. Name their "
                "classes in `backgrounds.without`."
            )
    else:
        datasets = Labelled(as_list(paths), **options, **files).open(task, purpose_of(role))
        sources = [source for scene in scenes_in(datasets) for source in sources_of(scene)]
    reads = [
        *paths,
        *(file_and_layer(file, None)[0] for file in files.values()),
        *_read_beside(paths, sources, task, labelled=bool(datasets)),
    ]

    copies: list[Path] = []
    if choice and role == "backgrounds":
        sources = choose_backgrounds(sources, datasets, choice, seed)
        copies = [folder / "backgrounds"]
        list(map(ImageFolder(copies[0]).copy, sources))
        datasets = ()
    elif choice and task == "objects":
        copies = [
            _copy_objects(choose_objects(datasets, choice, seed), folder / safe_name(paths[0].resolve().stem or "data"))
        ]
        options, files = {key: options[key] for key in ("gsd", "bands") if key in options}, {}
    elif choice:
        copies = list(_copy_without(paths, *choose_files(scenes_in(datasets), choice, seed), folder))
    if copies and datasets:
        datasets = Labelled(as_list(copies), **options, **files).open(task, purpose_of(role))
        sources = [source for scene in scenes_in(datasets) for source in sources_of(scene)]

    counts = [dataset.summary() for dataset in datasets]
    result = {
        "task": task,
        "role": role,
        "options": options,
        "copies": [copy.relative_to(folder).as_posix() for copy in copies],
        "images": len(sources),
        "labels": sum(each.get("labels") or each.get("buildings") or each.get("labelled_pixels", 0) for each in counts),
    }
    in_place = {"paths": as_list(paths), "options": files} if files or not copies else None
    return Made(result, sorted(set(map(str, reads))), in_place)


def _copy_objects(datasets: Sequence[BoxData], copy: Path) -> Path:
    as_one_split = [replace(d, scenes=[replace(s, split="train", image_id=None) for s in d.scenes]) for d in datasets]
    write_boxes(as_one_split, copy, "dota" if any(d.turned_in_pixels for d in datasets) else "coco", overwrite=False)
    return copy


def _copy_without(paths: Sequence[Path], kept: set[Path], dropped: set[Path], folder: Path) -> Iterator[Path]:
    """Copy folders in their own layout, less these images and the files that are named after them."""
    stems = {image.stem for image in dropped} - {image.stem for image in kept}
    for number, path in enumerate(paths):
        if not path.is_dir():
            raise LabelError(f"{path} is a file, and `images` and `exclude` choose from folders. Give its folder.")
        copy = folder / str(number) / safe_name(path.resolve().name)
        copy.mkdir(parents=True)
        for table in _class_tables(path):
            shutil.copyfile(table, copy / table.name)
        for file in files_under(path):
            if file not in dropped and file.stem not in stems:
                (target := copy / file.relative_to(path)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        yield copy


def _read_beside(paths: Sequence[Path], sources: Sequence[Source], task: str, *, labelled: bool) -> Iterator[Path]:
    """Yield what the readers may have found outside the paths that they were given."""
    found = [Path(source.path) for source in sources]
    for image in [image for image in found if image.suffix.lower() == ".vrt"]:
        with ExitStack() as closing:
            yield from map(Path, open_dataset(str(image), closing).files)
    for path in paths:
        yield from _class_tables(path) if task in ("objects", "landcover") else ()
        if task == "objects":
            found += (index_listing(path) or list_files(path)).files
    yield from {file.parent for file in found if not any(file.is_relative_to(path) for path in paths)}
    labels = OBJECT_SUFFIXES | label_suffixes() - {".xml"}
    if labelled and not any(
        files_under(path, labels) if path.is_dir() else path.suffix.lower() in labels for path in paths
    ):
        yield from (file for file in paths[0].parent.iterdir() if file.suffix.lower() in OBJECT_SUFFIXES)


def _class_tables(path: Path) -> list[Path]:
    """The farthest first."""
    files = (file for folder in reversed(path.resolve().parents[:2]) for file in sorted(folder.glob("*.*")))
    return [file for file in files if file.name.lower() in NAME_FILES or USUAL_FILE.fullmatch(file.name)]
