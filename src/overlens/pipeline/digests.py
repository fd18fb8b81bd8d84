"""Digests of values and of files."""

import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from overlens.files import files_under

DIGEST_LENGTH = 24

_SETTLED_NS = 2 * 10**9  # FAT keeps times to two seconds, so a younger file can change again unseen
_NOT_DATA = (".toml", ".html", ".htm")  # experiments and their reports may lie among the data


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:DIGEST_LENGTH]


def read_json(path: Path) -> Any:
    """Return None for a file that is absent or damaged: all that a cache holds can be made again."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def write_json(path: Path, value: Any) -> None:
    """Several runs may write one file at once, which `publishing` would refuse. The last one's stays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_text(json.dumps(value), encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def named_files(folder: Path) -> Iterator[tuple[str, Path]]:
    depth = len(folder.parts)
    return (("/".join(file.parts[depth:]), file) for file in files_under(folder))


class Contents:
    """Digests the user's files. One is read again only if its size or its times have changed."""

    def __init__(self, memo: Path) -> None:
        self._memo = memo
        self._known: dict[str, list[Any]] = read_json(memo) or {}
        self._learnt: dict[str, list[Any]] = {}

    def of(self, paths: Iterable[str | Path]) -> dict[str, str]:
        """Digest each folder with all in it, and each file with its sidecars, such as a Shapefile's."""
        by_stem = cache(_by_stem)
        digests = {}
        for path in map(Path, paths):
            if path.is_dir():
                files = [(name, file) for name, file in named_files(path) if file.suffix.lower() not in _NOT_DATA]
            else:
                files = sorted({("".join(f.suffixes), f) for f in (path, *by_stem(path.parent)[_stem(path)])})
            digests[str(path)] = digest(sorted((name, self._of_file(file)) for name, file in files))
        return digests

    def changed(self, digests: Mapping[str, str]) -> list[str]:
        """Return the paths that no longer have these digests."""
        return [path for path, now in self.of(digests).items() if now != digests[path]]

    def share(self) -> None:
        """Save what was learnt here, and take in what other processes have saved."""
        self._known = (read_json(self._memo) or {}) | self._learnt
        if self._learnt:
            with suppress(OSError):  # the disk is full or, on Windows, another run is reading it
                write_json(self._memo, self._known)
                self._learnt = {}

    def _of_file(self, file: Path) -> str:
        try:
            status = file.stat()
        except FileNotFoundError:
            return ""
        stamp, known = [status.st_size, status.st_mtime_ns, status.st_ctime_ns], self._known.get(str(file))
        if known is None or known[1:] != stamp:
            known = [file_digest(file), *stamp]
            if abs(time.time_ns() - status.st_mtime_ns) > _SETTLED_NS:
                self._known[str(file)] = self._learnt[str(file)] = known
        return str(known[0])


def _stem(file: Path) -> str:
    return file.name.partition(".")[0]


def _by_stem(folder: Path) -> defaultdict[str, list[Path]]:
    files = defaultdict(list)
    for file in folder.glob("*"):
        if file.suffix.lower() not in _NOT_DATA and file.is_file():
            files[_stem(file)].append(file)
    return files
