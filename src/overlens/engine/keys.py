"""Name a stage by everything that its function is given, so that no option or file can be forgotten."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import shapely
from affine import Affine
from pydantic import BaseModel

from overlens.imagery.grid import Window
from overlens.imagery.identity import identity
from overlens.imagery.mosaic import Mosaic


def key_of(*values: Any) -> str:
    return _Digests().of(values).hex()


class _Digests:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}  # by id, with the value, so that the id stays its own

    def of(self, value: Any) -> bytes:
        if value is None or isinstance(value, int | float | str | np.generic | date | Window | Affine):
            return repr(value).encode()
        if isinstance(value, tuple | list):
            return _digest(map(self.of, value))
        # Every job of a scene holds that same scene.
        if id(value) not in self._known:
            self._known[id(value)] = value, _digest(self._parts(value))
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Iterable[bytes]:
        if isinstance(value, Mosaic):
            return [identity(value).encode()]
        if hasattr(value, "digest"):  # a model
            return [value.digest.encode()]
        if is_dataclass(value):
            return (self.of(getattr(value, field.name)) for field in fields(value))
        if isinstance(value, Mapping):
            return map(self.of, value.items())
        if isinstance(value, BaseModel):
            return [value.model_dump_json().encode()]
        if isinstance(value, np.ndarray) and value.dtype != object:
            return [repr((value.dtype, value.shape)).encode(), value.tobytes()]
        if isinstance(value, np.ndarray):  # of shapes
            return (wkb or b"none" for wkb in shapely.to_wkb(value))
        if isinstance(value, shapely.Geometry):
            return [value.wkb]
        if hasattr(value, "to_pylist"):  # Arrow's array of WKB, which may be too long to copy at once
            lots = (value[start : start + 10_000].to_pylist() for start in range(0, len(value), 10_000))
            return (b"".join(wkb or b"none" for wkb in lot) for lot in lots)
        if isinstance(value, partial):
            return map(self.of, (value.func, value.args, value.keywords))
        if isinstance(value, FunctionType) and "<" not in value.__qualname__:  # a closure hides what it holds
            return [f"{value.__module__}.{value.__qualname__}".encode()]
        raise TypeError(f"{type(value)} cannot be part of a journal's key")


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.digest()[:16]
