"""Pascal VOC: an XML file for each image."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from overlens.errors import LabelError
from overlens.labels.boxes.formats import Format
from overlens.labels.boxes.listing import Listing, claim, head, missing_images, unlabelled_images
from overlens.labels.boxes.sheets import Sheet, Sheets, corner_bounds, decimals, upright_corners
from overlens.labels.text import finite

_SIDES = ("xmin", "ymin", "xmax", "ymax")


class _WithoutDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ValueError("it has a DOCTYPE, which could pull in other text")


def read(listing: Listing) -> Sheets | None:
    # Dropping zero bytes lets UTF-16, which XML allows, be recognised too.
    if not (files := [file for file in listing.ending(".xml") if b"<annotation" in head(file).replace(b"\0", b"")]):
        return None
    # Files get renamed and the name inside does not, so it is the second choice.
    labelled_by = listing.paired(files)
    images = {file: image for image, file in labelled_by.items()}
    sheets, missing = [], []
    for file in files:
        try:
            root = ElementTree.parse(file, ElementTree.XMLParser(target=_WithoutDoctype())).getroot()
            if image := images.get(file) or listing.named(root.findtext("filename", ""), file):
                claim(labelled_by, image, file)
                sheets.append(_sheet(root, image, listing.split(image), file))
            else:
                missing.append(file)
        except (ElementTree.ParseError, ValueError, LookupError, OverflowError) as error:
            raise LabelError(f"{file} is not a Pascal VOC file: {error}. Correct it, or export it again.") from error
    notes = missing_images(listing, missing, len(sheets)) + unlabelled_images(listing, len(sheets))
    return Sheets(sheets, sorted({name for sheet in sheets for name in sheet.classes}), False, notes)


def write(folder: Path, data: Sheets) -> None:
    (folder / "Annotations").mkdir()
    for sheet in data.sheets:
        root = ElementTree.Element("annotation")
        _add(root, filename=sheet.image.name)
        _add(ElementTree.SubElement(root, "size"), width=sheet.size[0], height=sheet.size[1], depth=3)
        for name, ignored, bounds in zip(sheet.classes, sheet.ignored, corner_bounds(sheet.corners), strict=True):
            label = ElementTree.SubElement(root, "object")
            _add(label, name=name, pose="Unspecified", truncated=0, difficult=int(ignored))
            _add(ElementTree.SubElement(label, "bndbox"), **dict(zip(_SIDES, decimals(bounds), strict=True)))
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / "Annotations" / f"{sheet.image.stem}.xml", encoding="utf-8")


def _sheet(root: ElementTree.Element, image: Path, split: str, file: Path) -> Sheet:
    labels = root.findall("object")
    classes = [label.findtext("name", "").strip() for label in labels]
    if not all(classes):
        raise ValueError(f"object {classes.index('') + 1} has no name")
    sides = [[label.findtext(f"bndbox/{side}") for side in _SIDES] for label in labels]
    flags = [label.findtext("difficult", "").strip().lower() in ("1", "true") for label in labels]
    width, height = (int(float(root.findtext(f"size/{side}", "").strip() or 0)) for side in ("width", "height"))
    origins = [f"{file}, object {number}" for number in range(1, len(labels) + 1)]
    corners = upright_corners(finite(sides, 4, "bndbox"))
    return Sheet(image, split, corners, classes, origins, np.array(flags, dtype=bool), size=(width, height))


def _add(parent: ElementTree.Element, /, **children: object) -> None:
    for tag, value in children.items():
        ElementTree.SubElement(parent, tag).text = str(value)


FORMAT = Format("Pascal VOC", (".xml",), read, write, holds=("ignored",), rank=4, image_folder="JPEGImages")
