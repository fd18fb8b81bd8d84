"""What a reader of a damage summary should know about how it came about."""

from collections.abc import Sequence
from typing import Any

import shapely

from overlens.imagery.alignment import MAX_SHIFT_M
from overlens.imagery.grid import Scale, too_coarse
from overlens.imagery.pairings import Pairing, extents
from overlens.imagery.strips import Strip

_WORTH_SAYING = 0.1  # a share of the ground, or of the buildings


def sharp_enough(strips: list[Strip], scale: Scale) -> tuple[list[Strip], list[str]]:
    """Leave out strips that are too coarse for the model, unless all are: those are refused later."""
    coarse = [strip for strip in strips if too_coarse(max(strip.mosaic.gsds, default=0), scale)]
    if len(coarse) in (0, len(strips)):
        return strips, []
    note = f"{len(coarse)} strip(s) are too coarse for the model and are left out, first {coarse[0].mosaic.name}."
    return [strip for strip in strips if strip not in coarse], [note]


def limits_of_finding(before: list[Strip], after: list[Strip]) -> list[str]:
    if not before:
        return [
            "Buildings were found on the after-image, so flattened ones are missed and the damage is undercounted. "
            "Give --footprints or --pre."
        ]
    outlines = extents([strip.mosaic for strip in before + after])
    earlier, later = shapely.union_all(outlines[: len(before)]), shapely.union_all(outlines[len(before) :])
    if (share := (later - earlier).area / later.area) > _WORTH_SAYING:
        return [f"{share:.0%} of the after-imagery has no before-image, and was not searched. Give --footprints."]
    return []


def doubts_about_strips(pairings: Sequence[Pairing]) -> list[str]:
    notes = {}
    for pairing in pairings:
        earlier = {strip.mosaic.sources[0].path for strip in pairing.before}
        for strip in pairing.after:
            if strip.mosaic.sources[0].path in earlier:
                notes["same"] = f"{strip.mosaic.name} is both the before-image and the after-image."
            if not strip.capture and len(pairing.after) > 1:
                notes["undated"] = (
                    f"{strip.mosaic.name} has no date. Where strips overlap, dated ones are preferred, and then those "
                    "given last. Put a date such as 2024-10-31 in its name."
                )
    return list(notes.values())


def unaligned(after: Sequence[dict[str, Any]]) -> list[str]:
    graded, aligned = (sum(strip[key] for strip in after) for key in ("buildings", "aligned"))
    if graded - aligned <= _WORTH_SAYING * graded:
        return []
    return [
        f"For {graded - aligned:,} building(s) no shift of up to {MAX_SHIFT_M} m stood out, so they are graded where "
        "they lie. Check with --picture that the footprints fit the after-image."
    ]
