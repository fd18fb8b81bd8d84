"""How long jobs tell their caller where they stand."""

from collections.abc import Callable
from typing import TypeAlias

# Called with the stage's name, the work done and the work in all.
Progress: TypeAlias = Callable[[str, float, float], None]


def silent(stage: str, done: float, total: float) -> None:
    """Report nothing."""
