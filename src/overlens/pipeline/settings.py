"""An experiment's tables of settings: their keys, how they merge, and their variables and paths."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.pipeline.checks import require_known
from overlens.pipeline.steps import Table, mapped

_DATA_TABLES = ("real", "backgrounds", "test")
_OPTION_TABLES = ("synth", "train", "localiser")
SETTINGS = ("task", "repeats", "seed", "negatives", "vars", *_DATA_TABLES, *_OPTION_TABLES)
_DATA_FILES = ("path", "aoi", "dsm", "classes")
_VARIABLE = re.compile(r"\{(\w+)\}")


class Typed(str):
    """Text from the command line. As a path, it starts from the current folder."""


def table_at(document: Table, name: str) -> Table:
    if not isinstance(table := document.get(name) or {}, dict):
        raise OverlensError(f"`{name}` is {table!r}. Give a table, under a line [{name}].")
    return table


def nested(key: str, value: Any) -> Table:
    """Also takes apart keys that are in quotes, such as "train.steps"."""
    first, dot, rest = key.partition(".")
    return {first: nested(rest, value) if dot else value}


def merged(base: Table, over: Table) -> Table:
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }


def checked(settings: Table, variables: Collection[str], others: tuple[str, ...] = ()) -> Table:
    """Refuse unknown keys, and write out the short forms of variables and of data."""
    whole: Table = {}
    for key, value in (pair for item in settings.items() for pair in nested(*item).items()):
        require_known([key], [*variables, *SETTINGS, *others])
        if key in _DATA_TABLES and isinstance(value, str | list):
            value = {"path": value}
        whole = merged(whole, {"vars": {key: value}} if key in variables else {key: value})
    return whole


def resolved(settings: Table, folder: Path) -> Table:
    """Fill in the variables. The data's paths become absolute, and the other files that options name `Path`s."""
    variables = table_at(settings, "vars")

    def filled(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        require_known(_VARIABLE.findall(value), variables or ["(none: add a table [vars])"], "vars.")
        whole = _VARIABLE.fullmatch(value)
        return variables[whole[1]] if whole else _VARIABLE.sub(lambda match: str(variables[match[1]]), value)

    def located(text: Any) -> Path:
        start = _VARIABLE.match(str(text))
        typed = isinstance(variables.get(start[1]) if start else text, Typed)
        return (Path.cwd() if typed else folder) / Path(str(filled(text)).replace("\\", "/")).expanduser()

    def option(value: Any) -> Any:
        is_file = isinstance(value, str) and len(value) < 250 and located(value).suffix and located(value).is_file()
        return located(value) if is_file else filled(value)

    whole: Table = {key: filled(settings[key]) for key in ("task", "negatives") if key in settings}
    for name in _DATA_TABLES:
        table = table_at(settings, name)
        files = {key: mapped(table[key], lambda path: str(located(path))) for key in _DATA_FILES if key in table}
        whole[name] = mapped(table, filled) | files
    whole |= {name: mapped(table_at(settings, name), option) for name in _OPTION_TABLES}
    return dict(mapped(whole, lambda value: str(value) if isinstance(value, str) else value))
