"""Tell a place's imagery from before a disaster from that of after."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from overlens.imagery.mosaic import overlap_widely
from overlens.imagery.pairings import extents, phase_of
from overlens.imagery.strips import Strip, open_strips


def sort_sides(
    files: list[str], bands: Sequence[int] | None, gsd: float | None
) -> tuple[dict[str, list[Strip]], list[str]]:
    """Return the strips of each side that has any, and a note if that took a guess.

    Names decide. Of views of the same ground that do not say, the earliest is before.
    """
    named = defaultdict(list)
    for file in files:
        named[phase_of(Path(file).stem) or phase_of(Path(file).parent.name)].append(file)
    before, after, unnamed = (open_strips(named[phase], bands, gsd) for phase in ("before", "after", None))
    placed, notes = [strip.mosaic for strip in after + unnamed if strip.mosaic.placed], []
    if unnamed and not before and placed and overlap_widely(extents(placed)):
        before = unnamed if after else _earliest(unnamed)
        unnamed = [strip for strip in unnamed if strip not in before]
        if not all(strip.date and strip.date != before[0].date for strip in unnamed):
            name = before[0].mosaic.sources[0].name
            notes.append(f"{name} is taken as before, for coming first. If not, put pre or post in the names.")
    sides = {"before": before, "after": after + unnamed}
    return {side: strips for side, strips in sides.items() if strips}, notes


def _earliest(strips: list[Strip]) -> list[Strip]:
    """Strips come latest first. If no date sets any apart, the last one is the first that was given."""
    earliest = [strip for strip in strips if strip.date == strips[-1].date]
    return earliest if len(earliest) < len(strips) else strips[-1:]
