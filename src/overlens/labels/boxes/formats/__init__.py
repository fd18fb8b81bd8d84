"""The formats whose labels are in pixels. Each module here is one, and describes itself in `FORMAT`."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from overlens.labels.boxes.sheets import Sheets
from overlens.labels.discovery import formats_in

if TYPE_CHECKING:
    from overlens.labels.boxes.dataset import BoxData
    from overlens.labels.boxes.listing import Listing

GIS = "gis"
NEGATIVES = "images without objects"

# `own outlines` stand in place of boxes, so they are written only in a copy of data that is in the same format.
Held: TypeAlias = Literal["angles", "outlines", "own outlines", "ignored"]


class Index(NamedTuple):
    """A file that lists a data set's splits, and can be given in place of its folder."""

    suffixes: tuple[str, ...]
    read: Callable[[Path], "Listing"]
    write: Callable[[Path, dict[str, Path], list[str]], None]  # takes the folder, each split's folder, and the classes


class Format(NamedTuple):
    """The module's name is the one that `convert --to` takes."""

    layout: str  # the name in messages
    suffixes: tuple[str, ...]  # of its label files
    read: Callable[["Listing"], Sheets | None]  # None if the files are in another format
    write: Callable[[Path, Sheets], None]  # the labels of one split, whose images are already in `image_folder`
    holds: tuple[Held, ...] = ()
    rank: int = 0  # a folder that has several formats is read as the one with the lowest
    image_folder: str = "images"
    spell: Callable[[str], str] = str  # a class name as the format can hold it
    losses: Callable[[Sheets], Iterable[str]] = lambda _: ()  # what else writing loses, in sentences
    index_file: Index | None = None


@cache
def formats() -> dict[str, Format]:
    """Return them by name, in the order in which they are recognised."""
    return dict(sorted(formats_in(__name__, __path__).items(), key=lambda named: named[1].rank))


def label_suffixes() -> set[str]:
    return {suffix for each in formats().values() for suffix in each.suffixes}


def format_of(dataset: "BoxData") -> str:
    """Return the name under which `write_boxes` writes a data set's own format."""
    names = {each.layout: name for name, each in formats().items()} | {NEGATIVES: "yolo"}
    return names.get(dataset.layout, GIS)
