"""Say how imagery is understood, and what had to be assumed."""

from collections.abc import Sequence
from typing import Any

import shapely

from overlens.imagery.bands import HEIGHT
from overlens.imagery.dates import find_capture
from overlens.imagery.grid import Scale
from overlens.imagery.ground import crs_name
from overlens.imagery.mosaic import Mosaic, overlap_widely


def describe_mosaic(mosaic: Mosaic) -> dict[str, Any]:
    first = mosaic.sources[0]
    capture = find_capture(first)
    return {
        "name": mosaic.name,
        "files": len(mosaic.sources),
        "width": first.width,
        "height": first.height,
        "dtype": first.dtype,
        "band_count": first.band_count,
        "bands": list(first.bands.indexes),
        "bands_chosen": first.bands.reason,
        "other_bands": dict(first.other_bands),
        "date": capture.time.date().isoformat() if capture else None,
        "dated_by": capture.told_by if capture else None,
        "look": mosaic.look._asdict() if mosaic.look else None,
        "look_told_by": mosaic.viewing.told_by if mosaic.viewing else None,
        "sun_azimuth": mosaic.sun_azimuth,
        "georeferenced_by": first.placed_by,
        "crs": crs_name(mosaic.crs),
        "bounds": list(mosaic.bounds),
        "gsd": mosaic.gsd,
    }


def assumptions(
    mosaics: Sequence[Mosaic], scale: Scale | None, *, overlaps: bool = True, thing: str = "building"
) -> list[str]:
    """Return one note for each kind of guess, naming the first scene that needed it.

    Without `overlaps`, several views of the same ground are expected, and not remarked on.
    `scale` is None for a model whose training images had none.
    """
    notes: dict[str, str] = {}
    if overlaps and (repeated := _same_ground([mosaic for mosaic in mosaics if mosaic.placed])):
        notes["views"] = (
            f"{repeated[0].name} and {repeated[1].name} show the same ground. Each is searched, so any {thing} "
            "can come out once for each; the `image` column tells them apart."
        )
    for mosaic in mosaics:
        if overlap_widely(mosaic.outlines):
            notes.setdefault(
                "overlap",
                f"The files of {mosaic.name} overlap widely, and only one is searched at each place. "
                "If they are of different dates, run them separately.",
            )
        if mosaic.gsd is None:
            notes.setdefault(
                "scale",
                f"{mosaic.name} has no georeference. Results are in pixels, without areas, and it is taken for "
                + (f"{scale.assumed:.3g} m a pixel" if scale else "having pixels")
                + " like the model's training images. Give the true size with --gsd.",
            )
        elif not mosaic.measurable:
            notes.setdefault(
                "unit",
                f"{mosaic.name} has a world file but no CRS. Results are in its coordinates, without areas, and "
                f"its pixels are taken for {mosaic.gsd:.3g} m. Give the true size with --gsd.",
            )
        elif scale is None:
            notes.setdefault(
                "unmeasured",
                f"The model's training images had no scale, so they are taken for {mosaic.gsd:.3g} m a pixel, like "
                f"{mosaic.name}. If they were not, train with --gsd.",
            )
        elif mosaic.gsd > max(scale.coarsest, scale.assumed) * 1.25:
            notes.setdefault(
                "coarse",
                f"{mosaic.name} has {mosaic.gsd:.3g} m pixels, coarser than the {scale.coarsest:.3g} m that "
                f"the model learnt. Expect small {thing}s to be missed.",
            )
        for source in (source for source in mosaic.sources if source.bands.guessed):
            notes.setdefault(
                "bands",
                f"{source.path} does not name its bands. {list(source.bands.indexes)} are taken for red, green "
                f"and blue, {source.bands.reason}. Choose others with --bands.",
            )
    return list(notes.values())


def missing_bands(mosaics: Sequence[Mosaic], roles: Sequence[str]) -> list[str]:
    """Return a note if a file lacks some of these bands."""
    for source, dsm in ((source, mosaic.dsm) for mosaic in mosaics for source in mosaic.sources):
        present = {*dict(source.other_bands), *([HEIGHT] if dsm else [])}
        if missing := [role for role in roles if role not in present]:
            return [f"{source.path} lacks the model's band(s) {', '.join(missing)}, so it is judged by the others."]
    return []


def _same_ground(mosaics: list[Mosaic]) -> tuple[Mosaic, Mosaic] | None:
    """Return two mosaics whose first files lie one on the other, if there are any."""
    firsts = [mosaic.outlines[0] for mosaic in mosaics]
    index = shapely.STRtree(firsts)
    # One at a time, as a thousand dates of one place make a million pairs.
    pairs = ((i, j) for i, centre in enumerate(shapely.centroid(firsts)) for j in index.query(centre, "within"))
    return next(((mosaics[i], mosaics[j]) for i, j in pairs if i < j and mosaics[i].crs == mosaics[j].crs), None)
