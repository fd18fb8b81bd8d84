"""Find input files, and publish output files whole or not at all."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from overlens.claims import put_in_place, recover, scratch_beside
from overlens.errors import OutputError, OverlensError
from overlens.links import is_url, public_name

PathLike: TypeAlias = str | os.PathLike[str]

_PROBE_BYTES = 8192


def as_list(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """Accept one path or several. A URL comes back without its secrets."""
    listed = [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(p) for p in paths]
    if not listed:
        raise OverlensError("The list of inputs is empty. Give at least one path.")
    return [public_name(path) for path in listed]


def real_name(path: PathLike) -> str:
    """Return a name that is the same from any working folder, and under any signature of a URL."""
    name = public_name(os.fspath(path))
    return name if is_url(name) or not Path(name).exists() else os.path.realpath(name)


def files_under(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """List a folder's files, or those with these extensions, at any depth, in order, leaving out hidden ones."""
    found: list[Path] = []
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in visited:  # a link can lead in a circle
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += (Path(parent, name) for name in files if not name.startswith("."))
    return sorted(path for path in found if suffixes is None or path.suffix.lower() in suffixes)


def material_files(mesh: Path) -> list[Path]:
    """List the files that an OBJ model may take its colours from: those beside it, and no others."""
    return sorted(file for file in mesh.parent.glob("*.[mM][tT][lL]") if file.is_file())


def check_output(path: Path, *, overwrite: bool, companions: Sequence[Path] = ()) -> None:
    """Refuse an output that is a folder, or that exists and may not or cannot be replaced."""
    recover(path)
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Give the name of a file.")
    for taken in (path, *companions):
        if taken.exists() and not overwrite:
            raise OutputError(f"{taken} already exists. Choose another name, or pass --overwrite.")
        if _is_locked(taken):
            raise OutputError(f"{taken} is locked, as by a GIS that has it open. Close it, or choose another name.")


def _is_locked(path: Path) -> bool:
    """Windows replaces no file that is open. Renaming one to itself finds that out before the work, not after."""
    try:
        path.rename(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def require_model_name(path: Path) -> None:
    if path.suffix.lower() != ".onnx":
        raise OutputError(f"{path} is not the name of a model file. End it in .onnx.")


def require_page_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"{path} is not the name of a web page. End it in .html.")


def check_report(path: PathLike | None, *, overwrite: bool) -> None:
    """Refuse, before any work is done, a report that could not be written."""
    if path is not None:
        require_page_name(Path(path))
        check_output(Path(path), overwrite=overwrite)


def require_apart(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, even with --overwrite."""
    # On macOS a name in another case is the same file, and `resolve` does not say so.
    at_risk = defaultdict(list)
    for file in filter(Path.exists, outputs):
        at_risk[str(file.resolve()).casefold()].append(file)
    for file in filter(Path.exists, inputs if at_risk else ()):
        if any(map(file.samefile, at_risk[str(file.resolve()).casefold()])):
            raise OutputError(f"The output would replace {file}, which is part of the input. Choose another name.")


@contextmanager
def publishing(path: Path, *, overwrite: bool, companions: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a draft path in a hidden folder beside `path`, and rename the draft into place on success.

    `companions` are the other files of a format that has several. They move with the draft,
    and old ones that the draft does not have are removed.
    """
    check_output(path, overwrite=overwrite, companions=companions)
    with scratch_beside(path) as folder:
        # GDAL gives a Shapefile a lower-case extension whatever it is asked for.
        draft = Path(folder, path.name).with_suffix(path.suffix.lower())
        yield draft
        # Not the folder's other files: Windows cuts none short that is mapped into memory, as training's are.
        for file in filter(Path.is_file, (draft, *(folder / companion.name for companion in companions))):
            require_room(file)
        check_output(path, overwrite=overwrite, companions=companions)  # one may have appeared meanwhile
        put_in_place(draft, path, companions)


def require_room(file: Path) -> None:
    """Raise an OSError if a file cannot grow. GDAL is silent when the disk fills as it writes a file's last bytes."""
    with file.open("ab") as stream:
        size = stream.tell()
        stream.write(os.urandom(_PROBE_BYTES))  # which no file system can compress
    os.truncate(file, size)
