"""For each building of a block, choose the latest clear view from before and from after."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Pixels
from overlens.engine.readers import Readers
from overlens.imagery.alignment import MAX_SHIFT_M
from overlens.imagery.grid import Grid, Scale, Window, plan_shared_grid
from overlens.imagery.pairings import Pairing
from overlens.imagery.reader import Image
from overlens.labels.store import ShapeStore
from overlens.models.card import Framing
from overlens.models.classifier import Classifier
from overlens.tasks.cutouts import (
    MIN_VISIBLE,
    Cutouts,
    chance_of_cloud,
    covering,
    cut,
    fill,
    frame,
    imaged,
    rings_of,
    visible_shares,
    window_of,
)
from overlens.tasks.damage.offsets import Offsets

BANDS = ("before-red", "before-green", "before-blue", "after-red", "after-green", "after-blue", "footprint")
NONE = -1

_WHOLE = 0.9  # with this share of a building in view, older strips are not tried
# Brightness, and what it is raised to. Dark woods come down to about 40; anything darker is underexposed.
_EXPOSURE = (30, 42), (95, 60)
_SURELY_CLOUD = 0.95
_MAX_SIDE_M = 256  # of a larger building, the middle is graded


@dataclass(frozen=True, eq=False)
class Ground:
    """A pairing on the grid that all its strips are read on."""

    pairing: Pairing
    grid: Grid

    @classmethod
    def planned(cls, pairing: Pairing, scale: Scale) -> "Ground":
        return cls(pairing, plan_shared_grid(pairing.mosaics, scale))

    @cached_property
    def index(self) -> Any:
        return shapely.STRtree(
            [shapely.multipolygons(self.grid.to_pixels(m.outlines, m.crs)).envelope for m in self.pairing.mosaics]
        )


@dataclass(frozen=True, eq=False)
class Block:
    ground: Ground
    cell: Window
    store: ShapeStore
    rows: Ids
    found_in: int = NONE  # the strip that the footprints were found on
    borrowed: Mapping[int, Floats] = field(default_factory=dict)  # offsets from nearby blocks, by strip


@dataclass(frozen=True)
class Method:
    """How every block is observed."""

    framing: Framing
    clouds: Classifier
    room: float  # how many times wider than its framing a cut-out is
    align: bool


class Choice(NamedTuple):
    """One side's view of each building."""

    strip: Ids
    share: Floats
    clouded: Mask
    imagined: Mask  # found on a strip that has only cloud there


class _Images(dict[int, Image | None]):
    """A window of each strip, read when it is first asked for; None if the strip shows nothing there."""

    def __init__(self, ground: Ground, readers: Readers, window: Window) -> None:
        self._ground, self._readers, self._window = ground, readers, window

    def __missing__(self, strip: int) -> Image | None:
        mosaic = self._ground.pairing.strips[strip].mosaic
        if image := self._readers.read(mosaic, self._ground.grid, self._window):
            image = Image(image.pixels, imaged(image, mosaic))
        return self.setdefault(strip, image if image and image.valid.any() else None)


class Observation:
    """A block's imagery, each strip read at most once, and the views chosen from it."""

    def __init__(self, block: Block, readers: Readers, method: Method) -> None:
        self.block = block
        self._clouds, self._align = method.clouds, method.align
        grid = block.ground.grid
        shapes = grid.to_pixels(block.store.repaired(block.rows), block.store.crs)
        squares = frame(shapely.bounds(shapes), method.framing, grid.gsd, _MAX_SIDE_M / grid.gsd) * (1, 1, method.room)
        self.centres = squares[:, :2]  # on the grid
        needed = covering(squares).grown(round(MAX_SHIFT_M / grid.gsd))
        cell = block.cell
        self._window = Window(*map(min, needed[:2], cell[:2]), *map(max, needed[2:], cell[2:])).clipped(grid.window)

        corner = np.array(self._window[:2])
        shapes = shapely.transform(shapes, lambda points: points - corner)
        self._squares = squares - (*corner, 0)
        self._rings = rings_of(shapes)
        half = np.minimum(self._squares[:, 2:], _MAX_SIDE_M / grid.gsd) / 2
        seen = np.tile(self._squares[:, :2] - half, 2), np.tile(self._squares[:, :2] + half, 2)
        self._bounds = shapely.bounds(shapes).clip(*seen)
        self._images = _Images(block.ground, readers, self._window)

        near = np.sort(block.ground.index.query(self._window.box)).tolist()
        split = len(block.ground.pairing.before)
        self._sides = [s for s in near if s < split], [s for s in near if s >= split]

    @cached_property
    def offsets(self) -> Offsets:
        if not self._align:
            return Offsets(None, self._images, [0], 1, {})
        drawing = np.zeros(self._window.shape, dtype=np.uint8)
        for rings in self._rings:
            fill(drawing, rings)
        anchors = [
            strip for side in self._sides if (strip := next((s for s in side if self._images[s]), None)) is not None
        ]
        return Offsets(drawing, self._images, anchors, self.block.ground.grid.gsd, self.block.borrowed)

    @cached_property
    def before(self) -> Choice:
        return self._choose(self._sides[0], aligned=True)

    @cached_property
    def after(self) -> Choice:
        return self._choose(self._sides[1], aligned=True)

    @property
    def strips_read(self) -> list[int]:
        return [strip for strip, image in self._images.items() if image]

    def unseen_before(self) -> Mask:
        """Return which shapes no before-strip shows, as they lie."""
        return self._choose(self._sides[0], aligned=False).share < _WHOLE

    def spurious(self) -> Mask:
        """Return which found buildings are cloud, or are in full view on a strip that outranks their own."""
        before, after = (
            side.imagined | (side.share >= _WHOLE) & (side.strip < self.block.found_in)
            for side in (self.before, self.after)
        )
        return before | after

    def cutouts(self, members: Ids) -> Cutouts:
        """Return the seven bands for these buildings, which have after-views. A missing before-view is black."""
        offsets = {
            strip: np.array([*self.offsets.applied(strip), 0])
            for strip in {*self.before.strip[members].tolist(), *self.after.strip[members].tolist()} - {NONE}
        }

        def pixels(position: int, side: int) -> Pixels:
            i = members[position]
            bands = []
            for strip in (int(self.before.strip[i]), int(self.after.strip[i])):
                if image := self._images.get(strip):
                    bands.append(_exposed(cut(image.pixels, self._squares[i] + offsets[strip], side)))
                else:
                    bands.append(np.zeros((side, side, 3), dtype=np.uint8))
            window = window_of(self._squares[i] + offsets[strip])
            corner = np.array(window[:2]) - offsets[strip][:2]
            mask = fill(np.zeros((side, side), dtype=np.uint8), self._rings[i], corner, side / window.shape[0])
            return cv2.merge([*bands, mask])

        return Cutouts(self._squares[members], pixels)

    def _choose(self, strips: list[int], *, aligned: bool) -> Choice:
        count = len(self._squares)
        choice = Choice(np.full(count, NONE), np.zeros(count), *np.zeros((2, count), dtype=bool))
        for strip in strips:
            if not len(waiting := np.flatnonzero(choice.share < _WHOLE)):
                break
            if (image := self._images[strip]) is None:
                continue
            offset = self.offsets.applied(strip) if aligned else np.zeros(2)
            shares = visible_shares(image.valid, [self._rings[i] for i in waiting], self._bounds[waiting], offset)
            better = (shares >= MIN_VISIBLE) & (shares > choice.share[waiting])
            waiting, shares = waiting[better], shares[better]
            moved = self._bounds[waiting] + np.tile(offset, 2)
            cloud = chance_of_cloud(self._clouds, image, moved, self.block.ground.grid.gsd)
            clouded = cloud > 0.5
            if strip == self.block.found_in:
                choice.imagined[waiting] = cloud > _SURELY_CLOUD
            choice.clouded[waiting[clouded]] = True
            choice.strip[waiting[~clouded]], choice.share[waiting[~clouded]] = strip, shares[~clouded]
        return choice


def _exposed(pixels: Pixels) -> Pixels:
    """Brighten a cut-out that is in a cloud's shadow, or in a dark scene."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    brightness = cv2.mean(grey, grey)[0]  # black is no data
    wanted = float(np.interp(brightness, *_EXPOSURE))
    return cv2.convertScaleAbs(pixels, alpha=wanted / brightness) if 0 < brightness < wanted else pixels
