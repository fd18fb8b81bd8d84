"""Mixed precision, through accelerate."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import patch_environment
from torch import Tensor, nn

_ONE_AT_A_TIME = threading.RLock()


def precision_of(device: torch.device) -> str:
    """Return the fastest that the device has natively. bfloat16 is 1.5 times as fast on a processor."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


@contextmanager
def accelerating(device: torch.device) -> Iterator[Accelerator]:
    """Yield an accelerator of this run's own. With float16, it scales the gradients.

    accelerate holds one device and one precision for the whole process, and refuses a second choice. So any other
    is put aside meanwhile, which it has no public way to do.
    """
    shared = [kind._shared_state for kind in (AcceleratorState, GradientState, PartialState)]
    precision = precision_of(device).replace("fp32", "no")
    with _ONE_AT_A_TIME:
        others = [state.copy() for state in shared]
        try:
            for state in shared:
                state.clear()
            # Under a job scheduler or its own launcher, it would wait for the other processes and split the steps.
            with patch_environment(local_rank=-1, pmi_size=1, accelerate_gradient_accumulation_steps=1):
                accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision=precision, device_placement=False)
            yield accelerator
        finally:
            for state, other in zip(shared, others, strict=True):
                state.clear()
                state.update(other)


@contextmanager
def sparing_depthwise(network: nn.Module, accelerator: Accelerator) -> Iterator[None]:
    """On a processor, the backward pass of a strided depthwise convolution takes ten times as long in bfloat16."""
    layers = network.modules() if accelerator.mixed_precision == "bf16" and accelerator.device.type == "cpu" else ()
    slow = [m for m in layers if isinstance(m, nn.Conv2d) and m.groups > 1 and m.stride[0] > 1]
    for layer in slow:
        vars(layer)["forward"] = partial(_in_float32, layer)
    try:
        yield
    finally:
        for layer in slow:
            del vars(layer)["forward"]


def _in_float32(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return type(layer).forward(layer, features.float()).to(features.dtype)
