"""GP-GAN blending: a network proposes the colours around each cut-out, and a solve puts the detail back."""

from functools import cache

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Mask, Pixels
from overlens.errors import ImageryError
from overlens.files import PathLike
from overlens.imagery.grid import Window
from overlens.models.blender import BlenderModel
from overlens.models.card import GUIDE_PX
from overlens.synthesis.gaussian_poisson import COLOUR_WEIGHT, solve_pyramid

_MARGIN, _LEAST_MARGIN_PX = 0.2, 8  # on each side of a piece, as a share of its extent


class Blender:
    """Blends with a model made by `overlens train blender`, from any number of threads.

    A larger `colour_weight` keeps nearer to the network's colours, and a smaller one spreads a seam further.
    """

    def __init__(self, model: PathLike = "starter", colour_weight: float = COLOUR_WEIGHT) -> None:
        self.model, self.colour_weight = BlenderModel(str(model)), colour_weight

    def __call__(self, background: Pixels, source: Pixels, mask: Mask) -> Pixels:
        """Return the background with the source blended in under the mask. Only a window around each piece changes.

        The images are RGB, and the source is read only under the mask. The rim of each piece is taken for ground,
        and made to match the background, so it must clear the object by a few pixels.
        """
        if not (background.shape == source.shape == (*mask.shape, 3) and background.dtype == source.dtype == np.uint8):
            raise ImageryError(
                f"Cannot blend a {source.dtype} {source.shape} source into a {background.dtype} {background.shape} "
                f"background under a {mask.shape} mask. Give two uint8 RGB images and a mask, all of one size."
            )
        blended, whole = background.copy(), Window(0, 0, *mask.shape[::-1])
        _, pieces, extents, _ = cv2.connectedComponentsWithStats((mask != 0).view(np.uint8))
        for piece, (left, top, width, height, _) in enumerate(extents[1:].tolist(), 1):
            across, down = _fade(width), _fade(height)
            left, top = left - (len(across) - width) // 2, top - (len(down) - height) // 2
            window = Window(left, top, left + len(across), top + len(down))
            part = window.clipped(whole)
            inside = (_mirrored(pieces, window, whole) == piece).view(np.uint8)
            ground = _mirrored(blended, window, whole)
            paste = cv2.copyTo(_mirrored(source, window, whole), inside, ground.copy())
            change = self.change(ground, paste, inside) * np.outer(down, across)
            solved = cv2.add(ground, cv2.merge(list(change)), dtype=cv2.CV_8U)
            blended[part.within(whole)] = solved[part.within(window)]
        return blended

    def change(self, ground: Pixels, paste: Pixels, inside: Pixels) -> Floats:
        """Return the (3, rows, cols) levels to add to one window of ground. `inside` is the mask, as 0 and 1."""
        small_ground, small_paste, cover = (
            cv2.resize(image, (GUIDE_PX, GUIDE_PX), interpolation=cv2.INTER_AREA)
            for image in (ground, paste, inside * 255)
        )
        guide = self.guide(np.dstack([small_paste, cover])) - _planes(small_ground)
        return solve_pyramid(_planes(paste) - _planes(ground), _planes(inside), guide, self.colour_weight)

    def guide(self, paste: Pixels) -> Floats:
        """Map a small paste, with its mask as a fourth band, to the (3, rows, cols) colours that it should have."""
        return self.model(paste)


def blend(background: Pixels, source: Pixels, mask: Mask) -> Pixels:
    """Blend as `Blender` does, with the starter."""
    return _starter()(background, source, mask)


@cache
def _starter() -> Blender:
    return Blender()


def _fade(extent: int) -> Floats:
    """Return a weight for each pixel along a piece's window: 1 over the piece, and falling to 0 at both ends."""
    least = max(GUIDE_PX, extent + 2 * max(_LEAST_MARGIN_PX, round(_MARGIN * extent)))
    steps = np.arange(2 * cv2.getOptimalDFTSize((least + 1) // 2), dtype=np.float32)  # a size that the DCT is quick at
    return np.asarray((np.minimum(steps, steps[::-1]) / ((len(steps) - extent) // 2)).clip(0, 1))


def _mirrored(image: Pixels | Ids, window: Window, whole: Window) -> Pixels:
    """Cut out a window, which may reach past the image."""
    part = window.clipped(whole)
    beyond = (part.top - window.top, window.bottom - part.bottom, part.left - window.left, window.right - part.right)
    return cv2.copyMakeBorder(image[part.within(whole)], *beyond, cv2.BORDER_REFLECT)


def _planes(image: Pixels) -> Floats:
    return np.array(cv2.split(image), dtype=np.float32)
