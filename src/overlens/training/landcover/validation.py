"""Score a land-cover network on held-out chips, keep its best weights, and stop a phase that gains nothing."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from overlens.arrays import Floats
from overlens.models.card import LandCoverCard
from overlens.models.inputs import padded_batch
from overlens.scoring.confusion import confusion
from overlens.scoring.cover import summarise
from overlens.training.checkpoints import Checkpoints
from overlens.training.devices import call
from overlens.training.landcover.prepare import Covered
from overlens.training.landcover.schedule import Phases
from overlens.training.savepoint import State

log = logging.getLogger(__name__)

_LABELS_A_CHIP = 30  # pixels of one chip are so alike that it takes ten chips to choose by
_RECORD_EVERY = 0.025
_NOISE = 0.005  # in mIoU; a later checkpoint wins a near tie


class Validation(Checkpoints):
    """The best checkpoint has the highest mIoU or, with `patience`, the least loss in the last phase."""

    def __init__(self, examples: Sequence[Covered], card: LandCoverCard, phases: Phases, patience: int | None) -> None:
        super().__init__(
            _LABELS_A_CHIP * len(examples), checks=phases.epoch_ends() if patience else (0.2, 0.4, 0.6, 0.8)
        )
        self._examples, self._card, self._phases, self._patience = examples, card, phases, patience
        self._best, self._since_gain, self._phase_end = -math.inf, 0, 0.0
        self.scores: dict[str, Any] | None = None
        self._recorded = 0.0
        self.history: list[dict[str, float]] = []
        self._losses: list[float] = []

    def record(self, loss: float, spent: float) -> None:
        """Take a training step's loss. The history gets their mean at even steps of the budget."""
        self._losses.append(loss)
        if spent >= self._recorded + _RECORD_EVERY:
            self.history.append({"spent": round(spent, 4), "training_loss": round(float(np.mean(self._losses)), 4)})
            self._losses, self._recorded = [], spent

    def state_dict(self) -> State:
        own = ("scores", "history", "_best", "_since_gain", "_phase_end", "_recorded", "_losses")
        return super().state_dict() | {name: getattr(self, name) for name in own}

    def restore(self, state: State, network: nn.Module) -> None:
        vars(self).update(state)  # it holds all the results

    def _keep_if_best(self, network: nn.Module, spent: float) -> bool:
        matrices, losses = zip(*(self._compare(network, example) for example in self._examples), strict=True)
        scores = summarise(matrices, self._card.classes)
        figures = {key: scores[key] for key in ("miou", "miou_per_image", "accuracy")}
        figures["loss"] = sum(losses) / scores["pixels"]
        log.info("Held-out mIoU at %.0f%% of training: %.3f", 100 * spent, scores["miou"])
        self.history.append({key: round(value, 4) for key, value in ({"spent": min(1, spent)} | figures).items()})

        if self._patience and (end := self._phases.end_of(spent - 1e-6)) != self._phase_end:
            self._best, self._since_gain, self._phase_end = -math.inf, 0, end  # another phase has another loss
        lovasz = self._phases.lovasz_at(spent - 1e-6)
        # 1 - mIoU is what the Lovász loss stands in for.
        loss = (1 - lovasz) * figures["loss"] + lovasz * (1 - figures["miou"])
        merit = -loss if self._patience else figures["miou"]
        if merit < self._best - (0 if self._patience else _NOISE):
            self._since_gain += 1
            if self._patience and self._since_gain >= self._patience:
                self.skip_to, self._since_gain = self._phase_end, 0
            return False
        self._best, self._since_gain, self.scores = merit, 0, figures
        return True

    @torch.no_grad()
    def _compare(self, network: nn.Module, example: Covered) -> tuple[Floats, float]:
        card, (pixels, ids, _) = self._card, example.chip.load()
        batch = padded_batch(pixels, card.network["options"].get("img_size", card.stride), card.mean, card.std)
        logits = functional.interpolate(call(network, batch), batch.shape[2:], mode="bilinear")
        logits = logits[..., : ids.shape[0], : ids.shape[1]]
        truth = ids.astype(int) - 1
        loss = functional.cross_entropy(
            logits, torch.from_numpy(truth)[None].to(logits.device), ignore_index=-1, reduction="sum"
        )
        chosen = logits[0].max(dim=0).indices.cpu().numpy()
        return confusion(truth[truth >= 0], chosen[truth >= 0], len(card.classes)), loss.item()
