"""Put the masked parts of one RGB image into another of the same size."""

from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np

from overlens.arrays import Mask, Pixels

Blend: TypeAlias = Callable[[Pixels, Pixels, Mask], Pixels]  # of the background, the source and the mask

# OpenCV clears a mask's outermost pixels and erodes it by three more, which would leave nothing of a small object.
_BORDER, _GROWTH = 4, np.ones((5, 5), dtype=np.uint8)


def paste(background: Pixels, source: Pixels, mask: Mask) -> Pixels:
    return np.where(mask[..., None], source, background)


def poisson(background: Pixels, source: Pixels, mask: Mask) -> Pixels:
    """Keep the source's gradients, and take the colours at each piece's rim from the background."""
    image, source = (np.pad(each, [(_BORDER, _BORDER)] * 2 + [(0, 0)], "symmetric") for each in (background, source))
    _, pieces, figures, _ = cv2.connectedComponentsWithStats(np.pad(mask, _BORDER).view(np.uint8))
    for number, (left, top, width, height, _) in enumerate(np.asarray(figures).tolist()[1:], 1):
        if min(width, height) > 2:
            window = np.s_[top - _BORDER : top + height + _BORDER, left - _BORDER : left + width + _BORDER]
            piece, centre = (pieces[window] == number) * np.uint8(255), (_BORDER + width // 2, _BORDER + height // 2)
            image[window] = cv2.seamlessClone(
                source[window], image[window], cv2.dilate(piece, _GROWTH), centre, cv2.NORMAL_CLONE
            )
    return image[_BORDER:-_BORDER, _BORDER:-_BORDER]
