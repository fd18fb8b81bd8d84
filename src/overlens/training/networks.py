"""What networks are built from: timm encoders, the lean trunk, and changes to their first and last layers."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from inspect import getmembers, isclass
from itertools import pairwise
from pkgutil import iter_modules
from typing import Any, cast

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.module import register_module_parameter_registration_hook

from overlens.errors import ModelError
from overlens.limits import MAX_PARAMETERS

# timm warns of the classifier weights that an encoder has no use for.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


class Trunk(nn.Module):
    """An encoder cut off at the last of `strides`, and a narrow top-down decoder that ends at the first.

    Nothing runs at full resolution after the stem, which is where most of a U-Net's time goes.
    """

    def __init__(self, encoder: str, strides: Sequence[int], width: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = feature_encoder(encoder, strides, pretrained)
        channels = self.encoder.feature_info.channels()[::-1]
        widths = [2 * width] * (len(channels) - 1) + [width, width]
        self.laterals = nn.ModuleList(convolution(count, widths[i], 1) for i, count in enumerate(channels))
        self.mixers = nn.ModuleList(convolution(*pair, 3) for pair in pairwise(widths))

    def features(self, image: Tensor) -> Tensor:
        mixed: Any = None
        for features, lateral, mixer in zip(self.encoder(image)[::-1], self.laterals, self.mixers, strict=True):
            merged = lateral(features)
            mixed = mixer(merged if mixed is None else merged + functional.interpolate(mixed, scale_factor=2.0))
        return cast(Tensor, mixed)


def kinds_in(package: str, folders: Iterable[str], base: type) -> list[Any]:
    """Return the subclasses of `base` with a `name` in a package's modules, so that a new one needs no listing."""
    modules = (import_module(f"{package}.{each.name}") for each in iter_modules(folders))
    classes = (kind for module in modules for _, kind in getmembers(module, isclass))
    return [kind for kind in dict.fromkeys(classes) if issubclass(kind, base) and "name" in vars(kind)]


def workable_crop(network: nn.Module, crop: int, window: int | None, bands: int) -> int:
    """Return `crop`, or the window for a network that takes no other size, as most transformers."""
    for side in filter(None, (crop, window)):
        with suppress(AssertionError, RuntimeError, ValueError), torch.no_grad():
            network.eval()(torch.zeros(1, bands, side, side))
            return side
    raise ModelError(f"This network does not take crops of {crop} px. Raise `crop` under [training].")


def rewire_stem(network: nn.Module, old: Sequence[object], new: Sequence[object]) -> None:
    """Make a network that takes the `old` bands take the `new` ones. It starts out blind to those that it lacked."""
    stem = next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    kernels = dict(zip(old, stem.weight.detach().unbind(dim=1), strict=True))
    blind = torch.zeros_like(stem.weight[:, 0])
    stem.weight, stem.in_channels = (
        nn.Parameter(torch.stack([kernels.get(band, blind) for band in new], dim=1)),
        len(new),
    )


def last_layer(network: nn.Module) -> nn.Conv2d:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)][-1]


def rewire_head(network: nn.Module, old: int, new: int) -> None:
    """Change the number of output channels. The first ones stay as they are, and added ones start at zero."""
    head = last_layer(network)
    if old != new:
        head.out_channels = head.out_channels // old * new
        for name, values in list(head.named_parameters()):
            setattr(
                head, name, nn.Parameter(torch.cat([values, torch.zeros_like(values)])[: head.out_channels].detach())
            )


def input_statistics(encoder: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the mean and standard deviation that the encoder was pretrained with."""
    with explained("pretrained", encoder):
        pretraining: Any = timm.models.get_pretrained_cfg(encoder)
    return tuple(pretraining.mean), tuple(pretraining.std)


@contextmanager
def explained(decoder: str, encoder: str) -> Iterator[None]:
    """Check an encoder's name, and explain what goes wrong in building a network on it."""
    # timm reads names such as `hf-hub:owner/model` as places to fetch from, and a model file must not name one.
    if ":" in encoder or (encoder and not timm.is_model(encoder)):
        raise ModelError(f"timm has no encoder named {encoder!r}. See `timm.list_models(pretrained=True)`.")
    try:
        with limited_parameters(f"A {decoder} network on {encoder}"):
            yield
    except OSError as error:
        raise ModelError(
            f"The pretrained weights of {encoder} cannot be downloaded: {error} Connect to the internet, "
            "start from a model with --from, or set `pretrained = false` under [network]."
        ) from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"No {decoder} network can be built on {encoder}: {error} Check [network].") from error


@contextmanager
def limited_parameters(name: str) -> Iterator[None]:
    """Stop building a network that no model file could hold. A layer is counted before its memory is filled."""
    counts: Counter[str] = Counter()  # by device, as an encoder is first built without memory

    def count(module: nn.Module, key: str, parameter: Tensor) -> None:
        counts[parameter.device.type] += parameter.numel()
        if counts[parameter.device.type] > MAX_PARAMETERS:
            raise ModelError(f"{name} has over {MAX_PARAMETERS:,} parameters. Check [network] and --from.")

    with register_module_parameter_registration_hook(count):
        yield


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def feature_encoder(name: str, wanted: Sequence[int], pretrained: bool) -> Any:
    """Return a timm encoder that gives its features at the `wanted` strides, and stops at the last."""
    with torch.device("meta"):
        whole: Any = timm.create_model(name, features_only=True)
    strides = whole.feature_info.reduction()
    if not set(wanted) <= set(strides):
        raise ValueError(f"it has features at strides {strides}, and {wanted} are needed.")
    stages = [strides.index(stride) for stride in sorted(set(wanted))]
    encoder: Any = timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=stages)
    if isinstance(getattr(encoder, "blocks", None), nn.Sequential):
        # timm's MobileNets and EfficientNets keep and run the stages after the last one asked for.
        encoder.blocks = encoder.blocks[: encoder.feature_info.get("stage")[-1]]
    return encoder
