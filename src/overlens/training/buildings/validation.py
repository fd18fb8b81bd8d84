"""Score a network on held-out chips, keep its best weights, and tune the thresholds."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from torch import nn

from overlens.arrays import Floats, Shapes
from overlens.engine.blocks import Prediction
from overlens.imagery.grid import Window
from overlens.imagery.reader import mask_outline
from overlens.models.card import DenseCard, Thresholds
from overlens.models.dense import dense_input
from overlens.models.forest import Forest
from overlens.models.inputs import padded
from overlens.scoring.counts import Counts
from overlens.scoring.matching import Comparison, compare
from overlens.tasks.buildings.footprints import MIN_AREA_PX, candidates, find_pieces, finish, outline_bases
from overlens.tasks.buildings.traits import describe
from overlens.training.buildings.filter import Judged, fit_filter
from overlens.training.buildings.prepare import Outlined
from overlens.training.checkpoints import Checkpoints
from overlens.training.crops import LABELLED
from overlens.training.devices import predict
from overlens.training.export import with_sigmoid

log = logging.getLogger(__name__)

_REAL_GAIN = 0.01  # in F1; thresholds chosen on less do worse elsewhere
_TRAINED_ON = 8  # places whose candidates the filter is shown, for each held-out one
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

    def filtered(
        self, network: nn.Module, training: Sequence[Outlined], thresholds: Thresholds, deadline: float
    ) -> tuple[Thresholds, Forest | None]:
        """Fit a filter to the kept weights' candidates, and give it its own threshold."""
        assert self.counts is not None
        places = zip(self._examples, self._regions, self._predictions, strict=True)
        held_out, trained_on = [_judge(*place, thresholds) for place in places], []
        for example in [e for e in training if len(e.buildings) and not e.chip.loose][: _TRAINED_ON * len(held_out)]:
            if time.monotonic() < deadline:
                trained_on.append(
                    _judge(example, _labelled_region(example), self._predict(network, example), thresholds)
                )
        if (fitted := fit_filter(held_out, trained_on, self.counts)) is None:
            return thresholds, None
        log.info("Held-out F1 is %.3f without the filter, and %.3f with it.", self.counts.f1, fitted.counts.f1)
        self.counts = fitted.counts
        return thresholds.model_copy(update={"score": fitted.threshold}), fitted.forest

    def _predict(self, network: nn.Module, example: Outlined) -> Prediction:
        card, (pixels, _, ground) = self._card, example.chip.load()
        window = Window(0, 0, *ground.shape[::-1])
        step, lean = card.window or card.stride, example.sample.lean
        batch = dense_input(card, padded(pixels, step), (0, 0) if lean is None else lean)[None]
        return Prediction(
            window, window, predict(with_sigmoid(network), batch)[0][:, *window.within(window)], ground > 0
        )

    def _score(self, predictions: list[Prediction], thresholds: Thresholds) -> Counts:
        total = Counts()
        for example, region, prediction in zip(self._examples, self._regions, predictions, strict=True):
            found = finish(find_pieces(prediction, thresholds), thresholds)
            total += _compare(example, region, *found).counts
        return total


def _judge(example: Outlined, region: Any, prediction: Prediction, thresholds: Thresholds) -> Judged:
    """Say which of the candidates that count match a label."""
    outlines, means = candidates(find_pieces(prediction, thresholds))
    judged = _compare(example, region, outline_bases(outlines, means), means[:, 0])
    return Judged(describe(outlines, means)[judged.proposal_ids], judged.taken >= 0)


def _compare(example: Outlined, region: Any, shapes: Shapes, scores: Floats) -> Comparison:
    return compare(example.buildings, shapes, scores, region=region, ignored=example.ignored, min_area=MIN_AREA_PX)


def _labelled_region(example: Outlined) -> Any:
    labelled = example.chip.load().ground == LABELLED
    return mask_outline(labelled, Window(0, 0, *labelled.shape[::-1]))
