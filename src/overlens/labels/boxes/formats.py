"""The formats whose labels are in pixels, in the order in which they are recognised."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from overlens.labels.boxes import coco, dota, voc, xview, yolo
from overlens.labels.boxes.dataset import BoxData
from overlens.labels.boxes.listing import Listing
from overlens.labels.boxes.sheets import Sheets

GIS = "gis"
NEGATIVES = "images without objects"


class Format(NamedTuple):
    layout: str
    read: Callable[[Listing], Sheets | None]  # None if the files are in another format
    write: Callable[[Path, Sheets], None]  # the labels of one split
    holds: tuple[str, ...]  # of angles, outlines and ignored
    image_folder: str = "images"
    spell: Callable[[str], str] = str
    write_index: Callable[[Path, dict[str, Path], list[str]], None] | None = None


FORMATS = {
    "dota": Format("DOTA", dota.read, dota.write, ("angles", "ignored"), spell=dota.one_word),
    "xview": Format("xView", xview.read, xview.write, ()),
    "coco": Format("COCO", coco.read, coco.write, ("outlines", "ignored")),
    "voc": Format("Pascal VOC", voc.read, voc.write, ("ignored",), image_folder="JPEGImages"),
    "yolo": Format("YOLO", yolo.read, yolo.write, ("angles",), write_index=yolo.write_index),
}


def format_of(dataset: BoxData) -> str:
    """Return the name under which `write_boxes` writes a data set's own format."""
    names = {each.layout: name for name, each in FORMATS.items()} | {NEGATIVES: "yolo"}
    return names.get(dataset.layout, GIS)
