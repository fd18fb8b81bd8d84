"""Encode Mapbox Vector Tiles, version 2. A feature is nothing but varints, so all are encoded at once."""

from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes

EXTENT = 4096
_POINT, _POLYGON = 1, 3
_MOVE_TO_ONE, _LINE_TO, _CLOSE = 9, 2, 15
# Protobuf keys: a field's number times 8, plus 2 if a length follows.
_LAYER, _NAME, _FEATURE, _KEY, _VALUE, _EXTENT, _VERSION, _UINT = 26, 10, 18, 26, 34, 40, 120, 40
_ID, _TAGS, _TYPE, _GEOMETRY = 8, 18, 24, 34


def points(name: str, places: Floats, ids: Ids, tags: dict[str, Ids]) -> bytes:
    """Return a layer of (n, 2) points, in tile units, with small whole numbers as tags. Layers join into a tile."""
    commands = np.column_stack([np.full(len(ids), _MOVE_TO_ONE), _zigzag(places.round().astype(np.int64))])
    return _layer(name, _POINT, commands.ravel(), np.repeat(np.arange(len(ids)), 3), ids, tags)


def polygons(name: str, shapes: Shapes, ids: Ids, tags: dict[str, Ids]) -> bytes:
    """Return a layer of polygons, leaving out rings that rounding leaves nothing of."""
    parts, shape_of = shapely.get_parts(shapes, return_index=True)
    rings, part_of = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
    xy, ring_of = shapely.get_coordinates(rings, return_index=True)
    xy = xy.round().astype(np.int64)
    # This drops each ring's closing point too.
    moves = np.flatnonzero((ring_of[:-1] == ring_of[1:]) & (xy[:-1] != xy[1:]).any(axis=1))
    sizes = np.bincount(ring_of[moves], minlength=len(rings))
    whole = (sizes >= 3) & (sizes >= 3)[np.searchsorted(part_of, part_of)]  # a hole goes with its outer ring
    moves = moves[whole[ring_of[moves]]]
    xy, owners, sizes = xy[moves], shape_of[part_of[ring_of[moves]]], sizes[whole]

    steps = np.diff(xy, axis=0, prepend=np.zeros((1, 2), dtype=np.int64))
    starts = np.diff(owners, prepend=-1) > 0
    steps[starts] = xy[starts]
    # Each point has room for a command before it and one after.
    slots = np.full((len(xy), 4), -1)
    slots[:, 1:3] = _zigzag(steps)
    ends = np.cumsum(sizes)
    slots[ends - sizes, 0], slots[ends - sizes, 3], slots[ends - 1, 3] = (
        _MOVE_TO_ONE,
        _LINE_TO + 8 * (sizes - 1),
        _CLOSE,
    )
    kept, used = owners[starts], slots >= 0
    owners = np.repeat(np.cumsum(starts) - 1, used.sum(axis=1))
    return _layer(name, _POLYGON, slots[used], owners, ids[kept], {key: tag[kept] for key, tag in tags.items()})


def _layer(name: str, kind: int, commands: Ids, owners: Ids, ids: Ids, tags: dict[str, Ids]) -> bytes:
    if not (count := len(ids)):
        return b""
    values, indexes = np.unique(np.column_stack(list(tags.values())), return_inverse=True)
    pairs = np.stack(np.broadcast_arrays(np.arange(len(tags)), indexes.reshape(count, -1)), axis=2).reshape(count, -1)
    drawn = np.bincount(owners, _sizes(commands)).astype(np.int64)
    fields: tuple[Any, ...] = (_ID, ids, _TAGS, _sizes(pairs).sum(axis=1), *pairs.T, _TYPE, kind, _GEOMETRY, drawn)
    heads = np.column_stack(np.broadcast_arrays(*fields))
    heads = np.column_stack([np.full(count, _FEATURE), _sizes(heads).sum(axis=1) + drawn, heads])
    places = np.repeat(np.searchsorted(owners, np.arange(count)), heads.shape[1])
    body = [
        _varints(np.array([_VERSION, 2, _EXTENT, EXTENT])),
        _field(_NAME, name.encode()),
        _varints(np.insert(commands, places, heads.ravel())),
        *(_field(_KEY, key.encode()) for key in tags),
        *(_field(_VALUE, _varint(_UINT) + _varint(value)) for value in values.tolist()),
    ]
    return _field(_LAYER, b"".join(body))


def _zigzag(numbers: Ids) -> Ids:
    return np.asarray((numbers << 1) ^ (numbers >> 63))


def _sizes(numbers: Ids) -> Ids:
    return np.searchsorted(128 ** np.arange(1, 8), numbers, side="right") + 1


def _varints(numbers: Ids) -> bytes:
    """Encode each number seven bits at a time, the lowest first.

    >>> _varints(np.array([1, 300])).hex()
    '01ac02'
    """
    sizes = _sizes(numbers)
    ends = np.cumsum(sizes)
    place = np.arange(ends[-1]) - np.repeat(ends - sizes, sizes)
    encoded = (np.repeat(numbers, sizes) >> 7 * place).astype(np.uint8) | np.uint8(128)
    encoded[ends - 1] &= 127
    return bytes(encoded)


def _varint(number: int) -> bytes:
    return _varints(np.array([number]))


def _field(key: int, content: bytes) -> bytes:
    return _varints(np.array([key, len(content)])) + content
