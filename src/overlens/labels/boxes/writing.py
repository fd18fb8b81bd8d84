"""Write data sets of objects in any of the formats."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.errors import OutputError
from overlens.labels.boxes.copies import ImageFolder, copied_sheets
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.boxes.folders import FolderOutput, printable, record_output, recorded_output
from overlens.labels.boxes.formats import GIS, Format, Held, format_of, formats
from overlens.labels.boxes.sheets import Sheets
from overlens.labels.splits import split_named
from overlens.progress import Progress, silent

_GIS_HOLDS: tuple[Held, ...] = ("angles", "ignored", "own outlines")


class _Outgoing(NamedTuple):
    scene: BoxScene  # with its split, and its classes as the format spells them
    clip: bool  # boxes that were drawn on a map can overhang the image


class _Written(NamedTuple):
    images: int
    labels: int
    renamed: int
    notes: list[str]


def box_output(folder: Path, format: str, *, overwrite: bool) -> FolderOutput:
    """Check that a data set can be written there, as is worth doing before any long work."""
    if format not in (known := sorted([*formats(), GIS])):
        raise OutputError(f"There is no format named {format!r}. Choose from: {', '.join(known)}.")
    return recorded_output(folder, format, overwrite=overwrite)


def write_boxes(
    datasets: Sequence[BoxData], folder: Path, format: str, *, overwrite: bool, progress: Progress = silent
) -> dict[str, Any]:
    """Write one data set with copies of the images. Return `output`, `format`, `images`, `labels` and `notes`."""
    require_apart_from_data(folder, datasets)
    output = box_output(folder, format, overwrite=overwrite)
    target = formats().get(format)  # None for GIS vectors
    holds = set(target.holds if target else _GIS_HOLDS)
    if "own outlines" in holds and {format_of(dataset) for dataset in datasets} == {format}:
        holds.add("outlines")
    spell = target.spell if target else str
    names = {name: spell(printable(name)) for dataset in datasets for name in dataset.classes}
    outgoing = [each for dataset in datasets for each in _outgoing(dataset, names, "outlines" in holds)]

    with output.publishing() as draft:
        splits = dict.fromkeys(each.scene.split for each in outgoing)
        parts = {split: draft / split if len(splits) > 1 else draft for split in splits}
        copying = _counted(outgoing, progress)
        if target:
            classes = list(dict.fromkeys(names.values()))
            oriented = any(dataset.turned_in_pixels for dataset in datasets)
            categories = tuple(entry for dataset in datasets for entry in dataset.categories)
            written = _write_in_pixels(target, parts, copying, Sheets([], classes, oriented, [], categories))
            if target.index_file:
                target.index_file.write(draft, parts, classes)
        else:
            written = _write_as_vectors(parts, copying)
        record_output(draft, format)

    notes = [*_losses(datasets, target, holds), *written.notes]
    if respelt := [name for name in names if names[name] != name]:
        notes.append(f"{len(respelt)} class name(s) are spelt anew to suit the format, such as {names[respelt[0]]!r}.")
    if written.renamed:
        notes.append(f"{written.renamed:,} image(s) are renamed, so that each has a plain name of its own.")
    return {"output": str(folder), "format": format, "images": written.images, "labels": written.labels, "notes": notes}


def _outgoing(dataset: BoxData, names: dict[str, str], with_outlines: bool) -> Iterator[_Outgoing]:
    clip = format_of(dataset) == GIS and not dataset.oriented
    for scene in dataset.scenes:
        split = scene.split or split_named(dataset.path.name) or "train"
        outlines = scene.outlines if with_outlines else np.full(len(scene.boxes), None)
        classes = [names[name] for name in scene.classes]
        yield _Outgoing(replace(scene, split=split, classes=classes, outlines=outlines), clip)


def _counted(outgoing: list[_Outgoing], progress: Progress) -> Iterator[_Outgoing]:
    for done, each in enumerate(outgoing, 1):
        yield each
        progress("Copying", done, len(outgoing))


def _write_in_pixels(target: Format, parts: dict[str, Path], outgoing: Iterable[_Outgoing], blank: Sheets) -> _Written:
    copies = {split: ImageFolder(part / target.image_folder) for split, part in parts.items()}
    sheets = [
        sheet
        for scene, clip in outgoing
        for source in scene.mosaic.sources
        for sheet in copied_sheets(scene, source, copies[scene.split], clip)
    ]
    for split, part in parts.items():
        target.write(part, blank._replace(sheets=[sheet for sheet in sheets if sheet.split == split]))
    labels, renamed = sum(len(sheet.classes) for sheet in sheets), sum(each.renamed for each in copies.values())
    return _Written(len(sheets), labels, renamed, list(target.losses(blank._replace(sheets=sheets))))


def _write_as_vectors(parts: dict[str, Path], outgoing: Iterable[_Outgoing]) -> _Written:
    from overlens.labels.boxes.gis import write_gis

    copies = {split: ImageFolder(part / "images") for split, part in parts.items()}
    placed = [(scene, list(map(copies[scene.split].copy, scene.mosaic.sources))) for scene, _ in outgoing]
    for split, part in parts.items():
        write_gis(part, [(scene, files) for scene, files in placed if scene.split == split])
    images, labels = sum(len(files) for _, files in placed), sum(len(scene.classes) for scene, _ in placed)
    return _Written(images, labels, sum(each.renamed for each in copies.values()), [])


def _losses(datasets: Sequence[BoxData], target: Format | None, holds: set[Held]) -> Iterator[str]:
    """Say what the format cannot hold."""
    name = target.layout if target else "the layer"
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    partly = any(scene.region is not None for scene in scenes)
    if "angles" not in holds and any(dataset.turned_in_pixels for dataset in datasets):
        kept = ", with the turned one as its segmentation" if "outlines" in holds else ""
        yield f"{name} has no angles, so each box is the upright one around its object{kept}."
    if "outlines" not in holds and not all(shapely.is_missing(scene.outlines).all() for scene in scenes):
        yield "Boxes are written without the objects' outlines."
    if "ignored" not in holds and (count := sum(int(scene.ignored.sum()) for scene in scenes)):
        yield f"{name} cannot mark an object as difficult or a crowd, so {count:,} are written as ordinary ones."
    if not target:
        yield "Vectors do not say which ground is labelled: " + (
            "pass the same --aoi or --complete as here, if any." if partly else "train on them with --complete."
        )
    elif partly:
        yield (
            f"{name} takes all of an image as labelled, so the imagery is cut down to the labelled ground. If every "
            "object is labelled, --complete keeps whole images."
        )
    if any(format_of(dataset) == GIS for dataset in datasets):
        yield "Of the vectors' columns, only the class is kept."
    if not target and any(dataset.from_points for dataset in datasets):
        yield "Points are written as polygons: circles that are --object-size across."


def require_apart_from_data(folder: Path, datasets: Sequence[BoxData]) -> None:
    target = folder.resolve()
    for dataset in datasets:
        images = [Path(source.path) for scene in dataset.scenes for source in scene.mosaic.sources]
        folders = {image.parent for image in images}
        inputs = [dataset.path, *folders, *(image for image in images if image.is_symlink())]
        if clash := next((path for path in inputs if path.resolve().is_relative_to(target)), None):
            raise OutputError(f"{folder} holds {clash}, which is part of the input. Choose another folder.")
        if dataset.path.is_dir() and any(target.is_relative_to(path.resolve()) for path in (dataset.path, *folders)):
            raise OutputError(f"{folder} is inside {dataset.path}, and would become part of it. Choose one outside.")
