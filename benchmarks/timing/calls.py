"""Time a function of overlens as a command, and as a warm call in a Python of its own, which runs this file."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import overlens


class Call(NamedTuple):
    function: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    @property
    def words(self) -> list[Any]:
        """What follows `overlens` in a shell."""
        options = (
            [f"--{name.replace('_', '-')}", value][: 1 + (value is not True)] for name, value in self.options.items()
        )
        return [self.function, *self.arguments, *(word for option in options for word in option), "--json"]

    def __call__(self) -> Any:
        return getattr(overlens, self.function)(*self.arguments, **self.options)


def call(function: str, *arguments: Any, **options: Any) -> Call:
    """Options that are None are left out, and an output is replaced."""
    given = {name: value for name, value in options.items() if value is not None}
    return Call(function, arguments, given | ({"overwrite": True} if "output" in given else {}))


def warm_command(first: Call, second: Call) -> list[Any]:
    """Return a command that makes both calls, and prints what `_profile` says of the second."""
    return [sys.executable, Path(__file__), json.dumps([first, second], default=str)]


def _profile(timed: Call) -> dict[str, float]:
    """Return its seconds, its CPU seconds, and those of them in the networks and in GDAL's reading of pixels."""
    from overlens.imagery import handles
    from overlens.models.sessions import Session

    spent: dict[str, list[float]] = {"network": [], "decoding": []}

    def counted(function: Callable[..., Any], part: str) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            started = time.thread_time()
            try:
                return function(*arguments, **options)
            finally:
                spent[part].append(time.thread_time() - started)

        return wrapper

    Session.run, handles.decode = counted(Session.run, "network"), counted(handles.decode, "decoding")
    started, used = time.perf_counter(), time.process_time()
    timed()
    totals = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - used}
    return totals | {part: sum(times) for part, times in spent.items()}


if __name__ == "__main__":
    warming, wanted = (Call(*each) for each in json.loads(sys.argv[1]))
    warming()
    print(json.dumps(_profile(wanted)))
