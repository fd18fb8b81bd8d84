"""Read the values of a mask, and count them."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

import cv2
import numpy as np
import rasterio.windows
import shapely
from rasterio.enums import ColorInterp, MaskFlags

from overlens.arrays import Ids, Mask
from overlens.errors import LabelError
from overlens.imagery.grid import Window
from overlens.imagery.handles import Handles
from overlens.imagery.source import Source
from overlens.labels.class_tags import class_names

NO_VALUE = -1
GREY = 0x010101  # times a grey level is its colour, packed as 0xRRGGBB
_CELL_PX = 256
_MAX_READ_PX = 4_000_000
_VALUES_PER_CELL = 64  # the commonest are enough to tell whether a cell has labels
_MAX_VALUES = 200_000


@dataclass(eq=False)
class Census:
    """What one mask holds. Its values are ids, places in its palette, or packed colours."""

    source: Source
    kind: Literal["id", "palette", "colour"]
    lossy: bool
    palette: Ids  # packed colours
    names: dict[int, str]  # by id, where the file's tags give them
    pixels: Counter[int] = field(default_factory=Counter)
    solid: Counter[int] = field(default_factory=Counter)  # pixels whose neighbours all have the same value
    recorded: int = 0  # all pixels with a value; `pixels` leaves out the rarest stray colours
    cells: dict[Window, Ids] = field(default_factory=dict)

    @property
    def values(self) -> Ids:
        return np.fromiter(self.pixels, dtype=np.int64)

    def as_ids(self, values: Ids) -> Ids:
        return values & 255 if self.kind == "colour" else values

    def as_colours(self, values: Ids) -> Ids:
        if self.kind == "palette":
            return self.palette.take(values, mode="clip")
        return values * GREY if self.kind == "id" else values

    def outline_of(self, wanted: Ids) -> Any:
        """Return the cells that hold any of these values, as one shape in the mask's pixels."""
        boxes = [cell.box for cell, values in self.cells.items() if np.isin(values, wanted).any()]
        if len(boxes) == len(self.cells):
            return shapely.box(0, 0, self.source.width, self.source.height)
        return shapely.union_all(boxes)


def take_census(source: Source) -> Census:
    """Read the whole mask once, a part at a time. A class can be as small as one pixel."""
    with Handles() as handles:
        with handles.borrow(source) as dataset:
            census = _describe(source, dataset)
        for part in _squares(Window(0, 0, source.width, source.height), _MAX_READ_PX // _CELL_PX**2 * _CELL_PX):
            values = read_values(handles, source, part)
            solid = np.where(_is_solid(values), values, NO_VALUE)
            for cell in _squares(part, _CELL_PX):
                found, counts = _count(values[cell.within(part)])
                census.cells[cell] = found[np.argsort(-counts)[:_VALUES_PER_CELL]]
                census.pixels.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
            census.solid.update(dict(zip(*(each.tolist() for each in _count(solid)), strict=True)))
            if len(census.pixels) > _MAX_VALUES:
                raise not_a_mask(source)
    census.recorded = census.pixels.total()
    # Noise can bring thousands of colours for each of thousands of masks.
    if census.kind == "colour":
        rare = [value for value, _ in census.pixels.most_common()[4 * _VALUES_PER_CELL :] if not census.solid[value]]
        for value in rare:
            del census.pixels[value]
    return census


def not_a_mask(source: Source) -> LabelError:
    return LabelError(
        f"{source.path} is taken for a mask, but it has no areas of one value. Give the images first, then their masks."
    )


def read_values(handles: Handles, source: Source, window: Window) -> Ids:
    """Return int32 values, with `NO_VALUE` where the mask has no data or is transparent."""
    where = rasterio.windows.Window(window.left, window.top, *window.shape[::-1])
    with handles.borrow(source) as dataset:
        planes, tags, nodata = dataset.read(window=where), dataset.colorinterp, dataset.nodata
        masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        absent = dataset.read_masks(1, window=where) == 0 if masked else np.zeros(window.shape, dtype=bool)
    if ColorInterp.alpha in tags:
        absent |= planes[tags.index(ColorInterp.alpha)] < 128
    planes = planes[: 3 if _has_colours(source) else 1]
    if nodata is not None:
        absent |= (planes == nodata).all(axis=0)
    if planes.dtype.kind == "f":
        absent |= ~(np.abs(planes[0]) < 2**31)
        planes = np.where(absent, 0, planes)
        if (planes % 1).any():
            raise LabelError(f"{source.path} holds fractions. Give a mask with a whole number for each class.")
    values = planes[0].astype(np.int32)
    for plane in planes[1:]:
        values <<= 8
        values |= plane
    values[absent | (values < 0)] = NO_VALUE
    return np.asarray(values)


def runs(values: Ids) -> tuple[Ids, Ids]:
    """Return the value and length of each run of equal pixels. Masks have far fewer runs than pixels.

    >>> [part.tolist() for part in runs(np.array([[4, 4, 1], [1, 1, 4]]))]
    [[4, 1, 4], [2, 3, 1]]
    """
    flat = values.ravel()
    ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
    return flat[ends], np.diff(ends, prepend=-1)


def _has_colours(source: Source) -> bool:
    return source.band_count >= 3 and source.dtype == "uint8"


def _describe(source: Source, dataset: Any) -> Census:
    if source.band_count > 4:
        raise LabelError(f"{source.path} has {source.band_count} bands. Give a mask with one band of ids, or colours.")
    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    lossy = "JPEG" in structure.get("COMPRESSION", "") or structure.get("COMPRESSION_REVERSIBILITY") == "LOSSY"
    lossy |= source.name.lower().endswith((".jpg", ".jpeg"))
    names = class_names(dataset)
    if dataset.colorinterp[0] != ColorInterp.palette:
        return Census(source, "colour" if _has_colours(source) else "id", lossy, np.empty(0, dtype=int), names)
    palette = np.array(list(dataset.colormap(1).values()))[:, :3] @ (1 << 16, 1 << 8, 1)
    return Census(source, "palette", lossy, palette, names)


def _squares(window: Window, width: int) -> list[Window]:
    corners = product(range(window.top, window.bottom, _CELL_PX), range(window.left, window.right, width))
    return [Window(left, top, left + width, top + _CELL_PX).clipped(window) for top, left in corners]


def _is_solid(values: Ids) -> Mask:
    exact = values.astype(np.float32)  # OpenCV has no morphology for int32, and 24 bits fit
    return np.asarray(cv2.morphologyEx(exact, cv2.MORPH_GRADIENT, np.ones((3, 3), dtype=np.uint8)) == 0)


def _count(values: Ids) -> tuple[Ids, Ids]:
    run_values, lengths = runs(values)
    found, which = np.unique(run_values, return_inverse=True)
    return found[found != NO_VALUE], np.bincount(which, lengths).astype(int)[found != NO_VALUE]
