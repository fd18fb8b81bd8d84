"""Run buildings models: alone, mirrored, or several together."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from overlens.arrays import Floats, Pixels
from overlens.errors import ModelError
from overlens.imagery.look import LEAN, Look
from overlens.models.card import DenseCard
from overlens.models.inputs import normalise
from overlens.models.runtime import Runnable

MAPS = 3  # the channels that are probabilities; a model with offsets has two more, right and down
_AS_IT_IS, _MIRRORED = ((1, 1),), ((1, 1), (-1, 1), (1, -1), (-1, -1))


class Model(Runnable[DenseCard]):
    def __init__(self, name: str, threads: int = 1, *, device: str = "cpu") -> None:
        super().__init__(name, "buildings", threads, device=device)

    def __call__(self, pixels: Pixels, lean: ArrayLike = (0, 0), mirror: tuple[int, ...] = (1, 1)) -> Floats:
        """Map (rows, cols, bands) pixels to (channels, rows, cols) from 0 to 1. Sides are multiples of the stride.

        The network sees the image reversed across or down where `mirror` is -1.
        """
        across, down = mirror
        seen = dense_input(self.card, np.ascontiguousarray(pixels[::down, ::across]), np.multiply(lean, mirror))
        output = self.run(seen[None])[0, :, ::down, ::across]
        for offset, sign in zip(output[MAPS:], mirror, strict=False):
            offset[...] = 0.5 + sign * (offset - 0.5)
        return output

    def run(self, batch: Floats) -> Floats:
        """Run the bare network."""
        maps = self._session.run(batch)[0]
        shape = (len(batch), MAPS + 2 * self.card.offsets, *batch.shape[2:])
        if maps.shape != shape:
            raise ModelError(f"{self.name} gives {maps.shape}, and its card says {shape}. Train it again.")
        return maps


class Ensemble:
    """One model, or the mean of several that work at the same scale. The first one's card speaks for all."""

    def __init__(self, names: Sequence[str], threads: int = 1, *, flips: bool = False, device: str = "cpu") -> None:
        self.models = [Model(name, threads, device=device) for name in names]
        self._mirrors = _MIRRORED if flips else _AS_IT_IS
        cards = [model.card for model in self.models]
        for name, card in zip(names, cards, strict=True):
            if (card.scale[:2], card.window, card.offsets) != (cards[0].scale[:2], cards[0].window, cards[0].offsets):
                raise ModelError(
                    f"{name} and {names[0]} differ in their range of pixel sizes, their window or whether they move "
                    "roofs to their bases, so they cannot form an ensemble. Run them one at a time."
                )
        largest = {key: max(getattr(card, key) for card in cards) for key in ("stride", "halo")}
        self.card: DenseCard = cards[0].model_copy(update=largest)
        self.takes_look = any(card.takes_look for card in cards)

    @property
    def digest(self) -> str:
        """It covers the files, their order and the flips."""
        return hashlib.sha256(repr(([model.digest for model in self.models], self._mirrors)).encode()).hexdigest()

    @property
    def device(self) -> str:
        return self.models[0].device

    def use_threads(self, threads: int) -> None:
        for model in self.models:
            model.use_threads(threads)

    def __call__(self, pixels: Pixels, look: Look | None = None) -> Floats:
        lean = look.lean if look else (0, 0)
        total, *others = (model(pixels, lean, mirror) for model in self.models for mirror in self._mirrors)
        return sum(others, total) / (1 + len(others)) if others else total


def dense_input(card: DenseCard, pixels: Pixels, lean: ArrayLike) -> Floats:
    """Return the (bands, rows, cols) that the card's network takes. An unknown look has a `lean` of zero."""
    count = len(card.image_bands)
    planes = normalise(pixels[..., :count], card.mean[:count], card.std[:count])
    if not card.takes_look:
        return planes
    leans = np.broadcast_to(np.asarray(lean, dtype=np.float32)[:, None, None], (len(LEAN), *planes.shape[1:]))
    return np.concatenate([planes, leans])
