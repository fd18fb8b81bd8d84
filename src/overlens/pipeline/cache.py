"""A folder of finished steps, which any number of runs and experiments can share.

`steps/KEY.json` records a step under the digest of all that went into it. Its files are in `outputs/`, under the
digest of what came out, so a step that runs again to the same result leaves those after it as they are.
"""

import logging
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from overlens.pipeline.digests import Contents, digest, file_digest, named_files, read_json, write_json
from overlens.pipeline.steps import Done, Made

FORMAT = 1


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.contents = Contents(self.folder / "files.json")

    def recorded(self, key: str) -> Done | None:
        """Return a step whose files are all there, whatever has become of what it read."""
        record = read_json(self._record(key))
        if not record or record.pop("format") != FORMAT:
            return None
        folder = self.folder / "outputs" / record.pop("folder")
        return Done(folder, **record["done"]) if _sizes(folder) == record["sizes"] else None

    def changed_reads(self, done: Done) -> list[str]:
        return [path for path, now in self.contents.of(done.reads).items() if now != done.reads[path]]

    def find(self, key: str) -> Done | None:
        done = self.recorded(key)
        return done if done and not self.changed_reads(done) else None

    def forget(self, key: str) -> None:
        self._record(key).unlink(missing_ok=True)

    def perform(self, key: str, action: str, arguments: Mapping[str, Any]) -> Done:
        """Run a step, or wait for another run that is at it. Its record is written last."""
        with self._lock(key):
            if done := self.find(key):
                return done
            draft = self.folder / "drafts" / key
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            try:
                module, _, function = action.partition(":")
                started = time.process_time()
                with _only_warnings():
                    made = getattr(import_module(module), function)(draft, **arguments) or Made()
                return self._keep(key, function, draft, made, time.process_time() - started)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def sweep(self) -> None:
        """Remove what killed runs left unfinished."""
        for draft in self.folder.glob("drafts/*"):
            with suppress(TimeoutError), self._lock(draft.name, timeout=0):
                shutil.rmtree(draft, ignore_errors=True)

    def _keep(self, key: str, kind: str, draft: Path, made: Made, seconds: float) -> Done:
        reads, sizes = self.contents.of(made.reads), _sizes(draft)
        self.contents.save()
        files = digest({name: file_digest(file) for name, file in named_files(draft)})
        folder = self.folder / "outputs" / f"{kind}-{files}"
        with self._lock(folder.name):
            if _sizes(folder) != sizes:
                shutil.rmtree(folder, ignore_errors=True)
                folder.parent.mkdir(exist_ok=True)
                draft.rename(folder)
        whole = digest([files, made.result, made.in_place and sorted(reads.values())])
        done: dict[str, Any] = {"result": made.result, "reads": reads, "in_place": made.in_place, "digest": whole}
        done["cpu_seconds"] = round(seconds, 1)
        write_json(self._record(key), {"format": FORMAT, "folder": folder.name, "sizes": sizes, "done": done})
        return Done(folder, **read_json(self._record(key))["done"])  # just as a later run will find it

    def _record(self, key: str) -> Path:
        return self.folder / "steps" / f"{key}.json"

    def _lock(self, name: str, timeout: float = -1) -> Any:
        from filelock import FileLock

        return FileLock(self.folder / "locks" / name, timeout)


def _sizes(folder: Path) -> str | None:
    """Tells quickly whether a file was taken out of a folder, or cut short."""
    return digest({name: file.stat().st_size for name, file in named_files(folder)}) if folder.is_dir() else None


@contextmanager
def _only_warnings() -> Iterator[None]:
    logger = logging.getLogger("overlens")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
