"""What an experiment varies: the axes of its grid, and its arms."""

from collections.abc import Collection, Iterator
from typing import Any

from overlens.errors import OverlensError
from overlens.pipeline.settings import SETTINGS, checked
from overlens.pipeline.steps import Table


def read_grid(grid: Table, variables: Collection[str]) -> dict[str, dict[str, Table]]:
    """Return each axis with its named settings."""
    return dict(_axes(grid, variables))


def read_arms(table: Table, variables: Collection[str]) -> dict[str, Table]:
    """Return each arm's settings, by its name."""
    arms: dict[str, Table] = {}
    for name, settings in (arm for key, value in table.items() for arm in _arms(key, value, variables)):
        if name in arms:
            raise OverlensError(f"two arms are called {name!r}. Write one as a table with another name.")
        arms[name] = settings
    return arms


def _arms(key: str, value: Any, variables: Collection[str]) -> Iterator[tuple[str, Table]]:
    """Yield an arm for each value in a list, or one for a table of settings, even if it is called `real`."""
    known = {*SETTINGS, *variables}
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


def _axes(grid: Table, variables: Collection[str], prefix: str = "") -> Iterator[tuple[str, dict[str, Table]]]:
    """An axis is a key with a list of values, or a table of named tables."""
    for key, values in ((prefix + key, values) for key, values in grid.items()):
        if isinstance(values, list) and values:
            names = [value if isinstance(value, str) else str(value).lower() for value in values]
            yield key, {n: checked({key: value}, variables) for n, value in zip(names, values, strict=True)}
        elif not isinstance(values, dict) or all(each is False for each in values.values()):
            raise OverlensError(f"`{key}` is {values!r}. To vary it, give a list of values.")
        elif prefix or key.partition(".")[0] in SETTINGS or any(isinstance(each, list) for each in values.values()):
            yield from _axes(values, variables, f"{key}.")
        else:
            yield key, _named(values, variables, f"grid.{key}")


def _named(options: Table, variables: Collection[str], where: str) -> dict[str, Table]:
    for name, settings in options.items():
        if settings is not False and not isinstance(settings, dict):
            raise OverlensError(
                f"`{where}.{name}` is {settings!r}. Give a table of settings, or false to leave it out."
            )
    return {name: checked(settings, variables) for name, settings in options.items() if settings is not False}
