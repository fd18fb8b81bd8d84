"""Refuse the keys and counts of an experiment that cannot be right."""

from collections.abc import Collection, Iterable
from typing import Any

from overlens.errors import OverlensError, did_you_mean


def require_known(keys: Iterable[str], known: Collection[str], prefix: str = "") -> None:
    for key in keys:
        if key not in known:
            hint = did_you_mean(key, known, quote=lambda name: f"`{prefix}{name}`")
            remedy = hint.strip() or f"Choose from: {', '.join(known)}."
            raise OverlensError(f"`{prefix}{key}` is unknown. {remedy}")


def require_count(name: str, value: Any, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise OverlensError(f"`{name}` is {value!r}. Give a whole number from {least} up.")
    return value
