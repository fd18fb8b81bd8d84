"""Write data sets of objects in any of the formats."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from overlens.errors import OutputError
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.source import Source
from overlens.labels.boxes import coco
from overlens.labels.boxes.copies import ImageFolder
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.boxes.folders import FolderOutput, printable
from overlens.labels.boxes.formats import FORMATS, GIS, format_of
from overlens.labels.boxes.sheets import Sheet, Sheets, box_corners
from overlens.labels.splits import split_named
from overlens.progress import Progress, silent

_RECORD = ".overlens.json"  # the format and the files of an output, by which --overwrite knows one


def box_output(folder: Path, format: str, *, overwrite: bool) -> FolderOutput:
    """Check that a data set can be written there, as is worth doing before any long work."""
    if format not in (*FORMATS, GIS):
        raise OutputError(f"There is no format named {format!r}. Choose from: {', '.join(sorted([*FORMATS, GIS]))}.")
    return recorded_output(folder, format, overwrite=overwrite)


def recorded_output(folder: Path, format: str, *, overwrite: bool) -> FolderOutput:
    """Return a checked output that replaces only what `record_output` listed under the same format."""

    def is_earlier_output(path: Path) -> bool:
        try:
            record = json.loads((path / _RECORD).read_bytes())
            return bool(record["format"] == format and set(_contents(path)) <= set(record["files"]))
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return False

    output = FolderOutput(folder, overwrite, is_earlier_output)
    output.check()
    return output


def record_output(draft: Path, format: str) -> None:
    (draft / _RECORD).write_text(json.dumps({"format": format, "files": _contents(draft)}), encoding="utf-8")


def write_boxes(
    datasets: Sequence[BoxData], folder: Path, format: str, *, overwrite: bool, progress: Progress = silent
) -> dict[str, Any]:
    """Write one data set with copies of the images. Return `output`, `format`, `images`, `labels` and `notes`."""
    require_apart_from_data(folder, datasets)
    output = box_output(folder, format, overwrite=overwrite)
    each = FORMATS.get(format)
    # YOLO has outlines only in place of boxes, and GIS vectors too, so there they stay only in a copy of the same kind.
    copied = format in ("yolo", GIS) and {format_of(dataset) for dataset in datasets} == {format}
    holds = {*(each.holds if each else ("angles", "ignored")), *(["outlines"] if copied else [])}
    names = {name: (each.spell if each else str)(printable(name)) for dataset in datasets for name in dataset.classes}
    classes = list(dict.fromkeys(names.values()))
    oriented = any(dataset.turned_in_pixels for dataset in datasets)
    categories = tuple(entry for dataset in datasets for entry in dataset.categories)
    splits = defaultdict(list)
    for dataset in datasets:
        for scene in dataset.scenes:
            outlines = scene.outlines if "outlines" in holds else np.full(len(scene.boxes), None)
            written = replace(scene, classes=[names[name] for name in scene.classes], outlines=outlines)
            clip = format_of(dataset) == GIS and not dataset.oriented
            splits[scene.split or split_named(dataset.path.name) or "train"].append((written, clip))

    images = labels = renamed = done = 0
    with output.publishing() as draft:
        parts = {split: draft / split if len(splits) > 1 else draft for split in splits}
        for split, scenes in splits.items():
            copies = ImageFolder(parts[split] / (each.image_folder if each else "images"))
            placed: list[tuple[BoxScene, list[Path]]] = []
            sheets: list[Sheet] = []
            for scene, clip in scenes:
                if each:
                    sheets += (sheet for s in scene.mosaic.sources for sheet in _sheets(scene, s, copies, clip))
                else:
                    placed.append((scene, list(map(copies.copy, scene.mosaic.sources))))
                progress("Copying", done := done + 1, sum(map(len, splits.values())))
            if each:
                each.write(parts[split], Sheets(sheets, classes, oriented, [], categories))
            else:
                from overlens.labels.boxes.gis import write_gis

                write_gis(parts[split], placed)
            images += len(sheets) + sum(len(files) for _, files in placed)
            labels += sum(len(sheet.classes) for sheet in sheets) + sum(len(scene.classes) for scene, _ in placed)
            renamed += copies.renamed
        if each and each.write_index:
            each.write_index(draft, parts, classes)
        record_output(draft, format)

    notes = list(_losses(datasets, format, holds))
    if format == "coco" and categories:
        ids = [(split, s.image_id) for split, scenes in splits.items() for s, _ in scenes if s.image_id is not None]
        notes += coco.losses(categories, ids)
    if respelt := [name for name in names if names[name] != name]:
        notes.append(f"{len(respelt)} class name(s) are spelt anew to suit the format, such as {names[respelt[0]]!r}.")
    if renamed:
        notes.append(f"{renamed:,} image(s) are renamed, so that each has a plain name of its own.")
    return {"output": str(folder), "format": format, "images": images, "labels": labels, "notes": notes}


def _sheets(scene: BoxScene, source: Source, copies: ImageFolder, clip: bool) -> Iterator[Sheet]:
    """Copy one of a scene's files, or its labelled parts, and yield the labels of each copy."""

    def in_pixels(shapes: Any) -> Any:
        return apply_affine(reproject(shapes, scene.mosaic.crs, source.crs), ~source.transform)

    extent = reproject(source.outline, source.crs, scene.mosaic.crs)
    alone = len(scene.mosaic.sources) == 1
    near = np.flatnonzero(alone | shapely.intersects(scene.boxes, extent))
    boxes, whole = in_pixels(scene.boxes[near]), shapely.box(0, 0, source.width, source.height)
    uncut = scene.region is None or extent.difference(scene.region).area < abs(source.transform.determinant)
    for area in [whole] if uncut else shapely.get_parts(in_pixels(scene.region & extent) & whole):
        if area.area < 1:
            continue
        image, (left, top, right, bottom) = (
            (copies.copy(source), (0, 0, source.width, source.height)) if uncut else copies.cut(source, area)
        )
        # Labels that are in pixels are written as they were, even outside their image.
        on = np.flatnonzero((alone and uncut) | (shapely.intersects(boxes, area) & ~shapely.touches(boxes, area)))
        rows, size = near[on], (right - left, bottom - top)
        corners = box_corners(boxes[on]) - (left, top)
        outlines = apply_affine(in_pixels(scene.outlines[rows]), Affine.translation(-left, -top))
        yield Sheet(
            image,
            scene.split,
            corners.clip(0, size) if clip else corners,
            [scene.classes[row] for row in rows],
            [],
            scene.ignored[rows],
            None if shapely.is_missing(outlines).all() else outlines,
            size,
            gsd=scene.mosaic.gsd,
            image_id=scene.image_id if uncut else None,
        )


def _losses(datasets: Sequence[BoxData], format: str, holds: set[str]) -> Iterator[str]:
    """Say what the format cannot hold."""
    name = FORMATS[format].layout if format in FORMATS else "the layer"
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    partly = any(scene.region is not None for scene in scenes)
    if "angles" not in holds and any(dataset.turned_in_pixels for dataset in datasets):
        kept = ", with the turned one as its segmentation" if "outlines" in holds else ""
        yield f"{name} has no angles, so each box is the upright one around its object{kept}."
    if "outlines" not in holds and not all(shapely.is_missing(scene.outlines).all() for scene in scenes):
        yield "Boxes are written without the objects' outlines."
    if "ignored" not in holds and (count := sum(int(scene.ignored.sum()) for scene in scenes)):
        yield f"{name} cannot mark an object as difficult or a crowd, so {count:,} are written as ordinary ones."
    if format == "xview":
        yield "xView's boxes are in whole pixels, so they are rounded."
    if format == "coco" and any(scene.ignored.any() for d in datasets if format_of(d) != format for scene in d.scenes):
        yield "Difficult objects are written as crowds."
    if format == GIS:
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
    if format == GIS and any(dataset.from_points for dataset in datasets):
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


def _contents(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in files if path.name not in (_RECORD, ".DS_Store"))
