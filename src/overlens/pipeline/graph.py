"""Find which steps are out of date and why, and run them."""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.models.lookup import STARTERS
from overlens.pipeline.cache import Cache, changed_meanwhile
from overlens.pipeline.code import Code
from overlens.pipeline.digests import digest, read_json, write_json
from overlens.pipeline.steps import Done, Job, Step, in_order, leaves, mapped
from overlens.pipeline.upkeep import Upkeep
from overlens.pipeline.workers import Crew, Hire, local_crew
from overlens.progress import Progress, silent

log = logging.getLogger(__name__)

Recipe = dict[str, dict[str, Any]]  # all that goes into a step: its code, its parameters and its inputs' digests

_RECOUNT_S = 2  # how often to see whether workers have come or gone


class Graph:
    """The steps that lead to some goals. `labels` tell apart those of one name, and `title` names the whole."""

    def __init__(self, goals: Sequence[Step], cache: Cache, title: str = "", labels: Mapping[Step, str] = {}) -> None:
        self.steps, self._cache, self._labels, self._code = in_order(goals), cache, labels, Code()
        self._history = cache.folder / "history" / f"{digest(title)}.json"
        self._earlier: dict[str, Recipe] = read_json(self._history) or {}
        self._inputs = {step: set(step.inputs) for step in self.steps}
        self._files = cache.contents.of({path for step in self.steps for path in _paths(step)})
        self.upkeep = Upkeep(cache, digest(title))
        self.done: dict[Step, Done] = {}
        self.ran: list[Step] = []
        self._look_up()

    @property
    def pending(self) -> list[Step]:
        return [step for step in self.steps if step not in self.done]

    def keys(self) -> set[str]:
        """Return the keys of the finished steps."""
        return set(map(self._key, self.done))

    def describe(self, step: Step) -> str:
        return f"{step.name} ({label})" if (label := self._labels.get(step)) else step.name

    def why(self, step: Step) -> str:
        """Say why a pending step will run."""
        if self._ready(step) and (done := self._cache.recorded(self._key(step))):
            return f"{', '.join(self._cache.contents.changed(done.reads)[:3])} changed"
        if (earlier := self._earlier.get(self.describe(step))) is None:
            return "it has not run before"
        if changes := list(_changes(earlier, self._recipe(step))):
            return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if len(changes) > 3 else "")
        if waiting := sorted({each.name for each in self._inputs[step] if each not in self.done}):
            return f"only if {' or '.join(waiting)} gives a new result"
        return "its files are gone from the cache"

    def run(self, hire: Hire = local_crew, progress: Progress = silent, first: Sequence[Step] = ()) -> None:
        """Run what is pending. No other step starts until those in `first` have passed."""
        if not self.pending and self.upkeep.has_claimed(self.keys()):
            self._cache.contents.share()
            self._remember()
            self.upkeep.sweep()
            return
        with self.upkeep.running() as run_lock:
            for key in self.keys():
                self.upkeep.claim(key)
            if not all(self._cache.record_of(key).exists() for key in self.keys()):  # pruned since they were found
                self._look_up()
            self._cache.contents.share()
            try:
                with hire(self._cache, run_lock) as crew:
                    total, found = len(self.pending), len(self.done)
                    for stage in (in_order(first), self.steps):
                        for _ in self._schedule([step for step in stage if step not in self.done], crew):
                            progress("Running steps", len(self.done) - found, total)
            finally:
                self._remember()

    def _schedule(self, steps: Sequence[Step], crew: Crew) -> Iterator[None]:
        """Keep the crew busy with the earliest steps that are ready, and yield whenever there may be progress."""
        places = {step: place for place, step in enumerate(steps)}
        sorter = TopologicalSorter({step: self._inputs[step].difference(self.done) for step in steps})
        sorter.prepare()
        ready: list[int] = []
        running: dict[Future[Done], Step] = {}
        while sorter.is_active():
            yield
            for step in sorter.get_ready():
                heapq.heappush(ready, places[step])
            if len(running) >= crew.size() or not ready:
                for future in wait(running, _RECOUNT_S, FIRST_COMPLETED).done:
                    self._finish(step := running.pop(future), future)
                    sorter.done(step)
                continue
            step = steps[heapq.heappop(ready)]
            self.upkeep.claim(key := self._key(step))
            if done := self._cache.find(key):
                self.done[step] = done
                sorter.done(step)
            else:
                running[crew.start(self._job(key, step))] = step

    def _job(self, key: str, step: Step) -> Job:
        # Each machine has the starters in a place of its own.
        watched = {str(path): self._files[str(path)] for path in _paths(step) if path.parent != STARTERS}
        for done in (self.done[each] for each in self._inputs[step]):
            watched |= done.reads if done.in_place else {}
        arguments = mapped(step.arguments, lambda value: self.done[value] if isinstance(value, Step) else value)
        return Job(key, step.action, arguments, watched)

    def _finish(self, step: Step, future: Future[Done]) -> None:
        try:
            done = future.result()
            if done.reads:
                self._cache.contents.share()  # the worker has digested them
                if changed := self._cache.contents.changed(done.reads):
                    raise changed_meanwhile(changed[0])
        except OverlensError as error:
            raise type(error)(f"{self.describe(step)}: {error}") from error
        self.done[step] = done
        self.ran.append(step)
        log.info("Done: %s, in %.0f s.", self.describe(step), done.cpu_seconds)

    def _look_up(self) -> None:
        self.done.clear()
        for step in self.steps:
            if self._ready(step) and (done := self._cache.find(self._key(step))):
                self.done[step] = done

    def _remember(self) -> None:
        """Keep the recipes, to explain later what has changed since."""
        recipes = self._earlier | {self.describe(step): self._recipe(step) for step in self.done}
        if recipes != self._earlier:
            with suppress(OSError):
                write_json(self._history, recipes)

    def _ready(self, step: Step) -> bool:
        return all(each in self.done for each in self._inputs[step])

    def _key(self, step: Step) -> str:
        return digest([step.action, self._recipe(step)])

    def _recipe(self, step: Step) -> Recipe:
        """An input that is still to be made is None."""
        recipe: Recipe = defaultdict(dict, inputs={"the code": self._code.of(step.action.split(":")[0], step.unused)})
        for name, value in _named_values(step):
            if isinstance(value, Step):
                recipe["inputs"][f"its input `{name}`"] = self.done[value].digest if value in self.done else None
            elif isinstance(value, Path):
                recipe["inputs"][f"the file for `{name}`"] = self._files[str(value)]
            else:
                recipe["parameters"][name] = value
        return dict(recipe)


def _named_values(step: Step) -> list[tuple[str, Any]]:
    return [*leaves(step.arguments), *((file.name, file) for file in step.files)]


def _paths(step: Step) -> list[Path]:
    return [value for _, value in _named_values(step) if isinstance(value, Path)]


def _changes(earlier: Recipe, recipe: Recipe) -> Iterator[str]:
    old, new = earlier.get("parameters", {}), recipe.get("parameters", {})
    for name in dict.fromkeys([*new, *old]):
        if old.get(name) != new.get(name):
            yield f"{name} was {old.get(name, 'not set')} and is {new.get(name, 'not set')}"
    for name in dict.fromkeys([*recipe["inputs"], *earlier["inputs"]]):
        if recipe["inputs"].get(name, "") not in (None, earlier["inputs"].get(name)):
            yield f"{name} changed"
