"""Turn a job's result into a few bytes, and back. Unlike a pickle, they cannot hold code.

A result is any nesting of numbers, text, arrays, shapes, containers, and overlens' own named tuples and dataclasses.
"""

import json
import struct
import sys
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import shapely

_SIZES = struct.Struct("<QQ")  # of the tree, and of the tree and its arrays
_CONTAINERS = {"tuple": tuple, "list": list, "frozenset": frozenset, "dict": dict}


class Packed(bytes):
    """A tree in JSON and the bytes of its arrays, compressed together."""


def pack(result: Any) -> Packed:
    arrays = bytearray()
    tree = json.dumps(_flatten(result, arrays)).encode()
    arrays += tree
    return Packed(_SIZES.pack(len(tree), len(arrays)) + _zstd().compress(arrays, asbytes=True))


def unpack(packed: bytes) -> Any:
    tree_size, size = _SIZES.unpack_from(packed)
    data = memoryview(_zstd().decompress(memoryview(packed)[_SIZES.size :], size))
    return _restore(json.loads(bytes(data[-tree_size:])), data)


def _zstd() -> Any:
    import pyarrow

    return pyarrow.Codec("zstd", 1)


def _flatten(value: Any, arrays: bytearray) -> Any:
    """Return a number, text or None as it is, and anything else as a list that starts with its kind."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _CONTAINERS.values():
        return [kind.__name__, *(_flatten(item, arrays) for item in (value.items() if kind is dict else value))]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, shapely.Geometry):
        return ["shape", _flatten(np.frombuffer(shapely.to_wkb(value), np.uint8), arrays)]
    if kind is np.ndarray and value.dtype != object:
        start = len(arrays)
        arrays += value.tobytes()
        return ["array", value.dtype.str, value.shape, start]
    if kind is np.ndarray and shapely.is_geometry(value).any():
        return ["shapes", *shapely.to_wkb(value, hex=True)]
    if kind is np.ndarray:
        return ["objects", *value.tolist()]
    members = (_flatten(getattr(value, name), arrays) for name in _field_names(kind))
    return ["record", kind.__module__, kind.__name__, *members]


def _restore(node: Any, arrays: memoryview) -> Any:
    match node:
        case ["array", dtype, shape, start]:
            return np.frombuffer(arrays, dtype, int(np.prod(shape)), start).reshape(shape).copy()
        case ["shape", wkb]:
            return shapely.from_wkb(_restore(wkb, arrays).tobytes())
        case ["shapes", *wkbs]:
            return shapely.from_wkb(np.array(wkbs, dtype=object))
        case ["objects", *values]:
            return np.array(values, dtype=object)
        case ["record", module, name, *members]:
            return _record(vars(sys.modules[module])[name], [_restore(member, arrays) for member in members])
        case [container, *items]:
            return _CONTAINERS[container](_restore(item, arrays) for item in items)
    return node


def _record(kind: Any, members: list[Any]) -> Any:
    """Fill a record in without calling any of its class's code."""
    named = dict(zip(_field_names(kind), members, strict=True))
    if issubclass(kind, tuple):
        return tuple.__new__(kind, members)
    record = object.__new__(kind)
    vars(record).update(named)
    return record


def _field_names(kind: Any) -> list[str]:
    if not (isinstance(kind, type) and kind.__module__.startswith("overlens.")):
        raise TypeError(f"{kind} is not one of overlens' records")
    return [field.name for field in fields(kind)] if is_dataclass(kind) else list(vars(kind)["_fields"])
