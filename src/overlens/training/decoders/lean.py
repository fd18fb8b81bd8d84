"""The default dense networks."""

from torch import Tensor, nn
from torch.nn import functional

from overlens.training.decoders.base import Decoder
from overlens.training.networks import Trunk

_STRIDES = (4, 8, 16)


class Lean(Trunk, Decoder):
    """The trunk from stride 16 to 4, and a pixel-shuffle head."""

    name, tasks = "lean", ("buildings",)
    stride, halo = 16, 80

    def __init__(self, encoder: str, channels: int, *, pretrained: bool, width: int = 32) -> None:
        super().__init__(encoder, _STRIDES, width, pretrained)
        self.head = nn.Conv2d(width, channels * _STRIDES[0] ** 2, 3, padding=1)
        assert self.head.bias is not None
        nn.init.zeros_(self.head.weight)  # so that no checkerboard has to be unlearnt
        nn.init.constant_(self.head.bias, -2)  # most pixels are background

    def forward(self, image: Tensor) -> Tensor:
        return functional.pixel_shuffle(self.head(self.features(image)), _STRIDES[0])


class LeanCover(Trunk, Decoder):
    """Logits at stride 4, from as deep as `stride`: what a pixel is depends on more context than a roof's edge does."""

    name, tasks = "lean", ("landcover",)
    output_stride = 4
    halo = 128  # under its full reach, yet fewer than one pixel in a thousand then depends on the blocks

    def __init__(self, encoder: str, classes: int, *, pretrained: bool, width: int = 48, stride: int = 32) -> None:
        super().__init__(encoder, [each for each in (4, 8, 16, 32) if each <= stride], width, pretrained)
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(image))
        return logits
