"""DOTA: a text file of quadrilaterals for each image."""

import re
from pathlib import Path

from overlens.labels.boxes.listing import Listing, head, missing_images, unlabelled_images
from overlens.labels.boxes.sheets import Sheet, Sheets, decimals
from overlens.labels.dota import read_dota_file

_ROW = re.compile(rb"^\W*(imagesource:|([-.\d]+[ \t]+){8}[^-.\d\s])", re.MULTILINE)
_FILES_SAMPLED = 50


def read(listing: Listing) -> Sheets | None:
    texts = listing.ending(".txt")
    files = [file for file in texts if any(part.lower().startswith("labeltxt") for part in file.parts[-4:-1])]
    if not files and not any(_ROW.search(head(file)) for file in texts[:: len(texts) // _FILES_SAMPLED + 1]):
        return None
    pairs = listing.paired(files or texts)
    sheets = []
    for image, file in pairs.items():
        lines, classes, corners, difficult, gsd = read_dota_file(file)
        origins = [f"{file}, line {line}" for line in lines]
        sheets.append(Sheet(image, listing.split(image), corners, classes, origins, difficult, gsd=gsd))
    strays = [file for file in set(files or texts) - set(pairs.values()) if files or _ROW.search(head(file))]
    notes = missing_images(listing, strays, len(pairs)) + unlabelled_images(listing, len(pairs))
    return Sheets(sheets, sorted({name for sheet in sheets for name in sheet.classes}), True, notes)


def write(folder: Path, data: Sheets) -> None:
    (folder / "labelTxt").mkdir()
    for sheet in data.sheets:
        lines = ["imagesource:unknown", f"gsd:{sheet.gsd:.8f}"] if sheet.gsd else []
        for corners, name, ignored in zip(sheet.corners, sheet.classes, sheet.ignored, strict=True):
            lines.append(" ".join([*decimals(corners), name, str(int(ignored))]))
        (folder / "labelTxt" / f"{sheet.image.stem}.txt").write_text("".join(f"{x}\n" for x in lines), encoding="utf-8")


def one_word(name: str) -> str:
    """DOTA's fields end at a space."""
    return "-".join(name.split())
