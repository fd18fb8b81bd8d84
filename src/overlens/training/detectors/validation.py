"""Score a detector on held-out chips, and keep its best weights."""

import logging
from collections.abc import Sequence
from typing import Any

from torch import nn

from overlens.boxes import Detections, longest_sides
from overlens.models.card import BoxThresholds, DetectorCard
from overlens.models.inputs import padded_batch
from overlens.scoring.objects import Outcome, Truths
from overlens.tasks.objects.passes import sizes_of_pass
from overlens.tasks.objects.suppression import suppress
from overlens.training.checkpoints import Checkpoints
from overlens.training.detectors.prepare import Boxed, on_cell
from overlens.training.devices import predict

log = logging.getLogger(__name__)

_LEAST_SCORE = 0.03
_NOISE = 0.01  # in AP; a later checkpoint has tighter boxes, so it wins a near tie


class Validation(Checkpoints):
    """The best checkpoint is the one with the highest AP50."""

    def __init__(self, examples: Sequence[Boxed], card: DetectorCard) -> None:
        super().__init__(sum(len(example.chip.objects) for example in examples), checks=(0.5, 0.8))
        self._examples, self._card = examples, card
        self._outcome: Outcome | None = None
        self._ap = 0.0

    def _keep_if_best(self, network: nn.Module, spent: float) -> bool:
        outcome = Outcome.of([self._compare(network, example) for example in self._examples])
        ap = outcome.average_precision() or 0
        log.info("Held-out AP50 at %.0f%% of training: %.3f", 100 * spent, ap)
        if ap < self._ap - _NOISE:
            return False
        self._outcome, self._ap = outcome, ap
        return True

    def thresholds(self) -> BoxThresholds:
        if not self.enough or self._outcome is None:
            return self._card.thresholds
        return self._card.thresholds.model_copy(update={"score": self._outcome.best_score()})

    def summary(self, min_score: float) -> dict[str, Any] | None:
        if self._outcome is None:
            return None
        return {"ap50": self._ap, **self._outcome.counts(min_score).summary(interval=True)}

    def _compare(self, network: nn.Module, example: Boxed) -> tuple[Detections, Truths]:
        card, (pixels, _, ground) = self._card, example.chip.load()
        found = Detections.from_rows(predict(network, padded_batch(pixels, card.stride, card.mean, card.std)))
        (least, most), lengths = sizes_of_pass(example.level, card), longest_sides(found.boxes)
        own = on_cell(found.boxes, example.cell, ground) & (lengths > least) & (lengths <= most)
        found = suppress(found.where(own & (found.scores >= _LEAST_SCORE)), card.thresholds.overlap)
        return found, Truths(example.boxes, example.objects.classes, ~example.objects.own)
