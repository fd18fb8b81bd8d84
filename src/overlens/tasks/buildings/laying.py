"""Lay outlines that were drawn on another date's image onto this one's edges."""

from collections.abc import Sequence

from overlens.arrays import Floats, Pixels
from overlens.imagery.reader import Image
from overlens.tasks.damage.offsets import Offsets


def shift_onto(images: Sequence[Image], drawing: Pixels, gsd: float) -> Floats | None:
    """Return the columns and rows that move a `drawing` of outlines onto the last image; None if none stand out.

    It is the fit that `damage` makes. An earlier image checks it, or stands in for it.
    """
    colours = {number: Image(image.pixels[..., :3], image.valid) for number, image in enumerate(images)}
    return Offsets(drawing, colours, list(colours), gsd, {}).measured(len(images) - 1)
