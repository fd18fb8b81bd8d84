"""What a task gives the loop to learn from: its batches and its loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor

from overlens.training.devices import Forward
from overlens.training.savepoint import State, Stateful

AnyBatch = TypeVar("AnyBatch")


@dataclass
class Lessons(Generic[AnyBatch]):
    """`draw` is told whether the held-out labels may be drawn too, and `objective` the share of the budget spent.

    A run can be resumed only if they remember nothing, except in `sampler` and in `rival`.
    """

    draw: Callable[[bool, np.random.Generator], AnyBatch]
    objective: Callable[[Forward, AnyBatch, float], Tensor]
    sampler: Stateful | None = None  # what `draw` keeps from one batch to the next
    rival: Stateful | None = None  # what `objective` learns by itself

    def __post_init__(self) -> None:
        self._sampled: State | None = None  # as of the last batch that was learnt from; drawing is further on

    def batch(self, on_all: bool, rng: np.random.Generator) -> tuple[AnyBatch, State | None]:
        return self.draw(on_all, rng), self.sampler.state_dict() if self.sampler else None

    def loss(self, forward: Forward, drawn: tuple[AnyBatch, State | None], spent: float) -> Tensor:
        batch, self._sampled = drawn
        return self.objective(forward, batch, spent)

    def state_dict(self) -> State:
        return {"sampler": self._sampled, "rival": self.rival.state_dict() if self.rival else None}

    def load_state_dict(self, state: State) -> None:
        for name, part in (("sampler", self.sampler), ("rival", self.rival)):
            if part:
                part.load_state_dict(state[name])
