"""A folder of finished steps, which any number of runs and experiments can share.

`steps/KEY.json` records a step under the digest of all that went into it. Its files are in `outputs/`, under the
digest of what came out, so a step that runs again to the same result leaves those after it as they are.
"""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.pipeline.digests import Contents, digest, file_digest, named_files, read_json, write_json
from overlens.pipeline.steps import Done, Job, Made

FORMAT = 1


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.contents = Contents(self.folder / "files.json")

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self.folder,)

    def record_of(self, key: str) -> Path:
        return self.folder / "steps" / f"{key}.json"

    def recorded(self, key: str) -> Done | None:
        """Return a step whose files are all there, whatever has become of what it read."""
        record = read_json(self.record_of(key))
        if not record or record["format"] != FORMAT:
            return None
        folder = self.folder / "outputs" / record["folder"]
        return Done(folder, **record["done"]) if _sizes(folder) == record["sizes"] else None

    def find(self, key: str) -> Done | None:
        done = self.recorded(key)
        return done if done and not self.contents.changed(done.reads) else None

    def lock(self, name: str, timeout: float = -1) -> Any:
        """The system lets go of it when its process ends, however that happens."""
        from filelock import FileLock

        return FileLock(self.folder / "locks" / name, timeout)

    def is_locked(self, name: str) -> bool:
        try:
            with self.lock(name, timeout=0):
                return False
        except TimeoutError:
            return True

    def perform(self, job: Job) -> Done:
        """Run a step, or wait for another run that is at it. Its record is written last."""
        with self.lock(job.key):
            if done := self.find(job.key):
                return done
            draft = self.folder / "drafts" / job.key
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            try:
                module, _, function = job.action.partition(":")
                started = time.process_time()
                with _only_warnings():
                    made = getattr(import_module(module), function)(draft, **job.arguments) or Made()
                seconds = time.process_time() - started
                if changed := self.contents.changed(job.watched):
                    raise changed_meanwhile(changed[0])
                return self._keep(job.key, function, draft, made, seconds)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _keep(self, key: str, kind: str, draft: Path, made: Made, seconds: float) -> Done:
        reads, sizes = self.contents.of(made.reads), _sizes(draft)
        if reads:
            self.contents.share()
        files = digest({name: file_digest(file) for name, file in named_files(draft)})
        folder = self.folder / "outputs" / f"{kind}-{files}"
        with self.lock(folder.name):
            if _sizes(folder) != sizes:
                shutil.rmtree(folder, ignore_errors=True)
                folder.parent.mkdir(exist_ok=True)
                draft.rename(folder)
        whole = digest([files, made.result, made.in_place and sorted(reads.values())])
        done: dict[str, Any] = {"result": made.result, "reads": reads, "in_place": made.in_place, "digest": whole}
        done["cpu_seconds"] = round(seconds, 1)
        write_json(self.record_of(key), {"format": FORMAT, "folder": folder.name, "sizes": sizes, "done": done})
        return Done(folder, **read_json(self.record_of(key))["done"])  # just as a later run will find it


def changed_meanwhile(path: str) -> OverlensError:
    return OverlensError(
        f"{path} changed while the experiment was running, or a worker has another copy of it. Run it again."
    )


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
