"""Tell the colours of classes from those that smoothing and compression leave between them."""

from collections import Counter

import numpy as np

from overlens.arrays import Floats, Ids

# Distances between colours, each of red, green and blue counting from 0 to 255.
LOSSY_REACH, EXACT_REACH = 40, 6
_FEW_COLOURS = 64
_LEAST_PX = 16


def unpack(colours: Ids) -> Ids:
    """Return (n, 3) from n colours packed as 0xRRGGBB."""
    return np.asarray(colours.astype(np.int64).reshape(-1, 1) >> np.array([16, 8, 0]) & 255)


def true_colours(pixels: Counter[int], solid: Counter[int], *, lossy: bool) -> list[int]:
    """Return the colours that were painted, from how many pixels each has in all and inside areas of it."""
    thin_counts = not lossy and len(pixels) <= _FEW_COLOURS  # a line too thin to have an inside may be a scribble
    least_solid, thin_share, reach = (_LEAST_PX, 0.25, LOSSY_REACH) if lossy else (1, 0.02, EXACT_REACH)
    candidates = [c for c in pixels if solid[c] >= least_solid or (thin_counts and pixels[c] >= _LEAST_PX)]
    kept: list[int] = []
    for colour in sorted(candidates, key=lambda c: (-solid[c], -pixels[c], c)):
        if kept and len(kept) <= 255:
            others = unpack(np.array(kept)) - unpack(np.array(colour))
            if lossy and np.linalg.norm(others, axis=1).min() <= reach:
                continue
            if solid[colour] < thin_share * pixels[colour] and _off_blends(others) <= reach:
                continue
        kept.append(colour)
    return sorted(kept)


def nearest_colour(colours: Ids, among: Ids, reach: float) -> Ids:
    """Return the position in `among` of the colour nearest to each, or -1 where none is within reach."""
    found, best, unpacked = np.full(len(colours), -1), np.full(len(colours), reach**2 + 1), unpack(colours)
    for position, colour in enumerate(unpack(among)):
        distance = np.square(unpacked - colour).sum(axis=1)
        found[distance < best] = position
        best = np.minimum(best, distance)
    return found


def _off_blends(others: Floats) -> float:
    """Return how far the origin is from any mixture of two of these colours."""
    start, along = others[:, None], others[None] - others[:, None]
    share = (-(start * along).sum(axis=2) / np.square(along).sum(axis=2).clip(1)).clip(0, 1)
    return float(np.linalg.norm(start + share[..., None] * along, axis=2).min())
