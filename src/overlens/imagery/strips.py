"""Sort the imagery of a disaster into strips, and the strips into pairings of before and after."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import shapely

from overlens.arrays import Shapes
from overlens.errors import ImageryError
from overlens.groups import connected_groups
from overlens.imagery.dates import Capture, find_capture
from overlens.imagery.ground import WGS84, reproject_extent
from overlens.imagery.mosaic import Mosaic, join_sources
from overlens.imagery.source import Source, find_rasters, open_source

# Tiles of one strip abut. Files that overlap by more hold each building whole, and can stay apart.
_MAX_TILE_OVERLAP_PX = 32
_PHASE = re.compile(r"(?<![a-z])(?:(pre|before)|post|after)(?:event|disaster|fire|flood)?(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Strip:
    """Imagery of one pass, which is stretched and aligned by itself."""

    mosaic: Mosaic
    capture: Capture | None = None

    @property
    def date(self) -> str | None:
        return self.capture.time.date().isoformat() if self.capture else None


@dataclass(frozen=True, eq=False)
class Pairing:
    """Strips of the same ground, each side with its latest first."""

    before: tuple[Strip, ...]
    after: tuple[Strip, ...]

    @property
    def strips(self) -> tuple[Strip, ...]:
        return self.before + self.after


def phase_of(name: str) -> str | None:
    """Return `before` or `after` if a name says one of them.

    >>> [phase_of(name) for name in ("test_pre_00001", "PostEvent", "preston", "pre-and-post")]
    ['before', 'after', None, None]
    """
    phases = {"before" if early else "after" for early in _PHASE.findall(name)}
    return phases.pop() if len(phases) == 1 else None


def without_phase(name: str) -> str:
    return _PHASE.sub("", name)


def open_strips(paths: Sequence[str], phase: str, bands: Sequence[int] | None, gsd: float | None) -> list[Strip]:
    """Open one side's files and folders, latest first. Of undated strips, the one given last counts as the later."""
    files = []
    for path in paths:
        found = find_rasters([path])
        named = [file for file in found if phase_of(Path(file).stem) in (phase, None)]
        files += named or found  # one folder can hold both sides
    passes: defaultdict[tuple[Path, object], list[Source]] = defaultdict(list)
    captures = {}
    for source in (open_source(file, bands) for file in find_rasters(files)):
        capture = captures[source.path] = find_capture(source)
        passes[Path(source.path).parent, capture and capture.time.date()].append(source)
    mosaics = [mosaic for sources in passes.values() for mosaic in join_sources(sources, gsd, _MAX_TILE_OVERLAP_PX)]
    strips = [Strip(mosaic, captures[mosaic.sources[0].path]) for mosaic in mosaics]
    return sorted(strips, key=lambda strip: strip.capture.time if strip.capture else datetime.min)[::-1]


def pair_strips(before: Sequence[Strip], after: Sequence[Strip]) -> list[Pairing]:
    """Group strips that show the same ground: by position, or by name if they have no georeference."""
    strips = [*before, *after]
    first = strips[0].mosaic
    for mosaic in (strip.mosaic for strip in strips):
        if (mosaic.placed, mosaic.crs is None) != (first.placed, first.crs is None):
            raise ImageryError(
                f"Only one of {first.name} and {mosaic.name} has a full georeference, so they cannot be laid on "
                "each other. Georeference both."
            )
    groups = _overlapping(strips) if first.placed else _namesakes(strips, len(before))
    pairings = [
        Pairing(tuple(strips[i] for i in group if i < len(before)), tuple(strips[i] for i in group if i >= len(before)))
        for group in groups
    ]
    if before and not any(pairing.before and pairing.after for pairing in pairings):
        remedy = "Check their CRS and place." if first.placed else "Name them alike, as in a_pre.png and a_post.png."
        raise ImageryError(f"{first.name} and {after[0].mosaic.name} do not overlap. {remedy}")
    for pairing in pairings:
        _check_order(pairing)
        _check_sizes(pairing)
    return pairings


def extents(mosaics: Sequence[Mosaic]) -> Shapes:
    """Return the ground that each mosaic's files cover, in coordinates that all of them share."""
    crs = mosaics[0].crs if len({mosaic.crs for mosaic in mosaics}) == 1 else WGS84
    return np.asarray(
        shapely.make_valid([reproject_extent(shapely.union_all(m.outlines), m.crs, crs) for m in mosaics])
    )


def _overlapping(strips: list[Strip]) -> list[list[int]]:
    outlines = extents([strip.mosaic for strip in strips])
    pairs = shapely.STRtree(outlines).query(outlines, "intersects")
    pairs = pairs[:, ~shapely.touches(*outlines[pairs])]
    return connected_groups(len(strips), map(tuple, np.transpose(pairs).tolist()))


def _namesakes(strips: list[Strip], before: int) -> list[list[int]]:
    if (before, len(strips)) == (1, 2):
        return [[0, 1]]
    groups = defaultdict(list)
    for i, strip in enumerate(strips):
        groups[without_phase(Path(strip.mosaic.sources[0].name).stem)].append(i)
    return list(groups.values())


def _check_order(pairing: Pairing) -> None:
    early, late = ([(s.capture, s.mosaic.name) for s in side if s.capture] for side in (pairing.before, pairing.after))
    if early and late and min(late)[0].time.date() < max(early)[0].time.date():
        (before, before_name), (after, after_name) = max(early), min(late)
        raise ImageryError(
            f"The before-image {before_name} is of {before.time.date()}, by {before.told_by}, and the after-image "
            f"{after_name} of {after.time.date()}, by {after.told_by}. They look swapped: exchange --pre and --post "
            "or, if a date is wrong, put the true one in the file's name."
        )


def _check_sizes(pairing: Pairing) -> None:
    first = pairing.strips[0].mosaic
    for mosaic in (strip.mosaic for strip in pairing.strips):
        if not first.placed and mosaic.bounds != first.bounds:
            raise ImageryError(
                f"{first.name} and {mosaic.name} have no georeference and differ in size, so they cannot be laid "
                "on each other. Georeference both, or cut them to the same ground and size."
            )
