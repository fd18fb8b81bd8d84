"""Land-cover networks: the lean default, and any segmentation-models-pytorch decoder."""

from typing import Any

from torch import Tensor, nn

from overlens.training.networks import Trunk, build_network, explained


class LeanCover(Trunk):
    """Logits at stride 4, from as deep as `stride`: what a pixel is depends on more context than a roof's edge does."""

    def __init__(self, encoder: str, classes: int, *, pretrained: bool, width: int = 48, stride: int = 32) -> None:
        super().__init__(encoder, [each for each in (4, 8, 16, 32) if each <= stride], width, pretrained)
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(image))
        return logits


def build_cover_network(design: dict[str, Any], classes: int, *, pretrained: bool) -> nn.Module:
    if design["decoder"] != "lean":
        return build_network(design, classes, pretrained=pretrained)
    with explained("lean", design["encoder"]):
        return LeanCover(design["encoder"], classes, pretrained=pretrained, **design["options"])


def last_layer(network: nn.Module) -> nn.Conv2d:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)][-1]
