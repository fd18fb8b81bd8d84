"""Score a classifier on held-out cut-outs, keep its best weights, and calibrate them."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from overlens.models.classifier import choose_classes
from overlens.scoring.confusion import calibration_error, confusion, macro_f1, summarise
from overlens.training.checkpoints import Checkpoints
from overlens.training.cutouts.samples import Batcher, Sample
from overlens.training.devices import predict
from overlens.training.split import held_out_places

log = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.12
_BATCH = 64
_TEMPERATURES = np.geomspace(0.5, 4, 43)
_DOUBT = 5  # how much evidence, in log likelihood, it takes to move the temperature by a factor of e
_RARITY_POWERS = (0, 0.25, 0.5)
_REAL_GAIN = 0.01  # in macro F1


def hold_out(samples: Sequence[Sample], most: float) -> tuple[list[Sample], list[Sample]]:
    """Return samples to train on and at most `most` to score, from places that are chosen by their names."""
    held = set(held_out_places((sample.place for sample in samples), _HELD_OUT_SHARE))
    # A class must not be lost to training because one place has all of it.
    trained = {sample.label for sample in samples if sample.place not in held}
    held -= {sample.place for sample in samples if sample.label not in trained}
    scored = [sample for sample in samples if sample.place in held]
    return [sample for sample in samples if sample.place not in held], scored[:: math.ceil(len(scored) / most) or 1]


class Validation(Checkpoints):
    """The best checkpoint is the one with the least loss, once it is calibrated."""

    def __init__(self, samples: Sequence[Sample], batcher: Batcher) -> None:
        super().__init__(len(samples), checks=(0.4, 0.6, 0.8))
        self._samples, self._batcher = samples, batcher
        self._truth = torch.tensor([sample.label for sample in samples], dtype=torch.long)
        self._logits: Tensor | None = None
        self._loss = math.inf
        self.temperature = 1.0

    def _keep_if_best(self, network: nn.Module, spent: float) -> bool:
        logits = self._predict(network)
        losses = [functional.cross_entropy(logits / t, self._truth).item() for t in _TEMPERATURES]
        best = np.argmin(np.array(losses) * len(logits) + _DOUBT * np.log(_TEMPERATURES) ** 2)
        log.info("Held-out loss at %.0f%% of training: %.3f", 100 * spent, losses[best])
        if losses[best] > self._loss:
            return False
        self._loss, self._logits, self.temperature = losses[best], logits, float(_TEMPERATURES[best])
        return True

    def class_weights(self, counts: Sequence[int]) -> tuple[float, ...]:
        """Return weights that favour rare classes, if that clearly raises macro F1."""
        rarity = max(counts) / np.maximum(counts, 1)
        best, best_f1 = (1.0,) * len(counts), -math.inf
        for power in _RARITY_POWERS if self.enough else ():
            weights = tuple((rarity**power).round(2).tolist())
            if (f1 := macro_f1(self._confusion(weights))) > best_f1 + _REAL_GAIN:
                best, best_f1 = weights, f1
        return best

    def summary(self, classes: Sequence[str], weights: Sequence[float]) -> dict[str, Any] | None:
        if self._logits is None:
            return None
        error = calibration_error(self._probabilities(), self._truth.numpy())
        return summarise(self._confusion(weights), classes) | {"loss": self._loss, "calibration_error": error}

    def _probabilities(self) -> Any:
        assert self._logits is not None
        return (self._logits / self.temperature).softmax(dim=1).numpy()

    def _confusion(self, weights: Sequence[float]) -> Any:
        return confusion(self._truth.numpy(), choose_classes(self._probabilities(), weights), len(weights))

    def _predict(self, network: nn.Module) -> Tensor:
        parts = []
        for start in range(0, len(self._samples), _BATCH):
            plain = map(self._batcher.plain, self._samples[start : start + _BATCH])
            parts.append(predict(network, np.stack([self._batcher.normalise(pixels) for pixels in plain])))
        return torch.from_numpy(np.concatenate(parts))
