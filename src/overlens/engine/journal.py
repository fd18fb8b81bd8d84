"""Keep each finished job's result on disk, so that a run that was cut short can carry on."""

import logging
import sqlite3
import threading
import zlib
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overlens.engine.packing import Packed
from overlens.errors import OutputError

log = logging.getLogger(__name__)

FORMAT = 1
# A commit outlives a kill without waiting for the disk. What a power cut may spoil is checked before it is used.
_SET_UP = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA secure_delete = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA journal_mode = TRUNCATE;
    PRAGMA user_version = {FORMAT};
    CREATE TABLE IF NOT EXISTS results (stage TEXT, job INTEGER, crc INTEGER, result BLOB, PRIMARY KEY (stage, job));
"""


class Journal:
    """An SQLite file that any number of threads can use. A stage goes by its key."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock, self._begun = path, threading.Lock(), False
        earlier = path.exists() and _is_sound(path)
        if path.exists() and not earlier:
            log.warning("The journal of an earlier run is damaged or of another version, so this one starts afresh.")
            self._delete()
        try:
            with ExitStack() as on_failure:
                self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
                on_failure.callback(self.close, keep=earlier)
                self._database.create_function("crc32", 1, zlib.crc32)
                self._database.executescript(_SET_UP)
                on_failure.pop_all()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def page(self, stage: str) -> "Page":
        """Return a stage's part. An earlier run's results are dropped if they are not even of the first stage."""
        self.execute("DELETE FROM results WHERE stage = ? AND crc != crc32(result)", stage)
        [(done,)] = self.execute("SELECT count(*) FROM results WHERE stage = ?", stage)
        if not (self._begun or done) and self.holds_results():
            log.info("The imagery, the model or an option has changed since the earlier run, so this starts afresh.")
            self.execute("DELETE FROM results")
        self._begun = True
        return Page(self, stage, done)

    def holds_results(self) -> bool:
        return bool(self.execute("SELECT 1 FROM results LIMIT 1"))

    def close(self, *, keep: bool) -> None:
        with self._lock:
            self._database.close()
        if not keep:
            self._delete()

    def _delete(self) -> None:
        for file in (self.path, Path(f"{self.path}-journal")):  # SQLite's own, for undoing half a commit
            file.unlink(missing_ok=True)

    def execute(self, statement: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> OutputError:
        return OutputError(f"{self.path} cannot be written: {error}. Check the disk, and run the same command again.")


@dataclass(frozen=True)
class Page:
    """The results of one stage's jobs, by their numbers."""

    journal: Journal
    stage: str
    done: int  # by earlier runs

    def get(self, job: int) -> Packed | None:
        query = "SELECT result FROM results WHERE stage = ? AND job = ?"
        rows = self.journal.execute(query, self.stage, job) if self.done else []
        return next((Packed(result) for (result,) in rows), None)

    def put(self, job: int, result: Packed) -> None:
        row = self.stage, job, zlib.crc32(result), memoryview(result)
        self.journal.execute("REPLACE INTO results VALUES (?, ?, ?, ?)", *row)


def _is_sound(path: Path) -> bool:
    """The quick check would pass an index that a power cut has left pointing at another job's result."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
        [(version,)], [(state,)] = map(database.execute, ("PRAGMA user_version", "PRAGMA integrity_check(1)"))
        database.execute("SELECT stage, job, crc, result FROM results LIMIT 0")
        return bool(version == FORMAT and state == "ok")
    return False
