"""What the training of every task shares: its budget, the keeping of the best weights, and resuming."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from overlens.progress import Progress
from overlens.training.checkpoints import Checkpoints
from overlens.training.devices import choose_device, repeatable
from overlens.training.interrupt import catching_interrupt
from overlens.training.learner import Learner
from overlens.training.lessons import Lessons
from overlens.training.loop import Budget, Schedule, fit, linear_decay
from overlens.training.precision import accelerating, precision_of, sparing_depthwise
from overlens.training.savepoint import Savepoint, State

log = logging.getLogger(__name__)

_PREPARING_SHARE = 0.3  # of the time, at most
_VALIDATION_PX_A_STEP, _VALIDATION_PX_A_SECOND, _MAX_VALIDATION_PX = 10_000, 50_000, 24_000_000
_MAX_LOADERS, _CORES_A_LOADER = 12, 3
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
    device_name: str = "cpu"
    stated: bool = True  # whether the user chose the budget
    savepoint: Savepoint | None = None

    def __post_init__(self) -> None:
        self.device = choose_device(self.device_name)
        torch.manual_seed(self.seed)
        torch.set_num_threads(self.workers or torch.get_num_threads())
        self._inputs = hashlib.sha256()
        self.depend_on(f"{torch.__version__} {self.device} {precision_of(self.device)}".encode())
        # What the clock decided is decided the same again, or a resumed run would hold out other places.
        self._earlier_plan = self.savepoint.plan() if self.savepoint else None
        self._plan: State = dict(self._earlier_plan or {})

    def depend_on(self, part: bytes) -> None:
        """Resume only a run that was given these same bytes."""
        self._inputs.update(part)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Time a first export, which also makes a network that cannot be exported fail now, and keep that back."""
        started = time.monotonic()
        yield
        self.depend_on(self.path.read_bytes())  # the card and the weights to start from
        self.deadline -= time.monotonic() - started + _EXIT_SECONDS

    def suggest_steps(self, steps: float) -> None:
        """Take a recipe's own length for the budget, unless the user chose one."""
        if not self.stated:
            self.steps, self.deadline = math.ceil(steps), math.inf

    def preparing_limit(self) -> Callable[[int], bool]:
        """Return a function that says whether to stop preparing, given the number of examples so far."""
        if self._earlier_plan is not None:
            return lambda count: bool(count >= self._plan.get("prepared", math.inf))
        deadline = time.monotonic() + _PREPARING_SHARE * (self.deadline - time.monotonic())

        def is_late(count: int) -> bool:
            if late := time.monotonic() > deadline:
                self._plan["prepared"] = count
            return late

        return is_late

    def affordable(self, a_step: float, a_second: float) -> float:
        """Return how much there is time to score again and again, given how much a step or a second pays for."""
        amount = self.steps * a_step if self.steps else (self.deadline - time.monotonic()) * a_second
        return float(self._plan.setdefault("scored", amount))

    def validation_pixels(self) -> float:
        return min(self.affordable(_VALIDATION_PX_A_STEP, _VALIDATION_PX_A_SECOND), _MAX_VALIDATION_PX)

    def fit(
        self,
        network: nn.Module,
        lessons: Lessons[Any],
        validation: Checkpoints,
        *,
        learning_rate: float,
        weight_decay: float,
        must_beat_start: bool,
        freeze_norms: bool = False,
        closing_checks: int = 1,
        rate: Callable[[float], float] = linear_decay,
    ) -> dict[str, Any]:
        """Leave the best weights in `network`. `closing_checks` is the time to keep back, in validations."""
        saved = self.savepoint.load(self._inputs.hexdigest()) if self.savepoint else None
        seconds = self.deadline - time.monotonic()
        self.deadline -= saved["budget"]["seconds"] if saved else 0
        budget = Budget(self.steps, self.deadline, time.monotonic())
        schedule = Schedule(learning_rate, rate, list(validation.checks))

        def keep_time_back() -> None:
            if validation.enough:
                budget.deadline = self.deadline - min(closing_checks * validation.seconds, 0.2 * seconds)

        def check(averaged: nn.Module, spent: float) -> None:
            validation(averaged, spent)
            budget.skipped += max(0, validation.skip_to - spent)
            keep_time_back()

        def state() -> State:
            return {
                "learner": learner.state_dict(),
                "lessons": lessons.state_dict(),
                "validation": validation.state_dict(),
                "budget": budget.state_dict(learner.steps),
                "checks": schedule.checks,
            }

        def resume(state: State) -> None:
            log.info("Resuming from step %s of the last run.", f"{state['learner']['steps']:,}")
            validation.restore(state["validation"], network)
            lessons.load_state_dict(state["lessons"])
            learner.load_state_dict(state["learner"])
            keep_time_back()
            budget.go_on_from(state["budget"], learner.steps)
            schedule.checks = state["checks"]

        def after_step(spent: float) -> None:
            if self.savepoint:
                self.savepoint.save_if_due(self._plan, state)
            self.progress("Training", spent, 1)

        network.to(self.device)
        in_order = repeatable(self.device) if self.steps else nullcontext()
        with catching_interrupt() as interrupt, accelerating(self.device) as accelerator, in_order:
            if must_beat_start and validation.enough and not saved:
                check(network.eval(), 0)
            learner = Learner(network, weight_decay, accelerator)
            if freeze_norms:
                learner.freeze_norms()
            if saved:
                resume(saved)
            with sparing_depthwise(network, accelerator):
                data_wait = fit(
                    learner,
                    draw=lambda spent, step: lessons.batch(
                        spent >= validation.all_labels_from, np.random.default_rng([self.seed, step])
                    ),
                    loaders=1 if lessons.sampler and self.steps else self._loaders(),
                    objective=lessons.loss,
                    check=check,
                    schedule=schedule,
                    budget=budget,
                    after_step=after_step,
                    interrupt=interrupt,
                )
        network.cpu().load_state_dict(validation.weights)
        return {
            "steps": learner.steps,
            "resumed_from": saved["learner"]["steps"] if saved else None,
            "device": self.device.type,
            "precision": precision_of(self.device),
            "data_wait": round(data_wait, 3),
            "interrupted": interrupt.is_set(),
            "kept_at": validation.kept_at,
            "few_labels": not validation.enough,
        }

    def _loaders(self) -> int:
        """On one core, a batch takes up to a third as long to draw as to learn from. A GPU leaves all cores free."""
        cores = torch.get_num_threads()
        wanted = math.ceil(cores / _CORES_A_LOADER) if self.device.type == "cpu" else cores - 1
        return int(np.clip(wanted, 1, _MAX_LOADERS))
