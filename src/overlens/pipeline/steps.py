"""A step, and what it leaves behind."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Table = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Step:
    """A call of `action`, which is `module:function`, with an empty folder to write in and these arguments.

    The arguments are JSON, with `Path`s, which count by their content, and steps, which arrive as `Done`.
    """

    name: str
    action: str
    arguments: Mapping[str, Any]
    unused: tuple[str, ...] = ()  # packages that the action imports, but does not use with these arguments
    files: tuple[Path, ...] = ()  # that it reads without being told

    @property
    def inputs(self) -> list["Step"]:
        return [value for _, value in leaves(self.arguments) if isinstance(value, Step)]


@dataclass(frozen=True)
class Made:
    """What an action returns. Later steps run again if its files or its `result` change."""

    result: Mapping[str, Any] = field(default_factory=dict)
    reads: Sequence[str] = ()  # files and folders that it turned out to depend on
    in_place: Mapping[str, Any] | None = None  # where later steps find those, if they are to read them too


@dataclass(frozen=True)
class Job:
    """A step whose inputs are ready, as a worker gets it."""

    key: str  # the digest of all that goes into it
    action: str
    arguments: Mapping[str, Any]
    watched: Mapping[str, str] = field(default_factory=dict)  # the user's files, with the digests that the key assumes


class Done(NamedTuple):
    folder: Path
    result: dict[str, Any]
    reads: dict[str, str]  # their digests
    in_place: dict[str, Any] | None
    digest: str
    cpu_seconds: float


def leaves(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values in nested tables and lists, with their dotted names.

    >>> list(leaves({"a": {"b": 1}, "c": [2]}))
    [('a.b', 1), ('c.0', 2)]
    """
    if isinstance(tree, Mapping | list):
        for key, value in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(value, f"{name}.{key}" if name else str(key))
    else:
        yield name, tree


def mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    """Return nested tables and lists with each value changed."""
    if isinstance(tree, Mapping):
        return {key: mapped(value, change) for key, value in tree.items()}
    return [mapped(value, change) for value in tree] if isinstance(tree, list) else change(tree)


def in_order(goals: Iterable[Step]) -> list[Step]:
    """List the goals and all that they need, each after its inputs."""
    listed: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step not in listed:
            for each in step.inputs:
                visit(each)
            listed[step] = None

    for goal in goals:
        visit(goal)
    return list(listed)
