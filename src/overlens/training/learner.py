"""A network in training: its optimiser, and the moving average of its weights."""

import copy
import math

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from overlens.arrays import Floats
from overlens.errors import ModelError
from overlens.training.devices import call
from overlens.training.savepoint import State, Stateful

_AVERAGED_SHARE = 0.05  # the kept weights are a moving average over about this share of the steps so far
_LONGEST_GRADIENT = 2.0


class Learner:
    def __init__(self, network: nn.Module, weight_decay: float, accelerator: Accelerator) -> None:
        network.train().to(memory_format=torch.channels_last)
        self.network, self.average = network, copy.deepcopy(network).eval().requires_grad_(False)
        self.steps = 0
        self._accelerator = accelerator
        self._optimiser = accelerator.prepare_optimizer(_optimiser(network, weight_decay))
        self._current, self._averaged = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (network, self.average)
        )
        self._parts: dict[str, Stateful] = {"network": network, "average": self.average, "optimiser": self._optimiser}
        if accelerator.scaler:
            self._parts["scaler"] = accelerator.scaler

    def freeze_norms(self) -> None:
        """Train with the statistics that prediction uses, so that a batch can be one or two large crops."""
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()

    def forward(self, images: Floats, *further: Floats) -> Tensor:
        with self._accelerator.autocast():
            return call(self.network, images, *further)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        if not math.isfinite(loss.item()):
            raise ModelError("Training diverged. Lower `learning_rate` under [training].")
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        self._accelerator.backward(loss)
        self._accelerator.unscale_gradients()
        nn.utils.clip_grad_norm_(self.network.parameters(), _LONGEST_GRADIENT, foreach=True)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.steps += 1
        torch._foreach_lerp_(self._averaged, self._current, 1 / (1 + _AVERAGED_SHARE * self.steps))

    def state_dict(self) -> State:
        generators = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if self._current[0].is_cuda else ())]
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        return {**parts, "steps": self.steps, "generators": generators}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self.steps = state["steps"]
        for restore, saved in zip((torch.set_rng_state, torch.cuda.set_rng_state), state["generators"], strict=False):
            restore(saved)


def _optimiser(network: nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    kernels = [p for p in network.parameters() if p.ndim > 1]
    offsets = [p for p in network.parameters() if p.ndim <= 1]
    groups = [{"params": kernels, "weight_decay": weight_decay}, {"params": offsets, "weight_decay": 0}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
