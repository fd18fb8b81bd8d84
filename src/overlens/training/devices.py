"""Run a network on the processor or a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor, nn

from overlens.arrays import Floats
from overlens.errors import OverlensError


class Forward(Protocol):
    def __call__(self, images: Floats, *further: Floats) -> Tensor: ...


def choose_device(name: str) -> torch.device:
    """`auto` takes a GPU if there is one."""
    if name == "cuda" and not torch.cuda.is_available():
        raise OverlensError("--device is cuda, but PyTorch finds no NVIDIA GPU. Install its CUDA build, or use cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Have a GPU add up in a fixed order. PyTorch warns of an operation that cannot. A processor always does."""
    if device.type == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def call(network: nn.Module, images: Floats, *further: Floats) -> Tensor:
    """Run a network on a batch of arrays, wherever its weights are, and return its first output."""
    device = next(network.parameters()).device
    batch, *others = (torch.from_numpy(array).to(device) for array in (images, *further))
    output = network(batch.contiguous(memory_format=torch.channels_last), *others)
    first: Tensor = output[0] if isinstance(output, tuple) else output
    return first.float().contiguous()


@torch.no_grad()
def predict(network: nn.Module, images: Floats) -> Floats:
    return call(network, images).cpu().numpy()
