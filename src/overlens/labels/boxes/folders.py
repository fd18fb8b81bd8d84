"""Publish a folder whole or not at all."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from overlens.errors import OutputError


class FolderOutput(NamedTuple):
    path: Path
    overwrite: bool
    is_earlier_output: Callable[[Path], bool]  # nothing else is ever deleted

    def check(self) -> None:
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
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
                (draft := Path(scratch, "new")).mkdir()
                yield draft
                self.check()  # something may have appeared meanwhile
                if target.exists():
                    target.replace(Path(scratch, "old"))
                draft.replace(target)
        except OSError as error:
            raise OutputError(f"{self.path} cannot be written: {error}. Check the disk and the name.") from error


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "_" for character in text) or "_"


def safe_name(text: str) -> str:
    r"""Return text that names one visible file on any system.

    >>> safe_name("../a\\b: c")
    '_._a_b_ c'
    """
    return re.sub(r'^[. ]|[/\\:*?"<>|]', "_", printable(text))
