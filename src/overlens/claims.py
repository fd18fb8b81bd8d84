"""Keep other runs off an output, and clear up after one that was killed.

Each output has one hidden folder, for its lock, its drafts and whatever a run needs to carry on.
Nothing outside that folder is ever deleted.
"""

import errno
import json
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from overlens.errors import OutputError

_DRAFT, _ASIDE, _RENAMES = "draft-", "old", "renames.json"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_holders: dict[Path, int] = {}  # the thread that has claimed each hidden folder


@contextmanager
def claiming(output: Path, *, beside: bool = False) -> Iterator[Path]:
    """Keep other runs off `output`, and yield its hidden folder, which outlives this run if anything is left in it.

    That is inside an output folder that exists, whose parent may not be ours to write in, unless it must be `beside`.
    The lock is the operating system's, so even a kill releases it.
    """
    from filelock import FileLock, Timeout

    folder = _hidden_folder(output, beside=beside)
    lock = FileLock(folder / "lock", timeout=0)
    with _writing(output):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise OutputError(f"Another run is writing {output}. Wait for it, or choose another name.") from None
    try:
        _holders[folder] = threading.get_ident()
        with _writing(output):
            _settle_renames(folder)
        for draft in folder.glob(f"{_DRAFT}*"):
            shutil.rmtree(draft, ignore_errors=True)
        yield folder
    finally:
        _holders.pop(folder, None)
        with suppress(OSError):  # on Windows, where the release deletes it
            Path(lock.lock_file).unlink()  # once released, it could be the next run's
        lock.release()
        with suppress(OSError):
            folder.rmdir()


def recover(output: Path) -> None:
    """Put back what a killed run displaced, and remove its drafts. It is an error if that run is still alive."""
    folder = _hidden_folder(output)
    with _writing(output):
        left = folder.exists()
    if left and not _is_held(folder):
        with claiming(output):
            pass


@contextmanager
def scratch_beside(output: Path) -> Iterator[Path]:
    """Yield an empty folder on the disk of `output`, which is claimed meanwhile, if this run has yet to do so."""
    folder = _hidden_folder(output, beside=True)
    with nullcontext() if _is_held(folder) else claiming(output, beside=True):
        # Not by tempfile, whose folders are private. On Windows a file stays so when it is moved out of one.
        scratch = folder / f"{_DRAFT}{os.urandom(2).hex()}"
        with _writing(output):
            scratch.mkdir()
        try:
            yield scratch
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise OutputError(f"{output} cannot be written: {error.strerror}. Make room on the disk.") from error
            raise
        finally:
            if not (folder / _RENAMES).exists():  # or they are yet to be undone
                shutil.rmtree(scratch, ignore_errors=True)


def put_in_place(draft: Path, output: Path, companions: Sequence[Path] = ()) -> None:
    """Rename a file or folder from `scratch_beside` into place, with its companions, or else leave all as it was.

    Old companions that the draft does not have are removed.
    """
    new = [written for file in companions if (written := draft.with_name(file.name)).exists()]
    old = [file for file in (output, *companions) if file.exists()]
    folder = draft.parent.parent
    try:
        if not (new or output.is_dir()) and old in ([], [output]):
            draft.replace(output)
            return
        try:
            record = [draft.parent.name, draft.name, {file.name: _stamp(file) for file in new}]
            (folder / _RENAMES).write_text(json.dumps(record), encoding="utf-8")
            (folder / _ASIDE).mkdir(exist_ok=True)
            # The main file goes first and comes last, so that it is never seen with another run's companions.
            for file in old:
                file.replace(folder / _ASIDE / file.name)
            for file in new:
                file.replace(output.with_name(file.name))
            draft.replace(output)
        finally:
            _settle_renames(folder)
    except OSError as error:
        raise OutputError(
            f"{output} cannot be put in place: {error.strerror}. Check the disk, and that no program has it open."
        ) from error


def _settle_renames(folder: Path) -> None:
    """Undo the renames of `put_in_place` unless its last one was made, and drop what they replaced."""
    if not (record := folder / _RENAMES).exists():
        return
    try:
        scratch, main, stamps = json.loads(record.read_bytes())
    except ValueError:  # cut short, so the old files are the ones to keep
        scratch, main, stamps = "", "", {}
    drafts = folder / Path(scratch).name
    if (drafts / main).exists():
        for file in (folder.with_name(name) for name in stamps):
            # Since a kill, the user may have put another file there.
            if file.exists() and _stamp(file) == stamps[file.name] and not (drafts / file.name).exists():
                file.replace(drafts / file.name)
        for file in (folder / _ASIDE).glob("*"):
            if not folder.with_name(file.name).exists():
                file.replace(folder.with_name(file.name))
    shutil.rmtree(folder / _ASIDE, ignore_errors=True)
    record.unlink()


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def _hidden_folder(output: Path, *, beside: bool = False) -> Path:
    path = Path(os.path.abspath(output))  # noqa: PTH100 (a link is replaced, not followed)
    folder = path.parent / f".{path.name}.overlens"
    with _writing(output):
        return folder if beside or not path.is_dir() or folder.exists() else path / ".overlens"


def _is_held(folder: Path) -> bool:
    return _holders.get(folder) == threading.get_ident()


@contextmanager
def _writing(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {output}: {error.strerror}. Choose another folder or name.") from error
