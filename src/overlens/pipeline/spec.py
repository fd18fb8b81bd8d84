"""Read an experiment file, and spell out its grid, arms and repeats as trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from overlens.errors import OverlensError
from overlens.limits import parse_toml, read_settings
from overlens.pipeline.checks import require_count
from overlens.pipeline.settings import Typed, checked, merged, nested, resolved, table_at
from overlens.pipeline.steps import Table, leaves, mapped
from overlens.pipeline.variations import read_arms, read_grid

_WHOLE = ("title", "extends", "figures", "grid", "arms")  # of the experiment, and so not to be varied
_MOST_TRIALS = 2000


class Trial(NamedTuple):
    """One arm under one condition, with one seed."""

    condition: dict[str, str]  # its value on each axis of the grid
    arm: str
    seed: int
    settings: Table


@dataclass(frozen=True)
class Experiment:
    title: str
    figures: list[str]  # to report; if empty, the task's usual ones
    trials: list[Trial]  # under each condition, the first arm is the baseline


def read_experiment(file: Path, changes: Mapping[str, Any]) -> Experiment:
    """`changes` map dotted keys, or variables, to values that replace the file's.

    The grid and the arms still vary what they vary, except `repeats`.
    """
    document = _read(file, ())
    variables = table_at(document, "vars")
    for key, value in changes.items():
        value = str(value) if isinstance(value, Path) or isinstance(variables.get(key), str) else value
        change = checked(nested(key, value), variables, _WHOLE)
        document = merged(document, mapped(change, lambda each: Typed(each) if isinstance(each, str) else each))

    axes, arms = read_grid(table_at(document, "grid"), variables), read_arms(table_at(document, "arms"), variables)
    if prod(map(len, axes.values())) * len(arms or "-") > _MOST_TRIALS:
        raise _too_many()

    trials: list[Trial] = []
    for choice in product(*(options.items() for options in axes.values())):
        condition = {axis: name for axis, (name, _) in zip(axes, choice, strict=True)}
        for arm, own in (arms or {"model": {}}).items():
            settings = reduce(merged, [*(each for _, each in choice), own], document)
            first = require_count("seed", settings.get("seed", 0), 0)
            seeds = range(first, first + require_count("repeats", changes.get("repeats", settings.get("repeats", 1))))
            if len(trials) + len(seeds) > _MOST_TRIALS:
                raise _too_many()
            settings = resolved(settings, file.absolute().parent)
            trials += (Trial(condition, arm, seed, settings) for seed in seeds)
    figures = document.get("figures", [])
    return Experiment(str(document.get("title", file.stem)), [str(name) for _, name in leaves(figures)], trials)


def _too_many() -> OverlensError:
    return OverlensError(f"it has over {_MOST_TRIALS:,} runs. Use a smaller grid, or fewer repeats.")


def _read(file: Path, extending: tuple[Path, ...]) -> Table:
    try:
        document = parse_toml(read_settings(file))
    except (OSError, ValueError) as error:
        raise OverlensError(
            f"{file.name if extending else 'it'} cannot be read: {getattr(error, 'strerror', error)}. Give a TOML "
            "file in UTF-8, with Windows paths in 'single quotes'."
        ) from error
    document = checked(document, (), _WHOLE)
    if "extends" not in document:
        return document
    base = file.parent / str(document["extends"])
    if base.parent != file.parent or base in (file, *extending):
        raise OverlensError(f"`extends` is {document['extends']!r}. Name another file in the same folder.")
    replaced = {"title", *{"grid", "arms"}.intersection(document)}
    inherited = _read(base, (*extending, file))
    return merged({key: value for key, value in inherited.items() if key not in replaced}, document)
