"""Mixed precision on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def mixed_precision(network: nn.Module) -> Iterator[Callable[[Tensor], Tensor]]:
    """Yield the network's forward pass: in bfloat16 where the processor has it, which is 1.5 times as fast."""
    if not torch.cpu.get_capabilities().get("avx512_bf16"):
        yield network
        return

    def forward(images: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            logits: Tensor = network(images)
        return logits.float()

    # The backward pass of a strided depthwise convolution takes ten times as long in bfloat16.
    slow = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.groups > 1 and m.stride[0] > 1]
    for layer in slow:
        vars(layer)["forward"] = partial(_in_float32, layer.forward)
    try:
        yield forward
    finally:
        for layer in slow:
            del vars(layer)["forward"]


def _in_float32(layer: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return layer(features.float()).to(features.dtype)
