"""Keep track of who uses what in a cache, and remove what nobody does.

`used/EXPERIMENT/KEY` says that an experiment has used a step, and `runs/NAME` that a run may be under way.
"""

import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from overlens.pipeline.cache import Cache
from overlens.pipeline.digests import DIGEST_LENGTH, named_files, read_json

_GATE = "gate"  # the lock that keeps runs from starting while steps are dropped
_DIGEST = "[0-9a-f]" * DIGEST_LENGTH  # only such names are removed, since --cache may be a folder with other files


class Upkeep:
    """One experiment's share of a cache. `name` tells it from the others."""

    def __init__(self, cache: Cache, name: str) -> None:
        self._cache, self._marks = cache, cache.folder / "used" / name

    @contextmanager
    def running(self) -> Iterator[str]:
        """Keep others from pruning, and yield the name of the lock that does so."""
        marker = self._cache.folder / "runs" / secrets.token_hex(DIGEST_LENGTH // 2)
        with ExitStack() as stack:
            stack.callback(self.sweep)  # which takes the marker too
            with self._cache.lock(_GATE):
                stack.enter_context(self._cache.lock(marker.name))
                _touch(marker)
            self.sweep()
            yield marker.name

    def sweep(self) -> bool:
        """Remove what ended runs have left behind, and return whether any is still at work."""
        for draft in self._named("drafts"):
            with suppress(TimeoutError), self._cache.lock(draft.name, timeout=0):
                shutil.rmtree(draft, ignore_errors=True)
        for marker in self._named("runs"):
            if not self._cache.is_locked(marker.name):
                self._remove(marker)
        return bool(self._named("drafts") or self._named("runs"))

    def has_claimed(self, keys: Iterable[str]) -> bool:
        return self._claimed().issuperset(keys)

    def claim(self, key: str) -> None:
        _touch(self._marks / key)

    def unused(self, keys: Collection[str]) -> dict[str, Any]:
        """Count what `prune` would drop."""
        return _counted(*self._unused(keys))

    def prune(self, keys: Collection[str]) -> dict[str, Any] | None:
        """Drop and count the steps that only this experiment has used, except these. None if a run is under way."""
        with self._cache.lock(_GATE):
            if self.sweep():
                return None
            records, outputs = self._unused(keys)
            counts = _counted(records, outputs)
            for path in (*records, *outputs):  # in this order, so that no step is ever found half gone
                self._remove(path)
            for key in self._claimed().difference(keys):
                (self._marks / key).unlink()
            return counts

    def _claimed(self) -> set[str]:
        return {mark.name for mark in self._marks.glob(_DIGEST)}

    def _unused(self, keys: Collection[str]) -> tuple[set[Path], list[Path]]:
        """Return the records, and the folders that no other record names."""
        others = {mark.name for mark in self._marks.parent.glob("*/*") if mark.parent != self._marks}
        records = set(self._named("steps", suffix=".json"))
        dropped = records.intersection(map(self._cache.record_of, self._claimed().difference(keys, others)))
        needed = {(read_json(record) or {}).get("folder") for record in records - dropped}
        return dropped, [folder for folder in self._named("outputs", prefix="*-") if folder.name not in needed]

    def _named(self, folder: str, prefix: str = "", suffix: str = "") -> list[Path]:
        return list((self._cache.folder / folder).glob(f"{prefix}{_DIGEST}{suffix}"))

    def _remove(self, path: Path) -> None:
        """Remove a file or a folder, with its lock."""
        shutil.rmtree(path, ignore_errors=True)
        for file in (path, self._cache.folder / "locks" / path.stem):
            with suppress(OSError):
                file.unlink()


def _touch(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def _counted(records: Collection[Path], outputs: Iterable[Path]) -> dict[str, Any]:
    size = sum(file.stat().st_size for folder in outputs for _, file in named_files(folder))
    return {"steps": len(records), "megabytes": round(size / 1e6, 1)}
