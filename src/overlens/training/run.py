"""What the training of every task shares: its budget, and the keeping of the best weights."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from overlens.progress import Progress
from overlens.training.checkpoints import Checkpoints
from overlens.training.devices import Forward, choose_device
from overlens.training.interrupt import catching_interrupt
from overlens.training.loop import AnyBatch, Budget, Schedule, fit, linear_decay

_PREPARING_SHARE = 0.3  # of the time, at most
_VALIDATION_PX_A_STEP, _VALIDATION_PX_A_SECOND, _MAX_VALIDATION_PX = 10_000, 50_000, 24_000_000
_MAX_LOADERS = 12
_EXIT_SECONDS = 3  # for Python to start and to unload torch, which --minutes also covers


@dataclass
class Run:
    """Train for `steps`, or else until `deadline`. The model goes to `path`, in a folder that is removed later."""

    path: Path
    steps: int | None
    deadline: float
    seed: int
    workers: int | None
    progress: Progress
    device: str = "cpu"
    stated: bool = True  # whether the user chose the budget

    def __post_init__(self) -> None:
        self._device = choose_device(self.device, reproducible=self.steps is not None)
        torch.manual_seed(self.seed)
        torch.set_num_threads(self.workers or torch.get_num_threads())

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Time a first export, which also makes a network that cannot be exported fail now, and keep that back."""
        started = time.monotonic()
        yield
        self.deadline -= time.monotonic() - started + _EXIT_SECONDS

    def suggest_steps(self, steps: float) -> None:
        """Take a recipe's own length for the budget, unless the user chose one."""
        if not self.stated:
            self.steps, self.deadline = math.ceil(steps), math.inf

    def preparing_deadline(self) -> float:
        now = time.monotonic()
        return now + _PREPARING_SHARE * (self.deadline - now)

    def validation_pixels(self) -> float:
        """Return how much held-out imagery there is time to score again and again."""
        seconds = self.deadline - time.monotonic()
        affordable = self.steps * _VALIDATION_PX_A_STEP if self.steps else seconds * _VALIDATION_PX_A_SECOND
        return min(affordable, _MAX_VALIDATION_PX)

    def fit(
        self,
        network: nn.Module,
        *,
        draw: Callable[[float, np.random.Generator], AnyBatch],
        objective: Callable[[Forward, AnyBatch, float], Tensor],
        validation: Checkpoints,
        learning_rate: float,
        weight_decay: float,
        must_beat_start: bool,
        closing_checks: int = 1,
        rate: Callable[[float], float] = linear_decay,
    ) -> dict[str, Any]:
        """Leave the best weights in `network`. `closing_checks` is the time to keep back, in validations."""
        budget, seconds = Budget(self.steps, self.deadline), self.deadline - time.monotonic()

        def check(averaged: nn.Module, spent: float) -> None:
            validation(averaged, spent)
            budget.skipped += max(0, validation.skip_to - spent)
            if validation.enough:
                budget.deadline = self.deadline - min(closing_checks * validation.seconds, 0.2 * seconds)

        # On a processor the network takes all the cores. A GPU leaves them free to draw batches.
        loaders = 1 if self._device.type == "cpu" else int(np.clip(torch.get_num_threads() - 1, 1, _MAX_LOADERS))
        network.to(self._device)
        with catching_interrupt() as interrupt:
            if must_beat_start and validation.enough:
                check(network.eval(), 0)
            steps = fit(
                network,
                draw=lambda spent, step: draw(spent, np.random.default_rng([self.seed, step])),
                loaders=loaders,
                objective=objective,
                check=check,
                schedule=Schedule(learning_rate, weight_decay, validation.checks, rate),
                budget=budget,
                report=lambda spent: self.progress("Training", spent, 1),
                interrupt=interrupt,
            )
        network.cpu().load_state_dict(validation.weights)
        return {
            "steps": steps,
            "device": self._device.type,
            "interrupted": interrupt.is_set(),
            "kept_at": validation.kept_at,
            "few_labels": not validation.enough,
        }
