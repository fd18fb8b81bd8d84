"""The models whose mean a new one learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.errors import ModelError
from overlens.models.card import DenseCard
from overlens.models.dense import MAPS, Model


@dataclass(frozen=True)
class Teachers:
    models: Sequence[Model]

    def require_fit(self, student: DenseCard, crop: int) -> None:
        for model in self.models:
            card = model.card
            if len(card.image_bands) > len(student.image_bands):
                raise ModelError(f"{model.name} was trained with height. Give --dsm, or another --teacher.")
            if card.gsd.finest > student.gsd.coarsest or card.gsd.coarsest < student.gsd.finest:
                raise ModelError(f"{model.name} works at other pixel sizes than this data has. Give another --teacher.")
            if card.window and card.window < crop:
                raise ModelError(f"{model.name} sees {card.window} px at once. Lower `crop` under [training] to that.")

    def __call__(self, pixels: Pixels, lean: Floats, rng: np.random.Generator) -> Floats:
        """Return the mean maps. Each teacher sees a random mirror image, so over time the flips are averaged too."""
        side, maps = len(pixels), []
        for model in self.models:
            size = model.card.window or side + -side % model.card.stride
            padded = np.pad(pixels, ((0, size - side), (0, size - side), (0, 0)), mode="symmetric")
            maps.append(model(padded, lean, tuple(rng.choice((-1, 1), 2)))[:MAPS, :side, :side])
        return np.asarray(np.mean(maps, axis=0))
