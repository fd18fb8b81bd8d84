"""Choose part of a data set. With one seed, a smaller choice is part of a larger one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from overlens.api.steps.data import scenes_in, sources_of
from overlens.errors import LabelError
from overlens.files import as_list
from overlens.imagery.source import Source
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.boxes.faults import with_labels
from overlens.labels.spelling import class_key, class_numbers
from overlens.pipeline.checks import require_known
from overlens.pipeline.steps import Table

Item = TypeVar("Item")

CHOICES = ("images", "objects", "only", "without", "exclude")


def choose_backgrounds(
    sources: Sequence[Source], datasets: Sequence[BoxData], choice: Table, seed: int
) -> list[Source]:
    sources = _not_excluded(sources, choice, lambda source: [source])
    if "without" in choice:
        classes = _known(datasets, choice["without"])
        holding = (scene for scene in scenes_in(datasets) if (class_numbers(scene.classes, classes) >= 0).any())
        unfit = {source.path for scene in holding for source in sources_of(scene)}
        sources = [source for source in sources if source.path not in unfit]
    return _drawn(sources, choice.get("images"), seed, "images")


def choose_objects(datasets: Sequence[BoxData], choice: Table, seed: int) -> list[BoxData]:
    scenes = _drawn(_not_excluded(scenes_in(datasets), choice, sources_of), choice.get("images"), seed, "images")
    chosen = {scene: scene for scene in scenes}
    if "only" in choice:
        classes = _known(datasets, choice["only"])
        chosen = {scene: with_labels(scene, class_numbers(scene.classes, classes) >= 0) for scene in scenes}
        datasets = [
            replace(d, classes=tuple(c for c in d.classes if class_key(c) in classes), categories=()) for d in datasets
        ]
    if "objects" in choice:
        chosen = _with_objects(chosen, choice["objects"], seed)
    return [replace(d, scenes=[chosen[scene] for scene in d.scenes if scene in chosen]) for d in datasets]


def choose_files(scenes: Sequence[Any], choice: Table, seed: int) -> tuple[set[Path], set[Path]]:
    """Return the images to keep and those to drop. The views of a scene, such as before and after, go together."""
    chosen = _drawn(_not_excluded(scenes, choice, sources_of), choice.get("images"), seed, "scenes")
    kept, every = ({Path(source.path) for scene in part for source in sources_of(scene)} for part in (chosen, scenes))
    return kept, every - kept


def _drawn(items: Sequence[Item], count: int | None, seed: int, key: str) -> list[Item]:
    """Draw at random, keeping the order."""
    if len(items) < (count or 1):
        raise LabelError(
            f"There are {len(items):,} {key} to choose from, and {count or 1:,} are needed. Ask for fewer."
        )
    return [items[i] for i in sorted(np.random.default_rng(seed).permutation(len(items))[:count])]


def _not_excluded(items: Sequence[Item], choice: Table, sources: Callable[[Item], list[Source]]) -> list[Item]:
    """A pattern is matched against the end of each image's path, in any case."""
    paths = [[Path(source.path.lower()) for source in sources(item)] for item in items]
    excluded = set()
    for pattern in as_list(choice["exclude"]) if choice.get("exclude") else ():
        plain = pattern.lower().replace("\\", "/") or "/"
        if not (matches := {i for i, own in enumerate(paths) if any(path.match(plain) for path in own)}):
            raise LabelError(f"`exclude` has {pattern!r}, which matches no image. Give a name, or a pattern with *.")
        excluded |= matches
    return [item for i, item in enumerate(items) if i not in excluded]


def _known(datasets: Sequence[BoxData], names: str | list[str]) -> list[str]:
    keys = list(map(class_key, as_list(names)))
    require_known(keys, sorted({class_key(name) for dataset in datasets for name in dataset.classes}))
    return keys


def _with_objects(scenes: dict[BoxScene, BoxScene], count: int, seed: int) -> dict[BoxScene, BoxScene]:
    """Take whole images until there are enough objects. Those too many on the last count as neither them nor ground."""
    rng, pairs, chosen, left = np.random.default_rng(seed), list(scenes.items()), {}, count
    for i in rng.permutation(len(pairs)):
        key, scene = pairs[i]
        if left and len(rows := rng.permutation(np.flatnonzero(~scene.ignored))[:left]):
            chosen[key] = replace(scene, ignored=~np.isin(np.arange(len(scene.ignored)), rows))
            left -= len(rows)
    if left:
        raise LabelError(f"There are {count - left:,} objects to choose from, and {count:,} are needed. Ask for fewer.")
    return chosen
