"""Dense networks: those in this package, and any segmentation-models-pytorch decoder, on any timm encoder."""

from typing import Any

from torch import nn

from overlens.training.decoders.base import Decoder
from overlens.training.networks import explained, kinds_in

DECODERS: dict[tuple[str, str], Any] = {
    (task, kind.name): kind for kind in kinds_in(__name__, __path__, Decoder) for task in kind.tasks
}


def build_decoder(task: str, design: dict[str, Any], channels: int, *, pretrained: bool) -> nn.Module:
    """Build a network from `decoder`, `encoder` and `options`."""
    decoder, encoder, options = design["decoder"], design["encoder"], design["options"]
    network: nn.Module
    with explained(decoder, encoder):
        if kind := DECODERS.get((task, decoder)):
            network = kind(encoder, channels, pretrained=pretrained, **options)
        else:
            import segmentation_models_pytorch as smp

            network = smp.create_model(decoder, f"tu-{encoder}", pretrained or None, classes=channels, **options)
    return network


def geometry(network: nn.Module) -> Decoder | type[Decoder]:
    """Return what has a network's `stride`, `halo` and `output_stride`. The defaults suit the published ones."""
    return network if isinstance(network, Decoder) else Decoder
