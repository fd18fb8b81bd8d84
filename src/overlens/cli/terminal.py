"""Progress and messages go to stderr, and the summary to stdout."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from overlens.progress import Progress

_LINE_EVERY_S = 15


def show(summary: dict[str, Any], as_text: Callable[[dict[str, Any]], str], *, as_json: bool) -> None:
    for note in summary.get("notes", ()):
        print(f"Note: {note}", file=sys.stderr)
    print(json.dumps(summary) if as_json else as_text(summary))


@contextmanager
def reporting() -> Iterator[Progress]:
    """Show messages and progress: a bar on a terminal, and now and then a line in a log."""
    logger, handler = logging.getLogger("overlens"), _Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        if sys.stderr.isatty():
            with _bars() as progress:
                yield progress
        else:
            yield _Lines()
    finally:
        logger.removeHandler(handler)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time: the bar swaps in its own stderr


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}"),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        rich.TextColumn("left"),
    )
    stages: dict[str, rich.TaskID] = {}
    with rich.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bars:

        def update(stage: str, done: float, total: float) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total)

        yield update


class _Lines:
    def __init__(self) -> None:
        self._stage = ""
        self._started = self._printed = 0.0

    def __call__(self, stage: str, done: float, total: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._started, self._printed = stage, now, now
        elif done and now - self._printed >= _LINE_EVERY_S:
            self._printed = now
            minutes, seconds = divmod(round((now - self._started) * max(0, total - done) / done), 60)
            print(f"{stage}: {done / total:.0%}, {minutes}:{seconds:02} left", file=sys.stderr)
