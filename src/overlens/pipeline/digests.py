"""Digests of values, of files and of source code."""

import hashlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from overlens.errors import OutputError
from overlens.files import files_under, publishing

_SETTLED_NS = 2 * 10**9  # FAT keeps times to two seconds, so a younger file can change again unseen
_NOT_DATA = (".toml", ".html", ".htm")  # experiments and their reports may lie among the data
_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_LIBRARIES = (
    *("numpy", "opencv-python-headless", "pyogrio", "pyproj", "rasterio", "shapely"),
    *("onnx", "onnxruntime", "segmentation-models-pytorch", "timm", "torch"),
)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:24]


def read_json(path: Path) -> Any:
    """Return None for a file that is absent or damaged: all that a cache holds can be made again."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def write_json(path: Path, value: Any) -> None:
    with publishing(path, overwrite=True) as draft:
        draft.write_text(json.dumps(value), encoding="utf-8")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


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

    def save(self) -> None:
        if self._learnt:
            with suppress(PermissionError, OutputError):  # on Windows, while another run reads it
                write_json(self._memo, (read_json(self._memo) or {}) | self._learnt)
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


class Code:
    """Digests a module with those of its own package that it imports at any depth, without importing them."""

    def __init__(self) -> None:
        self._libraries = [[each.version for each in distributions(name=name)] for name in _LIBRARIES]
        self._read, self.of = cache(_read_module), cache(self._of)

    def _of(self, module: str, unused: tuple[str, ...] = ()) -> str:
        found: dict[str, str] = {}
        waiting = [module]
        while waiting:
            name = waiting.pop()
            if name not in found and not name.startswith(unused) and (source := self._read(name)):
                found[name] = source[0]
                waiting += source[1]
        return digest([found, self._libraries])


def _read_module(name: str) -> tuple[str, list[str]] | None:
    """Return a module's digest and the names that it imports from its package; None if there is no such module."""
    package, *parts = name.split(".")
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    base = Path(spec.origin).parent.joinpath(*parts)
    files = (base.with_suffix(".py"), base / "__init__.py") if parts else (Path(spec.origin),)
    if (file := next(filter(Path.is_file, files), None)) is None:
        return None
    text, imported = file.read_text(encoding="utf-8"), []
    for parent, members, whole in _IMPORT.findall(text):
        if (parent or whole).partition(".")[0] == package:
            imported += [parent or whole, *(f"{parent}.{member}" for member in re.findall(r"\b[a-z]\w*", members))]
    if file.name == "__init__.py" and "__path__" in text:  # a package that finds its own modules
        imported += [f"{name}.{member.stem}" for member in file.parent.glob("[!_.]*.py")]
    return digest(text), imported
