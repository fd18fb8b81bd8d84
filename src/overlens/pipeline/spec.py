"""Read an experiment file, and spell out its grid, arms and repeats as trials."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from overlens.errors import OverlensError
from overlens.limits import parse_toml, read_settings
from overlens.pipeline.checks import require_count, require_known
from overlens.pipeline.steps import Table, leaves, mapped

DATA_TABLES = ("real", "backgrounds", "test")
OPTION_TABLES = ("synth", "train", "localiser")
_SETTINGS = ("task", "repeats", "seed", "negatives", "vars", *DATA_TABLES, *OPTION_TABLES)
_WHOLE = ("title", "extends", "figures", "grid", "arms")  # of the experiment, and so not to be varied
_DATA_FILES = ("path", "aoi", "dsm", "classes")
_VARIABLE = re.compile(r"\{(\w+)\}")
_MOST_TRIALS = 2000


class _Typed(str):
    """Text from the command line. As a path, it starts from the current folder."""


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
    variables = _table(document, "vars")
    for key, value in changes.items():
        value = str(value) if isinstance(value, Path) or isinstance(variables.get(key), str) else value
        change = _checked(_nested(key, value), variables, _WHOLE)
        document = _merged(document, mapped(change, lambda each: _Typed(each) if isinstance(each, str) else each))

    axes = dict(_axes(_table(document, "grid"), variables))
    arms: dict[str, Table] = {}
    for key, value in _table(document, "arms").items():
        for name, settings in _arms(key, value, variables):
            if arms.setdefault(name, settings) is not settings:
                raise OverlensError(f"two arms are called {name!r}. Write one as a table with another name.")
    if prod(map(len, axes.values())) * len(arms or "-") > _MOST_TRIALS:
        raise _too_many()

    trials: list[Trial] = []
    for choice in product(*(options.items() for options in axes.values())):
        condition = {axis: name for axis, (name, _) in zip(axes, choice, strict=True)}
        for arm, own in (arms or {"model": {}}).items():
            settings = reduce(_merged, [*(each for _, each in choice), own], document)
            first = require_count("seed", settings.get("seed", 0), 0)
            seeds = range(first, first + require_count("repeats", changes.get("repeats", settings.get("repeats", 1))))
            if len(trials) + len(seeds) > _MOST_TRIALS:
                raise _too_many()
            settings = _resolved(settings, file.absolute().parent)
            trials += (Trial(condition, arm, seed, settings) for seed in seeds)
    figures = document.get("figures", [])
    return Experiment(str(document.get("title", file.stem)), [str(name) for _, name in leaves(figures)], trials)


def _arms(key: str, value: Any, variables: Collection[str]) -> Iterator[tuple[str, Table]]:
    """Yield an arm for each value in a list, or one for a table of settings, even if it is called `real`."""
    known = {*_SETTINGS, *variables}
    is_arm = value is False or (isinstance(value, dict) and all(name.partition(".")[0] in known for name in value))
    if isinstance(value, list) or (key in known and not is_arm):
        for name, options in _axes({key: value}, variables):
            yield from ((_arm_name(name, option), each) for option, each in options.items())
    else:
        yield from _named({key: value}, variables, "arms").items()


def _arm_name(key: str, value: str) -> str:
    """
    >>> _arm_name("synth.method", "paste"), _arm_name("synth.count", "75")
    ('paste', 'count 75')
    """
    return value if value[:1].isalpha() and value not in ("true", "false") else f"{key.rpartition('.')[2]} {value}"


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
    document = _checked(document, (), _WHOLE)
    if "extends" not in document:
        return document
    base = file.parent / str(document["extends"])
    if base.parent != file.parent or base in (file, *extending):
        raise OverlensError(f"`extends` is {document['extends']!r}. Name another file in the same folder.")
    replaced = {"title", *{"grid", "arms"}.intersection(document)}
    inherited = _read(base, (*extending, file))
    return _merged({key: value for key, value in inherited.items() if key not in replaced}, document)


def _table(document: Table, name: str) -> Table:
    if not isinstance(table := document.get(name) or {}, dict):
        raise OverlensError(f"`{name}` is {table!r}. Give a table, under a line [{name}].")
    return table


def _nested(key: str, value: Any) -> Table:
    """Also takes apart keys that are in quotes, such as "train.steps"."""
    first, dot, rest = key.partition(".")
    return {first: _nested(rest, value) if dot else value}


def _merged(base: Table, over: Table) -> Table:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }


def _checked(settings: Table, variables: Collection[str], others: tuple[str, ...] = ()) -> Table:
    """Refuse unknown keys, and write out the short forms of variables and of data."""
    whole: Table = {}
    for key, value in (pair for item in settings.items() for pair in _nested(*item).items()):
        require_known([key], [*variables, *_SETTINGS, *others])
        if key in DATA_TABLES and isinstance(value, str | list):
            value = {"path": value}
        whole = _merged(whole, {"vars": {key: value}} if key in variables else {key: value})
    return whole


def _axes(grid: Table, variables: Collection[str], prefix: str = "") -> Iterator[tuple[str, dict[str, Table]]]:
    """Yield each axis with its named settings. It is a key with a list of values, or a table of named tables."""
    for key, values in ((prefix + key, values) for key, values in grid.items()):
        if isinstance(values, list) and values:
            names = [value if isinstance(value, str) else str(value).lower() for value in values]
            yield key, {n: _checked({key: value}, variables) for n, value in zip(names, values, strict=True)}
        elif not isinstance(values, dict) or all(each is False for each in values.values()):
            raise OverlensError(f"`{key}` is {values!r}. To vary it, give a list of values.")
        elif prefix or key.partition(".")[0] in _SETTINGS or any(isinstance(each, list) for each in values.values()):
            yield from _axes(values, variables, f"{key}.")
        else:
            yield key, _named(values, variables, f"grid.{key}")


def _named(options: Table, variables: Collection[str], where: str) -> dict[str, Table]:
    for name, settings in options.items():
        if settings is not False and not isinstance(settings, dict):
            raise OverlensError(
                f"`{where}.{name}` is {settings!r}. Give a table of settings, or false to leave it out."
            )
    return {name: _checked(settings, variables) for name, settings in options.items() if settings is not False}


def _resolved(settings: Table, folder: Path) -> Table:
    """Fill in the variables. The data's paths become absolute, and the other files that options name `Path`s."""
    variables = _table(settings, "vars")

    def filled(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        require_known(_VARIABLE.findall(value), variables or ["(none: add a table [vars])"], "vars.")
        whole = _VARIABLE.fullmatch(value)
        return variables[whole[1]] if whole else _VARIABLE.sub(lambda match: str(variables[match[1]]), value)

    def located(text: Any) -> Path:
        start = _VARIABLE.match(str(text))
        typed = isinstance(variables.get(start[1]) if start else text, _Typed)
        return (Path.cwd() if typed else folder) / Path(str(filled(text)).replace("\\", "/")).expanduser()

    def option(value: Any) -> Any:
        is_file = isinstance(value, str) and len(value) < 250 and located(value).suffix and located(value).is_file()
        return located(value) if is_file else filled(value)

    resolved: Table = {key: filled(settings[key]) for key in ("task", "negatives") if key in settings}
    for name in DATA_TABLES:
        table = _table(settings, name)
        files = {key: mapped(table[key], lambda path: str(located(path))) for key in _DATA_FILES if key in table}
        resolved[name] = mapped(table, filled) | files
    resolved |= {name: mapped(_table(settings, name), option) for name in OPTION_TABLES}
    return dict(mapped(resolved, lambda value: str(value) if isinstance(value, str) else value))
