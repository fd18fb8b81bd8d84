"""The SQLite file beside a result: a log of edits that only grows, and notes that belong to one run's result."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from overlens.errors import LabelError, OutputError

FORMAT = 1
SUFFIX = ".reviews.sqlite"

_APPLICATION = 0x4F564C52  # OVLR
_WAIT_S = 30
_TABLES = (
    """CREATE TABLE edits (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, tab TEXT NOT NULL, time TEXT NOT NULL,
        task TEXT NOT NULL, action TEXT NOT NULL, label TEXT, shape BLOB, shape_crs TEXT, sample INTEGER NOT NULL,
        undoes TEXT, layout TEXT NOT NULL, place TEXT NOT NULL, outline BLOB, crs TEXT, image TEXT
    )""",
    "CREATE TABLE notes (name TEXT, version TEXT, value BLOB NOT NULL, PRIMARY KEY (name, version))",
)


class Subject(NamedTuple):
    """What an edit is about, told well enough to find it again in the result of another run."""

    layout: str  # of the result that it was first seen in
    place: str  # its row there, or `+` and the id of the edit that added it
    outline: bytes | None  # WKB
    crs: str | None
    image: str | None  # for a shape in pixels


class Entry(NamedTuple):
    number: int | None  # given when it is written
    id: str
    tab: str
    time: str
    task: str
    action: str
    label: str | None
    shape: bytes | None  # WKB
    shape_crs: str | None
    sample: bool
    undoes: str | None  # an id
    subject: Subject


_OWN = len(Entry._fields) - 1
_COLUMNS = ", ".join([*Entry._fields[:_OWN], *Subject._fields])
_INSERT = f"INSERT INTO edits ({_COLUMNS}) VALUES ({', '.join('?' * (_OWN + len(Subject._fields)))})"


class Log:
    """Each call has a connection of its own, so any thread or process can call. The first write makes the file."""

    def __init__(self, result: Path) -> None:
        self.path = result.with_name(result.name + SUFFIX)

    def since(self, number: int) -> list[Entry]:
        rows = self._read(f"SELECT {_COLUMNS} FROM edits WHERE number > ? ORDER BY number", number)
        return [Entry._make((*row[:_OWN], Subject._make(row[_OWN:]))) for row in rows]

    def append(self, entries: Iterable[Entry]) -> None:
        """Write all or none, and return when they are on the disk. One whose id is there already is passed over."""
        with self._writing() as database:
            rows = ((None, *entry[1:_OWN], *entry.subject) for entry in entries)
            database.executemany(f"{_INSERT} ON CONFLICT (id) DO NOTHING", rows)

    def note(self, name: str, version: str) -> bytes | None:
        rows = self._read("SELECT value FROM notes WHERE name = ? AND version = ?", name, version)
        return bytes(rows[0][0]) if rows else None

    def stamp(self, name: str, version: str) -> int:
        """Return a number that changes whenever the note does, without reading it."""
        rows = self._read("SELECT rowid FROM notes WHERE name = ? AND version = ?", name, version)
        return int(rows[0][0]) if rows else 0

    def keep(self, name: str, version: str, value: bytes, *, replace: bool = True) -> None:
        with self._writing() as database:
            conflict = "REPLACE" if replace else "IGNORE"
            database.execute(f"INSERT OR {conflict} INTO notes VALUES (?, ?, ?)", (name, version, value))

    def _read(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        if not self.path.exists():
            return []
        with self._connected() as database:
            database.execute("BEGIN")
            return database.execute(query, values).fetchall() if self._has_tables(database) else []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as database:
            # The rollback journal, unlike WAL, works on network drives and leaves one file to copy.
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE")
            if not self._has_tables(database):
                for statement in (
                    *_TABLES,
                    f"PRAGMA application_id = {_APPLICATION}",
                    f"PRAGMA user_version = {FORMAT}",
                ):
                    database.execute(statement)
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=_WAIT_S, isolation_level=None)) as database:
                yield database
        except sqlite3.OperationalError as error:
            raise OutputError(
                f"The reviews in {self.path} cannot be reached: {error}. "
                "Check that the folder can be written to, and that no other program holds the file."
            ) from error
        except sqlite3.DatabaseError as error:
            raise LabelError(f"{self.path} is not a readable file of reviews: {error}. Move it away.") from error

    def _has_tables(self, database: sqlite3.Connection) -> bool:
        if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return False
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise LabelError(f"{self.path} is another program's database. Move it away.")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise LabelError(f"{self.path} has format {version}, and this version reads {FORMAT}. Upgrade overlens.")
        return True
