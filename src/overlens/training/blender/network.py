"""GP-GAN's blending network and its critic, for 64 px images with values from -1 to 1."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_RIM_PX = 3
_LEAST_ROOM = 0.5  # or the grain of nearly black or white ground would be magnified
_GAIN = 4  # overhead imagery has little contrast
_SKIPS = 3  # up to 16 px. A finer one would let the network see thin things well enough to paint them out.


class BlendingNetwork(nn.Module):
    """Maps a paste, with its mask as a fourth band, to the picture as it would look if it were all one photo.

    It gives a change to the paste under the mask, where the published network redraws everything from its
    bottleneck. That lets a slim one keep objects, and learn in minutes.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        bottleneck = _stage(nn.Conv2d(widths[-2], widths[-1], 4, bias=False))
        self.encoder = nn.ModuleList([*_halvings(4, widths[:-1]), bottleneck])
        self.decoder = nn.ModuleList(
            _stage(nn.ConvTranspose2d(wide, narrow, 4, stride=2 if i else 1, padding=1 if i else 0, bias=False), 0)
            for i, (wide, narrow) in enumerate(pairwise(reversed(widths)))
        )
        self.head = nn.ConvTranspose2d(widths[0], 3, 4, stride=2, padding=1, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, image: Tensor) -> Tensor:
        paste, mask = image[:, :3].contiguous(), image[:, 3:].contiguous()  # sums over few bands are quicker so
        matched, ground = _match_rims(paste, mask)
        features = torch.cat([(matched - ground) * _GAIN, mask], dim=1).contiguous(memory_format=torch.channels_last)
        skips = []
        for stage in self.encoder:
            skips.append(features)
            features = stage(features)
        for i, stage in enumerate(self.decoder):
            features = stage(features) + skips.pop() if i < _SKIPS else stage(features)
        guide: Tensor = matched + mask * self.head(features).contiguous() / _GAIN
        return guide


def build_critic(widths: Sequence[int]) -> nn.Module:
    """Return a network of the encoder's shape, which gives one number for each picture."""
    return nn.Sequential(*_halvings(3, widths[:-1]), nn.Conv2d(widths[-2], 1, 4, bias=False))


def _halvings(bands: int, widths: Sequence[int]) -> list[nn.Module]:
    first, *others = (nn.Conv2d(a, b, 4, stride=2, padding=1, bias=False) for a, b in pairwise([bands, *widths]))
    return [nn.Sequential(first, nn.LeakyReLU(0.2)), *map(_stage, others)]


def _stage(layer: nn.Conv2d | nn.ConvTranspose2d, slope: float = 0.2) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.LeakyReLU(slope))


def _match_rims(paste: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Move the colour just inside the mask towards that just outside, and return that colour too.

    Black and white stay as they are, so that shadows keep their depth and white things take less tint.
    """
    steps = torch.arange(mask.shape[-1], device=mask.device)
    box = ((steps[:, None] - steps).abs() <= _RIM_PX) / (2 * _RIM_PX + 1)
    near = (box @ mask @ box).float()  # a blur, several times faster than pooling
    inner, outer = _mean(paste, mask * (1 - near)), _mean(paste, (1 - mask) * near)
    above, below = ((paste - inner) * (sign / (1 - sign * inner).clamp(min=_LEAST_ROOM)) for sign in (1, -1))
    return paste + mask * (outer - inner) * (1 - torch.maximum(above, below)), outer


def _mean(colours: Tensor, weights: Tensor) -> Tensor:
    return (colours * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1e-3)
