"""Read a COCO data set and a list of results as the official scorer does: by ids, with masks, and with no image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids, Mask
from overlens.errors import LabelError
from overlens.labels.boxes.formats.coco import category_names, is_crowd
from overlens.labels.text import finite, json_of

_MOST_STEPS = 2_000_000


class CocoObjects(NamedTuple):
    images: Ids  # positions among the data set's images, in the order of their ids
    classes: Ids  # positions among its categories
    boxes: Floats  # x, y, width and height
    areas: Floats
    scores: Floats
    crowds: Mask
    masks: list[Any] | None  # run-length encoded


class CocoSet(NamedTuple):
    images: dict[Any, int]  # from id to position
    classes: dict[Any, int]
    names: list[str]
    objects: CocoObjects


def read_coco(truth: Path, results: Path, *, masks: bool) -> tuple[CocoSet, CocoObjects]:
    """Read a data set and results for it. Masks are read if asked for, or if the results have no boxes."""
    with json_of(results, "a list of COCO results") as found:
        if not isinstance(found, list):
            raise TypeError("it is not a list")
        boxed = all(result.get("bbox") for result in found)
        masks = masks or not boxed
        dataset = _read_dataset(truth, masks)
        for key, known in (("image_id", dataset.images), ("category_id", dataset.classes)):
            if unknown := [result[key] for result in found if result[key] not in known]:
                raise LabelError(f"{results} has the {key} {unknown[0]!r}, which {truth} does not. Use its ids.")
        encoded = [_encoded(result["segmentation"], None) for result in found] if masks else None
        if boxed:
            boxes = finite([result["bbox"] for result in found], 4, "bbox")
            areas = boxes[:, 2] * boxes[:, 3]
        else:
            from pycocotools import mask

            boxes, areas = mask.toBbox(encoded), np.array([mask.area(each) for each in encoded or ()], dtype=float)
        scores = finite([result["score"] for result in found], 1, "score")[:, 0]
        places = _positions(found, dataset.images, dataset.classes)
        return dataset, CocoObjects(*places, boxes, areas, scores, np.zeros(len(found), dtype=bool), encoded)


def _read_dataset(path: Path, masks: bool) -> CocoSet:
    with json_of(path, "a COCO data set") as document:
        by_id = {image["id"]: image for image in document["images"]}
        names = category_names(document)
        images, classes = ({key: i for i, key in enumerate(sorted(ids))} for ids in (by_id, names))
        labels = [a for a in document["annotations"] if a["image_id"] in images and a["category_id"] in classes]
        boxes = finite([label["bbox"] for label in labels], 4, "bbox")
        areas = finite(
            [label.get("area", box[2] * box[3]) for label, box in zip(labels, boxes, strict=True)], 1, "area"
        )
        crowds = np.array(list(map(is_crowd, labels)), dtype=bool)
        encoded = [_encoded(label["segmentation"], by_id[label["image_id"]]) for label in labels] if masks else None
        objects = CocoObjects(
            *_positions(labels, images, classes), boxes, areas[:, 0], np.ones(len(labels)), crowds, encoded
        )
        return CocoSet(images, classes, [names[key] for key in classes], objects)


def _positions(rows: list[Any], images: dict[Any, int], classes: dict[Any, int]) -> tuple[Ids, Ids]:
    return (
        np.array([images[row["image_id"]] for row in rows], dtype=int),
        np.array([classes[row["category_id"]] for row in rows], dtype=int),
    )


def _require_drawable(height: int, width: int, rings: Sequence[Any] = ()) -> None:
    """pycocotools counts pixels in 32 bits, and reserves memory for every step along an outline."""
    if not (min(height, width) >= 0 and height * width < 2**32):
        raise ValueError(f"a mask is {width} x {height} pixels, and the limit is {2**32 // 10**6:,} megapixels")
    if not all(2 * sum(map(abs, ring)) < _MOST_STEPS or _is_short(ring) for ring in rings):
        raise ValueError(f"a mask's outline is not a number or is over {_MOST_STEPS:,} pixels long")


def _is_short(ring: Sequence[float]) -> bool:
    return bool(np.abs(np.diff(np.array([0, 0, *ring], dtype=float).reshape(-1, 2), axis=0)).sum() < _MOST_STEPS)


def _encoded(segmentation: Any, image: Any) -> Any:
    from pycocotools import mask

    if isinstance(segmentation, list):
        rings = [ring for ring in segmentation if len(ring) >= 6]
        if image is None or not rings:
            raise ValueError("a mask is empty or, among results, not run-length encoded")
        _require_drawable(image["height"], image["width"], rings)
        return mask.merge(mask.frPyObjects(rings, image["height"], image["width"]))
    _require_drawable(*segmentation["size"])
    if isinstance(segmentation["counts"], list):
        return mask.frPyObjects(segmentation, *segmentation["size"])
    return {"size": list(map(int, segmentation["size"])), "counts": segmentation["counts"]}
