"""The cut-out classifier: a pretrained deep encoder, a shallow one from scratch, or both, joined by dense layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from overlens.errors import ModelError
from overlens.training.networks import convolution, explained, feature_encoder, rewire_stem

_SHALLOW_STAGES = 4


class CutoutNetwork(nn.Module):
    """Maps (batch, bands, side, side) to logits. `head` is its last, linear layer.

    With `masked`, the bands are before, after and a footprint: the pretrained stem starts out looking at the
    after-view, and features are pooled under the footprint as well as over the whole cut-out.
    """

    def __init__(
        self,
        bands: int,
        classes: int,
        *,
        encoder: str | None,
        strides: Sequence[int],
        shallow: int,
        hidden: int,
        masked: bool,
        pretrained: bool,
    ) -> None:
        super().__init__()
        self.masked = masked
        self.deep: Any = feature_encoder(encoder, strides, pretrained) if encoder else None
        self.shallow = _shallow_network(bands, shallow) if shallow else None
        widths = []
        if self.deep:
            rewire_stem(self.deep, (3, 4, 5) if masked else (0, 1, 2), range(bands))
            widths += self.deep.feature_info.channels()
        if self.shallow:
            widths.append(shallow * _SHALLOW_STAGES)
        pooled = sum(widths) * (2 if masked else 1)
        self.dense = nn.Sequential(
            nn.BatchNorm1d(pooled), nn.Dropout(0.2), nn.Linear(pooled, hidden), nn.ReLU(), nn.Dropout(0.1)
        )
        self.head = nn.Linear(hidden, classes)

    def embed(self, image: Tensor) -> Tensor:
        maps = [*(self.deep(image) if self.deep else ()), *([self.shallow(image)] if self.shallow else ())]
        pooled = [features.mean((2, 3)) for features in maps]
        if self.masked:
            for features in maps:
                cell = int(image.shape[2]) // int(features.shape[2])
                weights = functional.avg_pool2d(image[:, -1:], cell) + 1e-3
                pooled.append((features * weights).sum((2, 3)) / weights.sum((2, 3)))
        embedding: Tensor = self.dense(torch.cat(pooled, dim=1))
        return embedding

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(image))
        return logits


class WithEmbedding(nn.Sequential):
    """What is exported: the network's probabilities, and the embedding that they come from."""

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        network: Any = self[0]
        embedding = network.embed(image)
        return network.head(embedding).softmax(dim=1), embedding


def build_classifier(design: dict[str, Any], bands: Sequence[str], classes: int, *, pretrained: bool) -> CutoutNetwork:
    if not design["encoder"] and not design["shallow"]:
        raise ModelError("The network has neither an `encoder` nor a `shallow` part. Set one under [network].")
    masked = bands[-1] == "footprint"
    with explained("classifier", design["encoder"]):
        return CutoutNetwork(len(bands), classes, **design, masked=masked, pretrained=pretrained)


def _shallow_network(bands: int, width: int) -> nn.Module:
    widths = [bands, *(width * (stage + 1) for stage in range(_SHALLOW_STAGES))]
    stages = [convolution(widths[i], widths[i + 1], 3, stride=2 if i else 1) for i in range(_SHALLOW_STAGES)]
    return nn.Sequential(*stages)
