"""Open the imagery from before and after a disaster, and pair the strips that show the same ground."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import time
from pathlib import Path

import numpy as np
import shapely

from overlens.arrays import Shapes
from overlens.errors import ImageryError
from overlens.groups import connected_groups
from overlens.imagery.ground import WGS84, reproject_extent
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import find_rasters, open_source
from overlens.imagery.strips import Strip, open_strips

_PHASE = re.compile(r"(?<![a-z])(?:(pre|before)|post|after)(?:event|disaster|fire|flood)?(?![a-z])", re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True, eq=False)
class Pairing:
    """Strips of the same ground, each side with its latest first."""

    before: tuple[Strip, ...]
    after: tuple[Strip, ...]

    @property
    def strips(self) -> tuple[Strip, ...]:
        return self.before + self.after

    @property
    def mosaics(self) -> list[Mosaic]:
        return [strip.mosaic for strip in self.strips]


def phase_of(name: str) -> str | None:
    """Return `before` or `after` if a name says one of them.

    >>> [phase_of(name) for name in ("test_pre_00001", "TownPostEvent", "preston", "pre-and-post")]
    ['before', 'after', None, None]
    """
    phases = {"before" if early else "after" for early in _PHASE.findall(_CAMEL_HUMP.sub("_", name))}
    return phases.pop() if len(phases) == 1 else None


def without_phase(name: str) -> str:
    return _PHASE.sub("", _CAMEL_HUMP.sub("_", name))


def open_sides(
    pre: Sequence[str],
    post: Sequence[str],
    bands: Sequence[int] | None,
    gsd: float | None,
    pre_bands: Sequence[int] | None = None,
) -> tuple[list[Strip], list[Strip]]:
    """Open files and folders as the before-strips and the after-strips."""
    early, late = _files_of(pre, "before"), _files_of(post, "after")
    named = {Path(path).resolve() for path in pre} & {Path(path).resolve() for path in post}
    if both := ({Path(file).resolve() for file in early} & {Path(file).resolve() for file in late}) - named:
        raise ImageryError(
            f"{min(both)} is among both the before-images and the after-images. "
            "Put `pre` or `post` in each file's name, or give the files one by one."
        )
    sides = [pre_bands or bands, bands]
    if bands and early and not pre_bands:
        # Bands chosen for a multispectral side are not meant for plain RGB on the other.
        counts = [open_source(files[0], [1]).band_count for files in (early, late)]
        sides = [None if count <= 3 < max(counts) else bands for count in counts]
    return open_strips(early, sides[0], gsd), open_strips(late, sides[1], gsd)


def pair_strips(before: Sequence[Strip], after: Sequence[Strip]) -> list[Pairing]:
    """Group strips that overlap or abut, or by name if they have no georeference."""
    strips = [*before, *after]
    first = strips[0].mosaic
    for mosaic in (strip.mosaic for strip in strips):
        if (mosaic.placed, mosaic.crs is None) != (first.placed, first.crs is None):
            raise ImageryError(
                f"Only one of {first.name} and {mosaic.name} has a full georeference, so they cannot be laid on "
                "each other. Georeference both."
            )
    groups, overlap = (_by_position if first.placed else _by_name)(strips, len(before))
    if before and not overlap:
        remedy = "Check their CRS and place." if first.placed else "Name them alike, as in a_pre.png and a_post.png."
        raise ImageryError(f"{first.name} and {after[0].mosaic.name} do not overlap. {remedy}")
    pairings = [
        Pairing(tuple(strips[i] for i in group if i < len(before)), tuple(strips[i] for i in group if i >= len(before)))
        for group in groups
    ]
    for pairing in pairings:
        _check_order(pairing)
        _check_sizes(pairing)
    return pairings


def extents(mosaics: Sequence[Mosaic]) -> Shapes:
    """Return the ground that each mosaic's files cover, in coordinates that all of them share."""
    crs = mosaics[0].crs if len({mosaic.crs for mosaic in mosaics}) == 1 else WGS84
    outlines = [reproject_extent(shapely.union_all(mosaic.outlines), mosaic.crs, crs) for mosaic in mosaics]
    return np.asarray(shapely.make_valid(outlines))


def _files_of(paths: Sequence[str], phase: str) -> list[str]:
    """One folder can hold both sides, so files that are named for the other side are passed over."""
    files = []
    for path in paths:
        found = find_rasters([path])
        files += [file for file in found if phase_of(Path(file).stem) in (phase, None)] or found
    return find_rasters(files)


def _by_position(strips: list[Strip], before: int) -> tuple[list[list[int]], bool]:
    """Return the groups, and whether any before-strip overlaps an after-strip."""
    outlines = extents([strip.mosaic for strip in strips])
    i, j = shapely.STRtree(outlines).query(outlines, "dwithin", distance=np.sqrt(shapely.area(outlines)) * 1e-4)
    across = (i < before) & (j >= before)
    overlap = shapely.area(shapely.intersection(outlines[i[across]], outlines[j[across]])).any()
    return connected_groups(len(strips), zip(i.tolist(), j.tolist(), strict=True)), bool(overlap)


def _by_name(strips: list[Strip], before: int) -> tuple[list[list[int]], bool]:
    if (before, len(strips)) == (1, 2):
        return [[0, 1]], True
    groups = defaultdict(list)
    for i, strip in enumerate(strips):
        groups[without_phase(_stem(strip))].append(i)
    return list(groups.values()), any(group[0] < before <= group[-1] for group in groups.values())


def _stem(strip: Strip) -> str:
    return Path(strip.mosaic.sources[0].name).stem


def _check_order(pairing: Pairing) -> None:
    early, late = ([(s.capture, s.mosaic.name) for s in side if s.capture] for side in (pairing.before, pairing.after))
    if early and late:
        (before, before_name), (after, after_name) = max(early), min(late)
        timed = time() not in (before.time.time(), after.time.time())
        if after.time.date() < before.time.date() or (timed and after.time < before.time):
            raise ImageryError(
                f"The before-image {before_name} is of {before.time.date()}, by {before.told_by}, and the after-image "
                f"{after_name} is earlier, of {after.time.date()}, by {after.told_by}. They look swapped: exchange "
                "--pre and --post or, if a date is wrong, put the true one in the file's name."
            )
    elif [{phase_of(_stem(s)) for s in side} for side in (pairing.before, pairing.after)] == [{"after"}, {"before"}]:
        raise ImageryError(
            f"By their names, {pairing.before[0].mosaic.name} is from after and {pairing.after[0].mosaic.name} from "
            "before. They look swapped: exchange --pre and --post, or rename them."
        )


def _check_sizes(pairing: Pairing) -> None:
    first = pairing.strips[0].mosaic
    for mosaic in (strip.mosaic for strip in pairing.strips):
        if not first.placed and mosaic.bounds != first.bounds:
            raise ImageryError(
                f"{first.name} and {mosaic.name} have no georeference and differ in size, so they cannot be laid "
                "on each other. Georeference both, or cut them to the same ground and size."
            )
