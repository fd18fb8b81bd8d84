"""All that one server holds: the places, the models and the jobs."""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from overlens.app.catalogue import Catalogue, Entry, Options, id_of
from overlens.app.imagery import close_files
from overlens.app.jobs import Job, Work
from overlens.app.place import Place
from overlens.errors import ModelError, OverlensError
from overlens.labels.names import TASKS
from overlens.models.lookup import starter_names
from overlens.models.runtime import read_card
from overlens.synthesis.disasters import KINDS


class Model(NamedTuple):
    source: str  # a path, or a starter's name
    name: str
    task: str


class Workspace:
    def __init__(self, paths: Sequence[str], options: Options) -> None:
        self.options, self.catalogue = options, Catalogue(paths, options)
        scenarios = [Entry(f"Rendered {kind}", kind, rendered=kind) for kind in KINDS]
        self.entries = {entry.id: entry for entry in self.catalogue.entries or scenarios}
        self.jobs: dict[str, Job] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix="overlens-", ignore_cleanup_errors=True)
        self._places: dict[str, Place] = {}
        self._opening: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def place(self, id: str) -> Place:
        with self._opening[id]:
            if id not in self._places:
                self._places[id] = Place(self.entries[id], self.options, Path(self._scratch.name))
            return self._places[id]

    def read_ahead(self) -> None:
        """Read the result that the page will open on, while the browser starts. The page is told of any error."""
        entry, *others = self.entries.values()
        if not others and entry.results:
            with suppress(OverlensError):
                for layer in list(self.place(entry.id).results()[0].values())[-1:]:
                    layer.load()

    def models(self) -> dict[str, Model]:
        """Return the starters, those that were given, and those that were refitted in any place."""
        models = {task: Model(task, "Starter", task) for task in TASKS if task in starter_names()}
        for path in (*self.catalogue.models, *sorted(self.options.output.glob("*/refit-*.onnx"))):
            name = path.name if path in self.catalogue.models else f"{path.parent.name}/{path.name}"
            if task := _task_of(path):
                models[id_of(path)] = Model(str(path), name, task)
        return models

    def start(self, place: Place, kind: str, work: Work) -> Job:
        with self._lock:
            if any(job.state == "running" and job.kind == kind for job in self.jobs.values()):
                raise OverlensError(f"Another {kind} is under way. Wait for it, or cancel it.")
            job = Job(place.entry.id, kind, work)
            self.jobs = self.jobs | {job.id: job}  # a new one, as other threads read it
            return job

    def close(self) -> None:
        for job in self.jobs.values():
            job.cancel()
            job.wait()
        for place in self._places.values():
            for cover in place.results()[1].values():
                cover.close()
        close_files()
        self._scratch.cleanup()


@lru_cache
def _task_of(model: Path) -> str | None:
    try:
        return read_card(str(model), "").task
    except ModelError:
        return None
