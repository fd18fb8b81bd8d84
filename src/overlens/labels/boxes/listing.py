"""Find a data set's images and label files, and tell which belong together."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from overlens.errors import ImageryError, LabelError
from overlens.files import files_under
from overlens.labels.boxes.formats import formats, label_suffixes
from overlens.labels.splits import choose_splits, split_in_name, split_named
from overlens.labels.text import read_text

CONTACT_SHEET = "contact-sheet.png"  # a picture of a data set, and no part of it
SYNTHETIC_STEM, PROVENANCE = "synthetic_", "provenance.jsonl"

_IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"labels?|labeltxt.*|annotations?", re.IGNORECASE)
_NOT_IMAGERY = {"masks", "labels", "segmentationclass", "segmentationobject"}


@dataclass(frozen=True, eq=False)
class Listing:
    path: Path  # as it was given
    root: Path  # folders below this one can name a split
    find_images: Callable[[], list[Path]]
    files: list[Path]  # those that may hold labels
    stated_splits: dict[Path, str] = field(default_factory=dict)

    @cached_property
    def images(self) -> list[Path]:
        """Found on first use: a file that turns out to be plain GeoJSON may lie in a very large folder."""
        return self.find_images()

    def ending(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def split(self, image: Path, label_file: Path | None = None) -> str:
        """Return an image's split. `label_file` is one that labels many images, whose name may tell."""
        return (
            self.stated_splits.get(image)
            or (label_file and (split_in_name(label_file) or self._folder_split(label_file)))
            or self._folder_split(image)
            or self._listed_splits.get(image.stem, "")
        )

    def paired(self, files: Iterable[Path]) -> dict[Path, Path]:
        """Map images to the label files that are named after them."""
        by_place = defaultdict(list)
        for image in self.images:
            by_place[_place(image)].append(image)
        places = {file: by_place.get(_place(file), []) for file in files}
        # Where a folder of labels has its own folder of images, a namesake elsewhere is another image.
        settled = {file.parent for file, images in places.items() if images}
        pairs: dict[Path, Path] = {}
        for file, images in places.items():
            near = images if file.parent in settled else self._near(file, self._by_stem.get(file.stem, ()))
            if found := _only(near, file):
                claim(pairs, found, file)
        return pairs

    def named(self, name: str, file: Path) -> Path | None:
        """Return the image that a label file names. The name may have the folders of another machine before it."""
        written = PureWindowsPath(name.strip())
        namesakes = self._by_stem.get(written.stem) or self._by_stem.get(written.name, [])
        images = [image for image in namesakes if image.suffix.lower() == written.suffix.lower()] or namesakes
        if len(images) > 1:
            images = _best(images, [_shared(image.parts[-2::-1], written.parts[-2::-1]) for image in images])
        return _only(images if len(images) < 2 else self._near(file, images, split_in_name(file)), file)

    def _near(self, file: Path, images: Iterable[Path], split: str = "") -> list[Path]:
        """Keep the images that are closest to a file, of those that are not in another split."""
        split = split or self._folder_split(file)
        images = [image for image in images if not split or self._folder_split(image) in ("", split)]
        closeness = [(self._folder_split(i) == split, _shared(i.parts, file.parts), -len(i.parts)) for i in images]
        return _best(images, closeness)

    def _folder_split(self, file: Path) -> str:
        return split_named(*file.parts[_shared(file.parts, self.root.parts) : -1])

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for image in self.images:
            images[image.stem].append(image)
        return images

    @cached_property
    def _listed_splits(self) -> dict[str, str]:
        """Darknet and VOC list each split's images in a file such as `test.txt`."""
        lists = [file for file in self.ending(".txt") if file.stem.isalpha() and file.stem not in self._by_stem]
        return {
            stem: split
            for file in lists
            if (split := split_named(file.stem))
            for line in read_text(file).splitlines()
            for stem in (line.strip(), PureWindowsPath(line.strip()).stem)
        }


def index_listing(path: Path) -> Listing | None:
    """List what a file such as `data.yaml` names; None if it is no such file."""
    indexes = (each.index_file for each in formats().values() if each.index_file and path.is_file())
    return next((index.read(path) for index in indexes if path.suffix.lower() in index.suffixes), None)


def list_files(path: Path, other_images: Sequence[Path] = ()) -> Listing:
    """List a folder or a label file. Images or labels alone are completed from the folders beside theirs."""
    folder = path if path.is_dir() else path.parent
    files = files_under(path, label_suffixes()) + _labels_beside(path) if path.is_dir() else [path]
    return Listing(path, folder, lambda: images_under(folder) or _images_beside(folder) or list(other_images), files)


def images_under(folder: Path) -> list[Path]:
    from overlens.imagery.source import RASTER_SUFFIXES  # loads GDAL, which scoring does without

    depth = len(folder.parts)
    found = [path for path in files_under(folder, RASTER_SUFFIXES) if path.name != CONTACT_SHEET]
    return [path for path in found if _NOT_IMAGERY.isdisjoint(part.lower() for part in path.parts[depth:-1])]


def training_images(path: Path) -> tuple[list[str], list[str]]:
    """Return a scene, or the images of a folder without labels less its masks and its test split, and notes."""
    if not path.is_dir():
        return [str(path)], []
    splits = {file: split_named(*file.relative_to(path).parts[:-1]) for file in images_under(path)}
    if not splits:
        raise ImageryError(f"{path} holds no imagery. Give a raster, or a folder that has some.")
    chosen, notes = choose_splits(path, set(splits.values()), "train")
    return [str(file) for file, split in splits.items() if split in chosen], notes


def is_synthetic(image: Path) -> bool:
    return image.name.startswith(SYNTHETIC_STEM) and (image.absolute().parent.parent / PROVENANCE).is_file()


def _labels_beside(images: Path) -> list[Path]:
    twins = _twins(images, _IMAGE_FOLDER, _LABEL_FOLDER)
    return [file for twin in twins for file in files_under(twin, label_suffixes())]


def in_label_folder(file: Path) -> bool:
    return any(_LABEL_FOLDER.fullmatch(part) for part in file.parts[-3:-1])


def head(file: Path, size: int = 4096) -> bytes:
    """Return the start of a file, to tell its format by."""
    try:
        with file.open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise LabelError(f"{file} cannot be read: {error.strerror}. Check the file.") from error


def claim(labelled_by: dict[Path, Path], image: Path, file: Path) -> None:
    """Record which file labels an image. A second one would double its labels."""
    if (first := labelled_by.setdefault(image, file)) != file:
        raise LabelError(
            f"{first} and {file} both label {image.name}. In place of the folder, give the label file or the folder "
            "of labels that you want."
        )


def missing_images(listing: Listing, missing: Collection[object], found: int) -> list[str]:
    """Return a note on labels whose image is not there. If none is, that is an error."""
    if not missing:
        return []
    example = min(map(str, missing))
    if not found:
        raise LabelError(
            f"{listing.path} has labels but none of their images, such as that of {example}. Put the images beside "
            "the labels, or give their folder too."
        )
    return [f"The labels of {len(missing):,} image(s) that are not there, such as {example}, are left out."]


def unlabelled_images(listing: Listing, used: int) -> list[str]:
    """Return a note on a folder's images that its labels say nothing of."""
    count = len(listing.images) - used if listing.path.is_dir() else 0
    return [f"{count:,} image(s) that the labels do not cover are left out."] if count > 0 else []


def _images_beside(labels: Path) -> list[Path]:
    found = [image for twin in _twins(labels, _LABEL_FOLDER, _IMAGE_FOLDER) for image in images_under(twin)]
    # COCO keeps `annotations` beside folders that are named for their splits.
    return found or (images_under(_above(labels)) if _LABEL_FOLDER.fullmatch(labels.resolve().name) else [])


def _twins(folder: Path, own: re.Pattern[str], other: re.Pattern[str]) -> list[Path]:
    """From `images` find `labels`, and from `images/train` find `labels/train`; or the other way."""
    whole = folder.resolve() if len(folder.parts) < 2 else folder
    for named, base, below in ((whole, _above(folder), ""), (whole.parent, _above(_above(folder)), whole.name)):
        if own.fullmatch(named.name):
            return sorted(twin / below for twin in base.iterdir() if other.fullmatch(twin.name))
    return []


def _above(folder: Path) -> Path:
    return folder.parent if folder.name not in ("", "..") else folder / ".."


def _place(file: Path) -> tuple[str, ...]:
    """What an image's path and its label file's have in common."""
    folders = (part for part in file.parts[:-1] if not (_IMAGE_FOLDER.fullmatch(part) or _LABEL_FOLDER.fullmatch(part)))
    return (*folders, file.stem)


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """Count the leading parts that are equal."""
    pairs = list(zip(first, second, strict=False))
    return next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _best(images: Sequence[Path], merits: Sequence[Any]) -> list[Path]:
    most = max(merits, default=None)
    return [image for image, merit in zip(images, merits, strict=True) if merit == most]


def _only(images: Sequence[Path], file: Path) -> Path | None:
    if len(images) > 1:
        raise LabelError(f"{file} could label {images[0]} or {images[1]}. Rename one of them, or move it away.")
    return images[0] if images else None
