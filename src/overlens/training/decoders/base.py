"""What every dense network of our own offers."""

from typing import ClassVar

from torch import nn


class Decoder(nn.Module):
    """Maps images to logits. It is built as `Kind(encoder, channels, pretrained=..., **options)`.

    Its first convolution takes the bands and its last gives the channels, so that `--from` can change both.
    """

    name: ClassVar[str]  # `decoder` under [network]
    tasks: ClassVar[tuple[str, ...]] = ("buildings", "landcover")
    stride = 32  # its input's sides are multiples of this
    halo = 96  # the pixels that it needs around a block
    output_stride = 1  # land cover alone may have coarser logits
