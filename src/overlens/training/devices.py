"""Run a network on the processor or a GPU, in mixed precision where that is faster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn

from overlens.arrays import Floats
from overlens.errors import OverlensError


class Forward(Protocol):
    def __call__(self, images: Floats, *further: Floats) -> Tensor: ...


def choose_device(name: str, *, reproducible: bool) -> torch.device:
    """`auto` takes a GPU if there is one, unless the run must be `reproducible`, which a GPU's sums are not."""
    if name not in ("auto", "cpu", "cuda"):
        raise OverlensError(f"--device is {name!r}. Choose from: auto, cpu, cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise OverlensError("--device is cuda, but PyTorch finds no NVIDIA GPU. Install its CUDA build, or use cpu.")
    if name == "auto":
        name = "cuda" if not reproducible and torch.cuda.is_available() else "cpu"
    return torch.device(name)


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


@contextmanager
def mixed_precision(network: nn.Module) -> Iterator[Forward]:
    """Yield the network's forward pass: in bfloat16 where the device has it, which is 1.5 times as fast on a CPU."""
    kind = next(network.parameters()).device.type
    native = torch.cuda.is_bf16_supported(False) if kind == "cuda" else torch.cpu.get_capabilities().get("avx512_bf16")

    def forward(images: Floats, *further: Floats) -> Tensor:
        with torch.autocast(kind, torch.bfloat16, enabled=bool(native)):
            return call(network, images, *further)

    # On a CPU, the backward pass of a strided depthwise convolution takes ten times as long in bfloat16.
    layers = network.modules() if native and kind == "cpu" else ()
    slow = [m for m in layers if isinstance(m, nn.Conv2d) and m.groups > 1 and m.stride[0] > 1]
    for layer in slow:
        vars(layer)["forward"] = partial(_in_float32, layer)
    try:
        yield forward
    finally:
        for layer in slow:
            del vars(layer)["forward"]


def _in_float32(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return type(layer).forward(layer, features.float()).to(features.dtype)
