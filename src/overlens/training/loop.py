"""The one training loop."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from torch import Tensor, nn

from overlens.training.devices import Forward
from overlens.training.learner import Learner
from overlens.training.lessons import AnyBatch
from overlens.training.savepoint import State

_WARM_UP = 0.03
_SPARE_BATCHES = 2  # drawn ahead, besides one for each loader, so that a slow one is not waited for


@dataclass
class Budget:
    """A number of steps, or the time until a deadline on `time.monotonic`."""

    steps: int | None
    deadline: float
    started: float
    skipped: float = 0  # a share that counts as spent

    def spent(self, step: int) -> float:
        """Return the share that is used up, from 0 to 1."""
        if self.steps is not None:
            return min(1, self.skipped + step / self.steps)
        now = time.monotonic()
        return (
            1 if now >= self.deadline else min(1, self.skipped + (now - self.started) / (self.deadline - self.started))
        )

    def state_dict(self, step: int) -> State:
        return {"spent": self.spent(step), "skipped": self.skipped, "seconds": time.monotonic() - self.started}

    def go_on_from(self, state: State, step: int) -> None:
        """Start as if an earlier run's seconds had just passed. The caller takes them off the deadline."""
        self.started, self.skipped = time.monotonic() - state["seconds"], state["skipped"]
        self.skipped += max(0, state["spent"] - self.spent(step))  # a quicker start does not turn the schedule back


def linear_decay(spent: float) -> float:
    return min(1, (spent + 1e-3) / _WARM_UP) * (1 - spent)


@dataclass
class Schedule:
    learning_rate: float
    rate: Callable[[float], float]  # from the share that is spent to a share of the learning rate
    checks: list[float]  # the shares of the budget at which `check` is still to be called, besides the end


def fit(
    learner: Learner,
    *,
    draw: Callable[[float, int], AnyBatch],
    loaders: int,
    objective: Callable[[Forward, AnyBatch, float], Tensor],
    check: Callable[[nn.Module, float], None],
    schedule: Schedule,
    budget: Budget,
    after_step: Callable[[float], None],
    interrupt: threading.Event,
) -> float:
    """Train until the budget is spent or `interrupt` is set. Return the share of the time that went on awaiting data.

    Every callback is told the share of the budget spent. `draw` is also told the step, and runs ahead on
    `loaders` threads. `check` is given the averaged network, from which it keeps what it wants.
    """
    spent = budget.spent(learner.steps) if learner.steps else 0.0
    started, waited, ahead = time.perf_counter(), 0.0, loaders + _SPARE_BATCHES

    with ThreadPoolExecutor(loaders) as pool:

        def order(step: int) -> Future[AnyBatch]:
            # With a number of steps, a batch depends on its own step alone, however early it is drawn.
            return pool.submit(draw, budget.spent(step - 1) if step > 1 else 0, step)

        upcoming = deque(map(order, range(learner.steps, learner.steps + ahead)))
        while spent < 1 and not interrupt.is_set():
            asked = time.perf_counter()
            batch = upcoming.popleft().result()
            waited += time.perf_counter() - asked
            upcoming.append(order(learner.steps + ahead))

            rate = min(schedule.rate(spent), (learner.steps + 1) / 20)
            learner.step(objective(learner.forward, batch, spent), schedule.learning_rate * rate)

            spent = budget.spent(learner.steps)
            if schedule.checks and min(schedule.checks) <= spent + 1e-9 < 1:
                check(learner.average, spent)
                spent = budget.spent(learner.steps)
                schedule.checks = [share for share in schedule.checks if share > spent + 1e-9]
            after_step(spent)
        seconds = time.perf_counter() - started
    check(learner.average, spent)
    return waited / seconds
