"""The version of the code that a step runs."""

import re
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from overlens.pipeline.digests import digest

_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_LIBRARIES = (
    *("numpy", "opencv-python-headless", "pyogrio", "pyproj", "rasterio", "shapely"),
    *("onnx", "onnxruntime", "segmentation-models-pytorch", "timm", "torch"),
)


@cache
def library_versions() -> dict[str, str]:
    """Return the releases of the libraries that results depend on. A build for a GPU is the same release."""
    found = {name: [*distributions(name=name)] or [*distributions(name=f"{name}-gpu")] for name in _LIBRARIES}
    return {name: each[0].version.partition("+")[0] if each else "none" for name, each in found.items()}


class Code:
    """Digests a module with those of its own package that it imports at any depth, without importing them."""

    def __init__(self) -> None:
        self._read, self.of = cache(_read_module), cache(self._of)

    def _of(self, module: str, unused: tuple[str, ...] = ()) -> str:
        found: dict[str, str] = {}
        waiting = [module]
        while waiting:
            name = waiting.pop()
            if name not in found and not name.startswith(unused) and (source := self._read(name)):
                found[name] = source[0]
                waiting += source[1]
        return digest([found, library_versions()])


def _read_module(name: str) -> tuple[str, list[str]] | None:
    """Return a module's digest and the names that it imports from its package; None if there is no such module."""
    package, *parts = name.split(".")
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    base = Path(spec.origin).parent.joinpath(*parts)
    files = (base.with_suffix(".py"), base / "__init__.py") if parts else (Path(spec.origin),)
    if (file := next(filter(Path.is_file, files), None)) is None:
        return None
    text, imported = file.read_text(encoding="utf-8"), []
    for parent, members, whole in _IMPORT.findall(text):
        if (parent or whole).partition(".")[0] == package:
            imported += [parent or whole, *(f"{parent}.{member}" for member in re.findall(r"\b[a-z]\w*", members))]
    if file.name == "__init__.py" and "__path__" in text:  # a package that finds its own modules
        imported += [f"{name}.{member.stem}" for member in file.parent.glob("[!_.]*.py")]
    return digest(text), imported
