"""Score a network on held-out chips, keep its best weights, and tune the thresholds."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from torch import nn

from overlens.engine.blocks import Prediction
from overlens.imagery.grid import Window
from overlens.imagery.reader import mask_outline
from overlens.models.card import DenseCard, Thresholds
from overlens.models.runtime import padded_batch
from overlens.scoring.counts import Counts
from overlens.scoring.matching import compare
from overlens.tasks.buildings.footprints import MIN_AREA_PX, find_pieces, finish
from overlens.training.buildings.prepare import Outlined
from overlens.training.checkpoints import Checkpoints
from overlens.training.crops import LABELLED
from overlens.training.devices import predict
from overlens.training.export import with_sigmoid

log = logging.getLogger(__name__)

_REAL_GAIN = 0.01  # in F1; thresholds chosen on less do worse elsewhere
_TRIALS = {
    "seed": (0.25, 0.35, 0.45, 0.55, 0.65),
    "body": (0.3, 0.4, 0.5, 0.6),
    "score": (0.5, 0.6, 0.7, 0.75, 0.8, 0.85),
}


class Validation(Checkpoints):
    """The best checkpoint is the one with the highest footprint F1."""

    def __init__(self, examples: Sequence[Outlined], card: DenseCard) -> None:
        super().__init__(sum(len(example.chip.objects) for example in examples), checks=(0.2, 0.4, 0.6, 0.8, 0.9))
        self._examples = examples
        self._card = card
        self._regions = [_labelled_region(example) for example in examples]
        self._predictions: list[Prediction] = []
        self.counts: Counts | None = None

    def _keep_if_best(self, network: nn.Module, spent: float) -> bool:
        predictions = [self._predict(network, example) for example in self._examples]
        counts = self._score(predictions, self._card.thresholds)
        log.info("Held-out F1 at %.0f%% of training: %.3f", 100 * spent, counts.f1)
        if self.counts is not None and counts.f1 < self.counts.f1:
            return False
        self.counts, self._predictions = counts, predictions
        return True

    def tuned_thresholds(self, deadline: float) -> Thresholds:
        """Improve each threshold in turn for the kept weights, while there is time."""
        best = self._card.thresholds
        if not self.enough or self.counts is None:
            return best
        for name in ("score", "seed", "body", "score"):
            for value in _TRIALS[name]:
                if time.monotonic() > deadline:
                    return best
                trial = best.model_copy(update={name: value})
                if (counts := self._score(self._predictions, trial)).f1 > self.counts.f1 + _REAL_GAIN:
                    best, self.counts = trial, counts
        return best

    def _predict(self, network: nn.Module, example: Outlined) -> Prediction:
        card, (pixels, _, ground) = self._card, example.chip.load()
        window = Window(0, 0, *ground.shape[::-1])
        batch = padded_batch(pixels, card.window or card.stride, card.mean, card.std)
        return Prediction(
            window, window, predict(with_sigmoid(network), batch)[0][:, *window.within(window)], ground > 0
        )

    def _score(self, predictions: list[Prediction], thresholds: Thresholds) -> Counts:
        total = Counts()
        for example, region, prediction in zip(self._examples, self._regions, predictions, strict=True):
            found = finish(find_pieces(prediction, thresholds), thresholds)
            total += compare(
                example.buildings, *found, region=region, ignored=example.ignored, min_area=MIN_AREA_PX
            ).counts
        return total


def _labelled_region(example: Outlined) -> Any:
    labelled = example.chip.load().ground == LABELLED
    return mask_outline(labelled, Window(0, 0, *labelled.shape[::-1]))
