"""Tell a data set's train, val and test parts, and keep those that suit a purpose."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal, TypeAlias

from overlens.errors import LabelError

Purpose: TypeAlias = Literal["train", "evaluate", "all"]

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FOLDER = re.compile(rf"({'|'.join(_WORDS)})[-_ ]?(dev|set|data|images|labels)?\d*")


def split_named(*names: str) -> str:
    """Return the split of the first of these folder names that is one's, or empty text.

    >>> split_named("images", "Valid"), split_named("test2017"), split_named("test-range")
    ('val', 'test', '')
    """
    return next((_WORDS[match[1]] for name in names if (match := _FOLDER.fullmatch(name.lower()))), "")


def split_in_name(file: Path) -> str:
    """Return the split of a file such as `instances_val2017.json`."""
    return split_named(*re.findall("[a-z]+", file.stem.lower()))


def split_among(words: Iterable[str]) -> str:
    """Return the split that one of a name's words gives. `train test split` names none.

    >>> split_among(["train", "masks"]), split_among(["train", "test", "split"]), split_among(["test", "dev"])
    ('train', '', 'test')
    """
    splits = {_WORDS[word] for word in words if word in _WORDS and word != "dev"}  # which has other meanings
    return splits.pop() if len(splits) == 1 else ""


def choose_splits(path: Path, present: Collection[str], purpose: Purpose) -> tuple[set[str], list[str]]:
    """Return the splits to use, and notes that say so."""
    chosen = set(present)
    if purpose == "train" and "test" in chosen:
        if len(chosen) > 1:
            return chosen - {"test"}, ["Its test split is left out."]
        if "test" not in (split_in_name(path), split_named(path.absolute().parent.name)):
            raise LabelError(f"{path} holds only a test split. To train on it, give that split's own folder or file.")
        return chosen, ["It is a test split: scores on it will say nothing about this model."]
    if purpose == "evaluate" and len(chosen) > 1 and (held := [s for s in ("test", "val") if s in chosen]):
        return {held[0]}, [f"Only its {held[0]} split is used."]
    return chosen, []
