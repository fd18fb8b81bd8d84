"""Tell when two names are one class."""

import re
from collections.abc import Iterable


def class_key(name: str) -> str:
    """Names that differ only in case, spaces, hyphens or underscores are one class."""
    return re.sub(r"[\s_-]+", "-", name.strip().casefold())


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first spelling of its class.

    >>> spellings(["Small Car", "bus", "small-car"])
    {'Small Car': 'Small Car', 'bus': 'bus', 'small-car': 'Small Car'}
    """
    first: dict[str, str] = {}
    return {name: first.setdefault(class_key(name), " ".join(name.split())) for name in names}
