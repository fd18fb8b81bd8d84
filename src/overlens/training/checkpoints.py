"""Decide, for any task, when a network is scored on held-out labels and which of its weights are kept."""

import copy
import math
import time
from abc import ABC, abstractmethod
from typing import Any

from torch import nn

from overlens.training.savepoint import State

# With fewer held-out labels, differences between checkpoints or thresholds are mostly noise.
_ENOUGH_LABELS = 300
_ALL_LABELS_FROM = 0.6


class Checkpoints(ABC):
    """With enough labels, keeps the checkpoint that scores best. With few, scores once and keeps the last."""

    def __init__(self, labels: int, checks: tuple[float, ...]) -> None:
        """`checks` are the shares of the budget at which to score, if there are enough held-out `labels`."""
        self.enough, self.checks = True, checks
        self.all_labels_from = math.inf  # a share of the budget
        if labels < _ENOUGH_LABELS:
            self.finish_on_all_labels()
        self.weights: dict[str, Any] = {}
        self.kept_at = 0.0  # the share of the budget at which the weights were kept
        self.seconds = 0.0  # of the latest scoring
        self.skip_to = 0.0  # a share of the budget up to which more training is thought useless
        self._due = labels > 0

    def finish_on_all_labels(self) -> None:
        """Treat the held-out labels as too few to choose by, so that the last steps train on them too."""
        self.enough, self.checks, self.all_labels_from = False, (_ALL_LABELS_FROM,), _ALL_LABELS_FROM

    def __call__(self, network: nn.Module, spent: float) -> None:
        if self._due:
            started = time.monotonic()
            best = self._keep_if_best(network, spent)
            self.seconds, self._due = time.monotonic() - started, self.enough
            if not best:
                return
        self.weights, self.kept_at = copy.deepcopy(network.state_dict()), min(1, spent)

    def state_dict(self) -> State:
        return {name: getattr(self, name) for name in ("weights", "kept_at", "seconds", "skip_to", "_due")}

    def restore(self, state: State, network: nn.Module) -> None:
        """Take up a saved state. The results of the kept weights can be large, so they are worked out again."""
        if state["weights"] and self._due:
            kept = copy.deepcopy(network).eval()
            kept.load_state_dict(state["weights"], assign=True)  # their order in memory bears on the last digits
            self._keep_if_best(kept.to(next(network.parameters()).device), state["kept_at"])
        vars(self).update(state)

    @abstractmethod
    def _keep_if_best(self, network: nn.Module, spent: float) -> bool:
        """Score the network. If no earlier one did better, keep its results and return True."""
