"""Publish a folder whole or not at all."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from overlens.claims import claiming, put_in_place, recover, scratch_beside
from overlens.errors import OutputError

_WINDOWS_DEVICE = r"(?i:con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|$)"  # with any extension

_RECORD = ".overlens.json"  # the format and the files of an output, by which --overwrite knows one


class FolderOutput(NamedTuple):
    path: Path
    overwrite: bool
    is_earlier_output: Callable[[Path], bool]  # nothing else is ever deleted

    def check(self) -> None:
        recover(self.path.resolve())
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"{self.path} is a file. Give the name of a folder.")
        if Path.cwd().is_relative_to(self.path.resolve()):
            raise OutputError(f"{self.path} is or holds the current folder. Give the name of a new one.")
        if self.path.exists() and any(self.path.iterdir()):
            if not self.is_earlier_output(self.path):
                raise OutputError(
                    f"{self.path} holds files that are not an earlier output of this kind, so it is not replaced, "
                    "even with --overwrite. Choose another name."
                )
            if not self.overwrite:
                raise OutputError(f"{self.path} already exists. Choose another name, or pass --overwrite.")

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Yield an empty draft folder, and rename it into place on success."""
        self.check()
        target = self.path.resolve()
        try:
            with claiming(target, beside=True), scratch_beside(target) as scratch:
                (draft := Path(scratch, "new")).mkdir()
                yield draft
                self.check()  # something may have appeared meanwhile
                put_in_place(draft, target)
        except OSError as error:
            raise OutputError(f"{self.path} cannot be written: {error}. Check the disk and the name.") from error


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


def _contents(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in files if path.name not in (_RECORD, ".DS_Store"))


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "_" for character in text) or "_"


def safe_name(text: str) -> str:
    r"""Return text that names one visible file on any system.

    >>> [safe_name(text) for text in ("../a\\b: c", "Aux.png", "auxiliary", "etc.")]
    ['_._a_b_ c', '_Aux.png', 'auxiliary', 'etc_']
    """
    return re.sub(rf'^[. ]|[. ]$|[/\\:*?"<>|]|^(?={_WINDOWS_DEVICE})', "_", printable(text))
