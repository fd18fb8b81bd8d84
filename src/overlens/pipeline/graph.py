"""Find which steps are out of date and why, and run them."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.pipeline.cache import Cache
from overlens.pipeline.digests import Code, digest, read_json, write_json
from overlens.pipeline.steps import Done, Step, in_order, leaves, mapped
from overlens.pipeline.workers import starting
from overlens.progress import Progress, silent

log = logging.getLogger(__name__)

Recipe = dict[str, dict[str, Any]]  # all that goes into a step: its code, its parameters and its inputs' digests


class Graph:
    """The steps that lead to some goals. `labels` tell apart those of one name, and `title` names the whole."""

    def __init__(self, goals: Sequence[Step], cache: Cache, title: str = "", labels: Mapping[Step, str] = {}) -> None:
        self.steps, self._cache, self._labels, self._code = in_order(goals), cache, labels, Code()
        self._history = cache.folder / "history" / f"{digest(title)}.json"
        self._earlier: dict[str, Recipe] = read_json(self._history) or {}
        self._inputs = {step: set(step.inputs) for step in self.steps}
        paths = {path for step in self.steps for _, path in _named_values(step) if isinstance(path, Path)}
        self._files = cache.contents.of(paths)
        self.done: dict[Step, Done] = {}
        self.ran: list[Step] = []
        for step in self.steps:
            if self._ready(step) and (done := cache.find(self._key(step))):
                self.done[step] = done

    @property
    def pending(self) -> list[Step]:
        return [step for step in self.steps if step not in self.done]

    def describe(self, step: Step) -> str:
        return f"{step.name} ({label})" if (label := self._labels.get(step)) else step.name

    def why(self, step: Step) -> str:
        """Say why a pending step will run."""
        if self._ready(step) and (done := self._cache.recorded(self._key(step))):
            return f"{', '.join(self._cache.changed_reads(done)[:3])} changed"
        if (earlier := self._earlier.get(self.describe(step))) is None:
            return "it has not run before"
        if changes := list(_changes(earlier, self._recipe(step))):
            return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if len(changes) > 3 else "")
        if waiting := sorted({each.name for each in self._inputs[step] if each not in self.done}):
            return f"only if {' or '.join(waiting)} gives a new result"
        return "its files are gone from the cache"

    def run(self, workers: int = 1, progress: Progress = silent, first: Sequence[Step] = ()) -> None:
        """Run what is pending. No other step starts until those in `first` have passed."""
        total = len(self.pending)
        running: dict[Future[Done], Step] = {}
        try:
            self._cache.sweep()
            with starting(self._cache, workers if total else 1) as start:
                for stage in (in_order(first), self.steps):
                    while waiting := [step for step in stage if step not in self.done]:
                        progress("Running steps", total - len(self.pending), total)
                        step = next((s for s in waiting if self._ready(s) and s not in running.values()), None)
                        if step is None or len(running) == workers:
                            for future in wait(running, return_when=FIRST_COMPLETED).done:
                                self._finish(running.pop(future), future)
                        elif done := self._cache.find(key := self._key(step)):
                            self.done[step] = done
                        else:
                            running[start(key, step.action, mapped(step.arguments, self._as_argument))] = step
        finally:
            self._remember()

    def _finish(self, step: Step, future: Future[Done]) -> None:
        try:
            done = future.result()
        except OverlensError as error:
            raise type(error)(f"{self.describe(step)}: {error}") from error
        paths = [path for _, path in _named_values(step) if isinstance(path, Path)]
        changed = [path for path, now in self._cache.contents.of(paths).items() if now != self._files[path]]
        for each in (self.done[each] for each in self._inputs[step]):
            changed += self._cache.changed_reads(each) if each.in_place else []
        if changed:
            self._cache.forget(self._key(step))
            raise OverlensError(f"{changed[0]} changed while the experiment was running. Run it again.")
        self.done[step] = done
        self.ran.append(step)
        log.info("Done: %s, in %.0f s.", self.describe(step), done.cpu_seconds)

    def _remember(self) -> None:
        """Keep the recipes, to explain later what has changed since."""
        self._cache.contents.save()
        recipes = self._earlier | {self.describe(step): self._recipe(step) for step in self.done}
        if recipes != self._earlier:
            with suppress(PermissionError):
                write_json(self._history, recipes)

    def _ready(self, step: Step) -> bool:
        return all(each in self.done for each in self._inputs[step])

    def _as_argument(self, value: Any) -> Any:
        return self.done[value] if isinstance(value, Step) else value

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


def _changes(earlier: Recipe, recipe: Recipe) -> Iterator[str]:
    old, new = earlier.get("parameters", {}), recipe.get("parameters", {})
    for name in dict.fromkeys([*new, *old]):
        if old.get(name) != new.get(name):
            yield f"{name} was {old.get(name, 'not set')} and is {new.get(name, 'not set')}"
    for name in dict.fromkeys([*recipe["inputs"], *earlier["inputs"]]):
        if recipe["inputs"].get(name, "") not in (None, earlier["inputs"].get(name)):
            yield f"{name} changed"
