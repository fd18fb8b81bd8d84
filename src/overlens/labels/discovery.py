"""Find the formats in a package, so that a new one needs no entry in a list."""

from collections.abc import Iterable
from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def formats_in(package: str, folders: Iterable[str]) -> dict[str, Any]:
    """Return the `FORMAT` of each module, by the module's name, in alphabetical order."""
    names = sorted(module.name for module in iter_modules(folders))
    return {name: import_module(f"{package}.{name}").FORMAT for name in names}
