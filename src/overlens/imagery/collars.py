"""Tell a black or white collar from shadows and bright roofs of the very same value, by the size of each patch."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from overlens.arrays import Mask, Pixels
from overlens.imagery.grid import Window
from overlens.imagery.handles import Handles
from overlens.imagery.lattice import Lattice
from overlens.imagery.source import Source

_LONGEST_ROOF_M = 150
_WAREHOUSE = 4  # times as long
_LONGEST_PX = 1024  # bounds the memory for following a patch
_UNPLACED_GSD = 0.5
# A tagged black patch is more often a hole than a shadow, and it looks the same to a network either way.
_LONGEST_SHADOW_PX = 32
_LOSSY_SLACK = 4
_EDGE_SOUGHT_PX = 1024
_LEAST_STEP = 0.08  # from a collar to the picture, as a share of white
_CORNERS_OF_A_COLLAR = 3
_WHITES = {"uint8": 255, "uint16": 65535}


def read_picture(handles: Handles, source: Source, window: Window, fills: list["Fill"]) -> tuple[Pixels, Mask] | None:
    """Read as `Handles.read` does, judging these fills. A pixel gets the same verdict in any window."""
    if (found := handles.read(source, window)) is None:
        return None
    pixels, valid = found
    for fill in fills:
        matching = fill.matching(pixels)
        if matching.any() and fill.is_in_use(handles, window, matching):
            missing = fill.missing(handles, window, matching)
            if fill.tagged:
                pixels[matching & ~missing] = fill.value  # further bands were blanked
                valid |= matching
            valid &= ~missing
    return pixels, valid


def possible_fills(source: Source, lattice: Lattice, place: Window) -> list["Fill"]:
    """Return the values that may mark missing ground in a file, and may as well be part of its picture."""
    white = _WHITES.get(source.dtype)
    if white is None or source.palette:
        return []
    # A collar comes of warping onto a map, so a plain picture has none.
    undeclared = source.placed_by is not None and not source.masked
    if white != 255:
        return [Fill(source, white, lattice, place)] if undeclared and source.nodata != white else []
    fills = (Fill(source, value, lattice, place) for value in (0, white))
    return [fill for fill in fills if undeclared or (fill.tagged and (fill.value or not source.masked))]


@dataclass
class Fill:
    """Pure black or pure white, in one file."""

    source: Source
    value: int
    lattice: Lattice
    place: Window  # of the file in its lattice
    _blank: bool | None = None
    _in_a_corner: bool | None = None
    _all_around: bool | None = None

    @property
    def tagged(self) -> bool:
        return self.source.nodata == self.value

    def matching(self, pixels: Pixels) -> Mask:
        slack = _LOSSY_SLACK if self.source.lossy and not self.tagged else 0
        low, high = (self.value - slack,) * 3, (self.value + slack,) * 3
        return np.asarray(cv2.inRange(np.ascontiguousarray(pixels[..., :3]), low, high) > 0)

    def is_in_use(self, handles: Handles, window: Window, matching: Mask) -> bool:
        """Whether it is the nodata value, or a collar has it in a corner. Corners in hand are not read again."""
        if self._in_a_corner is None and not self.tagged:
            self._in_a_corner = any(
                (matching[corner.within(window)] if corner.clipped(window).area else self._read(handles, corner)).any()
                and self._is_collar(handles, corner)
                for corner in _corners(self._file)
            )
        return self.tagged or bool(self._in_a_corner)

    def missing(self, handles: Handles, window: Window, matching: Mask) -> Mask:
        """Return the window's matching pixels that are fill, following patches out of it until their size is plain."""
        if self._is_tile and matching.all() and self._is_blank(handles):
            return matching
        missing, doubtful = self._judge(handles, window, matching)
        margin = 8
        while doubtful.any():
            left, top, cols, rows = cv2.boundingRect(doubtful.view(np.uint8))
            part = Window(window.left + left, window.top + top, window.left + left + cols, window.top + top + rows)
            around = part.grown(min(margin, self._surely)).clipped(self._picture)
            verdicts = self._judge(handles, around, self._read(handles, around))
            large, cut = (mask[part.within(around)] for mask in verdicts)
            missing[part.within(window)] |= large & doubtful[part.within(window)]
            doubtful[part.within(window)] &= cut
            margin *= 6
        return missing

    def _is_collar(self, handles: Handles, corner: Window) -> bool:
        """A collar is long, and ends at once. Snow, cloud, shadow and water fade into their extreme value."""
        if not self.missing(handles, corner, np.ones((1, 1), dtype=bool)).all():
            return False
        for reach in (_EDGE_SOUGHT_PX // 8, _EDGE_SOUGHT_PX):
            around = corner.grown(reach).clipped(self._file)
            if (found := handles.read(self.source, around)) is None:
                break
            patches = cv2.connectedComponents(self.matching(found[0]).view(np.uint8))[1]
            patch = (patches == patches[corner.within(around)]).astype(np.uint8)
            # Resampling and compression blur the pixels that touch a collar.
            inner, outer = (cv2.dilate(patch, np.ones((side, side), dtype=np.uint8)) for side in (5, 9))
            if (beside := (outer > inner) & found[1]).any():
                steps = np.abs(found[0][beside][:, :3].astype(float) - self.value).max(axis=1)
                return bool(np.median(steps) > _LEAST_STEP * _WHITES[self.source.dtype])
        return True

    def _judge(self, handles: Handles, window: Window, matching: Mask) -> tuple[Mask, Mask]:
        """Return the patches that are surely fill, and the others that the window cuts short."""
        _, patches, stats, _ = cv2.connectedComponentsWithStats(matching.view(np.uint8))
        starts, sizes = stats[:, :2] + window[:2], stats[:, 2:4]
        boxes, length = np.hstack([starts, starts + sizes]), sizes.max(axis=1)
        on_edge = boxes == self._picture
        # A small tile holds only a short piece of a collar. A roof may be as long, though.
        surrounded = self._maybe_roofs and self._surrounds(handles)
        piece = self._longest if self._maybe_roofs and not surrounded else min(self._file.shape) / 2
        large = (length >= self._surely) | (on_edge.any(axis=1) & (length >= min(self._longest, piece)))
        if self.tagged or surrounded:
            large |= on_edge[:, ::2].any(axis=1) & on_edge[:, 1::2].any(axis=1)
        cut = ((boxes == window) & ~on_edge).any(axis=1) & ~large
        large[0] = cut[0] = False  # the picture around the patches
        return large.take(patches), cut.take(patches)

    def _surrounds(self, handles: Handles) -> bool:
        """Whether it is in most corners of the picture, as around a drone's survey of any size. Roofs hardly are."""
        if self._all_around is None:
            corners = sum(self._read(handles, corner).item() for corner in _corners(self._picture))
            self._all_around = corners >= _CORNERS_OF_A_COLLAR
        return self._all_around

    def _is_blank(self, handles: Handles) -> bool:
        if self._blank is None:
            self._blank = bool(self._read(handles, self._file).all())
        return self._blank

    def _read(self, handles: Handles, window: Window) -> Mask:
        """Return which pixels match, in a window that may reach into the tiles around."""
        matching = np.zeros(window.shape, dtype=bool)
        own = window.clipped(self._file)
        left, top = self.place[:2]
        around = self.lattice.pieces(window.moved(left, top)) if own != window else ()
        pieces = [(file, part.moved(-left, -top), stored) for _, file, part, stored in around if file != self.source]
        if own.area:
            pieces.append((self.source, own, own))
        for source, part, stored in pieces:
            found = handles.read(source, stored)
            matching[part.within(window)] = self.matching(found[0]) if found else True  # all masked
        return matching

    @property
    def _file(self) -> Window:
        return Window(0, 0, self.source.width, self.source.height)

    @property
    def _picture(self) -> Window:
        """Where patches are followed, in the file's pixels."""
        return self.lattice.extent.moved(-self.place.left, -self.place.top) if self._is_tile else self._file

    @property
    def _is_tile(self) -> bool:
        """Whether a roof could span the file, so that only the files around it can tell one from a collar."""
        return self._maybe_roofs and max(self._file.shape) <= _LONGEST_PX

    @property
    def _maybe_roofs(self) -> bool:
        return bool(self.value) and not self.tagged

    @property
    def _surely(self) -> int:
        """The length in pixels from which a patch is fill, even if it is not seen to reach the file's edge."""
        return min(_WAREHOUSE * self._longest, _LONGEST_PX) if self._maybe_roofs else self._longest

    @cached_property
    def _longest(self) -> int:
        """The length in pixels from which a patch on the file's edge is fill."""
        source = self.source
        if self.tagged and not self.value:
            return max(1, round(_LONGEST_SHADOW_PX / max(source.step)))
        gsd = _UNPLACED_GSD * max(source.step)
        if source.placed_by:
            gsd = max(source.pixel_metres(source.unit_metres(*source.outline.centroid.coords[0])))
        return int(np.clip(_LONGEST_ROOF_M / gsd, _LONGEST_SHADOW_PX, _LONGEST_PX))


def _corners(window: Window) -> list[Window]:
    left, top, right, bottom = window
    return [Window(x, y, x + 1, y + 1) for y in (top, bottom - 1) for x in (left, right - 1)]
