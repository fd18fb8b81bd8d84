"""The one training loop."""

import copy
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor, nn

from overlens.errors import ModelError
from overlens.training.devices import Forward, mixed_precision

_WARM_UP = 0.03
_AVERAGED_SHARE = 0.05  # the kept weights are a moving average over about this share of the steps so far


AnyBatch = TypeVar("AnyBatch")


@dataclass
class Budget:
    """A number of steps, or the time until a deadline on `time.monotonic`."""

    steps: int | None
    deadline: float
    started: float = field(default_factory=time.monotonic)
    skipped: float = 0  # a share that counts as spent

    def spent(self, step: int) -> float:
        """Return the share that is used up, from 0 to 1."""
        if self.steps is not None:
            return min(1, self.skipped + step / self.steps)
        now = time.monotonic()
        return (
            1 if now >= self.deadline else min(1, self.skipped + (now - self.started) / (self.deadline - self.started))
        )


def linear_decay(spent: float) -> float:
    return min(1, (spent + 1e-3) / _WARM_UP) * (1 - spent)


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    weight_decay: float
    checks: tuple[float, ...]  # the shares of the budget at which `check` is called, besides the end
    rate: Callable[[float], float]  # from the share that is spent to a share of the learning rate


def fit(
    network: nn.Module,
    *,
    draw: Callable[[float, int], AnyBatch],
    loaders: int,
    objective: Callable[[Forward, AnyBatch, float], Tensor],
    check: Callable[[nn.Module, float], None],
    schedule: Schedule,
    budget: Budget,
    report: Callable[[float], None],
    interrupt: threading.Event,
) -> int:
    """Train until the budget is spent or `interrupt` is set, and return the number of steps.

    Every callback is told the share of the budget spent. `draw` is also told the step, and runs ahead on
    `loaders` threads. `check` is given the averaged network, from which it keeps what it wants.
    """
    network.train().to(memory_format=torch.channels_last)
    average = copy.deepcopy(network).eval().requires_grad_(False)
    current, averaged = ([t for t in n.state_dict().values() if t.is_floating_point()] for n in (network, average))
    optimiser = _optimiser(network, schedule.weight_decay)
    checks = sorted(schedule.checks)
    step, spent = 0, 0.0

    with mixed_precision(network) as forward, ThreadPoolExecutor(loaders) as pool:
        upcoming = deque(pool.submit(draw, spent, ahead) for ahead in range(loaders))
        while spent < 1 and not interrupt.is_set():
            batch = upcoming.popleft().result()
            upcoming.append(pool.submit(draw, spent, step + loaders))
            rate = min(schedule.rate(spent), (step + 1) / 20)
            for group in optimiser.param_groups:
                group["lr"] = schedule.learning_rate * rate

            loss = objective(forward, batch, spent)
            if not math.isfinite(loss.item()):
                raise ModelError("Training diverged. Lower `learning_rate` under [training].")
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()

            step += 1
            torch._foreach_lerp_(averaged, current, 1 / (1 + _AVERAGED_SHARE * step))
            spent = budget.spent(step)
            report(spent)
            if checks and checks[0] <= spent + 1e-9 < 1:
                check(average, spent)
                spent = budget.spent(step)
                checks = [share for share in checks if share > spent + 1e-9]
        check(average, spent)
    return step


def _optimiser(network: nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    kernels = [p for p in network.parameters() if p.ndim > 1]
    offsets = [p for p in network.parameters() if p.ndim <= 1]
    groups = [{"params": kernels, "weight_decay": weight_decay}, {"params": offsets, "weight_decay": 0}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
