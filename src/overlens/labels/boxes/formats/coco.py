"""COCO: a JSON file that lists images, categories and annotations."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.labels.boxes.folders import printable
from overlens.labels.boxes.formats import Format
from overlens.labels.boxes.listing import Listing, claim, head, missing_images, unlabelled_images
from overlens.labels.boxes.sheets import Sheet, Sheets, corner_bounds, outline_of, upright_corners
from overlens.labels.spelling import class_key
from overlens.labels.text import finite, json_of


def read(listing: Listing) -> Sheets | None:
    if not (files := [file for file in listing.ending(".json") if _is_coco(head(file, -1))]):
        return None
    sheets: list[Sheet] = []
    classes: list[str] = []
    categories: list[dict[str, Any]] = []
    missing: list[str] = []
    labelled_by: dict[Path, Path] = {}
    for file in files:
        with json_of(file, "a COCO data set") as document:
            names = {str(key): name for key, name in sorted(category_names(document).items())}
            labels = document["annotations"]
            boxes = finite([label["bbox"] for label in labels], 4, "bbox")
            corners = upright_corners(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
            rows_of = defaultdict(list)
            for row, label in enumerate(labels):
                if str(label["category_id"]) not in names:
                    raise ValueError(f"annotation {row + 1} has the category_id {label['category_id']}, which it lacks")
                rows_of[str(label["image_id"])].append(row)
            if len({str(entry["id"]) for entry in document["images"]}) < len(document["images"]):
                raise ValueError("two of its images have the same id")
            for entry in document["images"]:
                rows = rows_of.pop(str(entry["id"]), [])
                if not (image := listing.named(entry["file_name"], file)):
                    missing.append(entry["file_name"])
                    continue
                if labelled_by.get(image) == file:
                    raise ValueError(f"it lists {image.name} twice")
                claim(labelled_by, image, file)
                own = [labels[row] for row in rows]
                sheets.append(
                    Sheet(
                        image,
                        listing.split(image, file),
                        corners[rows],
                        [names[str(label["category_id"])] for label in own],
                        [f"{file}, annotation {labels[row].get('id', row + 1)}" for row in rows],
                        np.array(list(map(is_crowd, own)), dtype=bool),
                        np.array([_outline(label.get("segmentation")) for label in own], dtype=object),
                        (int(entry.get("width") or 0), int(entry.get("height") or 0)),
                        image_id=entry["id"],
                    )
                )
            missing += [f"image_id {key}" for key in rows_of]
            classes += names.values()
            categories += (entry | {"name": names[str(entry["id"])]} for entry in document["categories"])
    notes = missing_images(listing, missing, len(sheets)) + unlabelled_images(listing, len(sheets))
    return Sheets(sheets, classes, False, notes, tuple(categories))


def write(folder: Path, data: Sheets) -> None:
    entries = _distinct(data.categories)
    known = {_key(entry["name"]) for entry in entries}
    entries += [{"id": None, "name": name} for name in data.classes if _key(name) not in known]
    numbers = _numbered([entry["id"] for entry in entries])
    categories = [
        entry | {"id": i, "name": printable(entry["name"])} for entry, i in zip(entries, numbers, strict=True)
    ]
    first = {_key(entry["name"]): entry["id"] for entry in reversed(categories)}
    ids = {name: first[_key(name)] for name in data.classes}
    images: list[dict[str, Any]] = []
    labels: list[dict[str, Any]] = []
    for number, sheet in zip(_numbered([sheet.image_id for sheet in data.sheets]), data.sheets, strict=True):
        images.append({"id": number, "file_name": sheet.image.name, "width": sheet.size[0], "height": sheet.size[1]})
        for i, box in enumerate(coco_boxes(sheet.corners)):
            outline = None if sheet.outlines is None else sheet.outlines[i]
            shape = shapely.polygons(sheet.corners[i]) if data.oriented and outline is None else outline
            rings = [] if shape is None else [shapely.get_coordinates(shape.exterior)[:-1].round(2).ravel().tolist()]
            labels.append(
                {
                    "id": len(labels) + 1,
                    "image_id": number,
                    "category_id": ids[sheet.classes[i]],
                    "bbox": box,
                    "area": round(box[2] * box[3] if shape is None else shape.area, 2),
                    "iscrowd": int(sheet.ignored[i]),
                    "segmentation": rings,
                }
            )
    document = {"info": {}, "images": images, "categories": categories, "annotations": labels}
    (folder / "annotations.json").write_text(json.dumps(document), encoding="utf-8")


def _losses(data: Sheets) -> Iterator[str]:
    if any(sheet.ignored.any() for sheet in data.sheets if sheet.image_id is None):
        yield "Difficult objects are written as crowds."
    if not data.categories:  # none of it came from COCO
        return
    yield (
        "The copy keeps COCO's categories and image ids. Annotations are numbered and measured anew, and a polygon in "
        "several parts becomes its hull. Run-length masks, keypoints, attributes and other fields are dropped."
    )
    entries = _distinct(data.categories)
    image_ids = [(sheet.split, sheet.image_id) for sheet in data.sheets if sheet.image_id is not None]
    if len({str(entry["id"]) for entry in entries}) < len(entries) or len(set(image_ids)) < len(image_ids):
        yield "Some images or categories share an id, so all but the first have a new one."
    if len({_key(entry["name"]) for entry in entries}) < len(entries):
        yield "Some categories share a name, so their objects all have the id of the first."


def category_names(document: Any) -> dict[Any, str]:
    return {category["id"]: str(category.get("name") or category["id"]) for category in document["categories"]}


def is_crowd(label: Any) -> bool:
    return bool(int(label.get("iscrowd") or 0))


def _key(name: str) -> str:
    return class_key(printable(name))


def _distinct(categories: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each split's file repeats the categories."""
    return list({(str(entry["id"]), _key(entry["name"])): entry for entry in categories}.values())


def _numbered(ids: Sequence[Any]) -> list[Any]:
    """Keep ids, and give a new one where there is none or it is taken.

    >>> _numbered([7, None, 7, "a"])
    [7, 8, 9, 'a']
    """
    fresh = count(max((int(i) for i in ids if str(i).isdecimal()), default=0) + 1)
    first = {str(i): row for row, i in reversed(list(enumerate(ids))) if i is not None}
    return [i if first.get(str(i)) == row else next(fresh) for row, i in enumerate(ids)]


def coco_boxes(corners: Any) -> list[list[float]]:
    """Return x, y, width and height."""
    low, high = np.hsplit(corner_bounds(corners), 2)
    return list(np.hstack([low, high - low]).round(3).tolist())


def _is_coco(text: bytes) -> bool:
    return b'"images"' in text and b'"annotations"' in text and b'"FeatureCollection"' not in text


def _outline(segmentation: Any) -> Any:
    """A run-length mask gives none."""
    if not segmentation or not isinstance(segmentation, list):
        return None
    return outline_of(segmentation if isinstance(segmentation[0], list) else [segmentation])


FORMAT = Format("COCO", (".json",), read, write, holds=("outlines", "ignored"), rank=3, losses=_losses)
