"""Tell masks from images, and pair them, by the names of files and folders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from overlens.errors import LabelError
from overlens.labels.cover.legend import listed
from overlens.labels.splits import Purpose, choose_splits, split_among

_MASK_WORD = re.compile(r"(mask|label|annotation|target|segmap|segmentation)s?|gt|gts|ann|annot|(ground)?truth|seg")
_IMAGE_WORD = re.compile(r"(image|img|photo|ortho)s?|imagery")
_OTHER_AFFIX = re.compile(r"sat|rgb|lab|lbl|class|classes|ids?|colou?r")


class Found(NamedTuple):
    """A raster, and the folder that was given for it."""

    path: Path
    root: Path

    @property
    def folders(self) -> tuple[str, ...]:
        return self.path.parent.relative_to(self.root).parts

    @property
    def split(self) -> str | None:
        return next(filter(None, map(split_of_folder, reversed(self.folders))), None)

    @property
    def mask_folder(self) -> Path | None:
        """The deepest folder to say what it holds decides, and else the file's own name."""
        for depth in range(len(self.folders), 0, -1):
            if names_masks(self.folders[depth - 1]):
                return self.root.joinpath(*self.folders[:depth])
            if any(map(_IMAGE_WORD.fullmatch, _words(self.folders[depth - 1]))):
                return None
        return self.path.parent if names_masks(self.path.stem) else None


def names_masks(name: str) -> bool:
    return any(map(_MASK_WORD.fullmatch, _words(name)))


def split_of_folder(name: str) -> str:
    return split_among(_words(name))


def for_purpose(files: list[Found], purpose: Purpose) -> tuple[list[Found], list[str]]:
    """Keep the splits that suit the purpose, and say what is left out."""
    splits, notes = choose_splits(files[0].root, {file.split or "" for file in files}, purpose)
    return [file for file in files if (file.split or "") in splits], notes


def pair_by_name(images: Sequence[Found], masks: Sequence[Found]) -> dict[Found, Found]:
    """Return the image of each mask that has one. Among namesakes, it is the one in the most similar folders."""
    if len(images) == len(masks) == 1:
        return {masks[0]: images[0]}
    namesakes = defaultdict(list)
    for image in images:
        namesakes[_stem(image)].append(image)
    mask_of: dict[Found, Found] = {}
    for mask in masks:
        rivals = [image for image in namesakes[_stem(mask)] if len({image.split, mask.split} - {None}) < 2]
        likeness = [_likeness(image, mask) for image in rivals]
        closest = [image for image, alike in zip(rivals, likeness, strict=True) if alike == max(likeness)]
        if len(closest) > 1:
            raise LabelError(
                f"{mask.path} could be the mask of {listed(image.path for image in closest)}. "
                "Give the folder of images and the folder of masks, in place of the one that holds them."
            )
        if closest and (other := mask_of.setdefault(closest[0], mask)) != mask:
            raise LabelError(
                f"{other.path} and {mask.path} are both masks of {closest[0].path}. Give the folder of images and "
                "a folder with one mask for each, in place of the one that holds them."
            )
    return {mask: image for image, mask in mask_of.items()}


def _words(name: str) -> list[str]:
    """Split at anything but letters and digits, between the two, and before a capital.

    >>> _words("JPEGImages"), _words("tile12_gtFine")
    (['jpeg', 'images'], ['tile', '12', 'gt', 'fine'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def _stem(file: Found) -> str:
    affixes = (_MASK_WORD, _IMAGE_WORD, _OTHER_AFFIX)
    return " ".join(word for word in _words(file.path.stem) if not any(affix.fullmatch(word) for affix in affixes))


def _likeness(image: Found, mask: Found) -> tuple[int, bool, bool]:
    shared = len(set(image.folders) & set(mask.folders)) + (image.split == mask.split)
    said = any(_IMAGE_WORD.fullmatch(word) for folder in image.folders for word in _words(folder))
    return shared, said, image.path.stem in mask.path.stem
