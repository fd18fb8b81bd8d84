"""What every detector network offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from overlens.arrays import Floats

GROUND_STRIDE = 4


class ClassLayer(NamedTuple):
    """A last layer whose outputs are, for each of `anchors`, `fixed` values and then `each` for every class."""

    layer: Any
    anchors: int
    fixed: int
    each: int = 1


class BoxNetwork(nn.Module, ABC):
    """Built as `Kind(encoder, classes, pretrained=..., **options)`, with `oriented` too if it `orients`."""

    name: ClassVar[str]  # `detector` under [network]
    stride = 32  # its input's sides are multiples of this
    window: ClassVar[int | None] = None  # the one input size that it is exported for
    orients: ClassVar[bool] = False
    weighs_ground: ClassVar[bool] = False  # if not, unlabelled ground has to be hidden from it

    @classmethod
    def options_for(cls, sides: Floats) -> dict[str, Any]:
        """Return the options that suit labels of these (n, 2) sides. Those of the config outrank them."""
        return {}

    def usual_batch(self, largest: int) -> tuple[int, int]:
        """Return the number of crops and their side. In smaller ones, all cells at stride 32 would see the border."""
        return 8, 192

    def forward(self, image: Tensor, objects: Tensor | None = None, ground: Tensor | None = None) -> Tensor:
        return self.detect(image) if objects is None or ground is None else self.loss(image, objects, ground)

    @abstractmethod
    def detect(self, image: Tensor) -> Tensor:
        """Map a batch of one image to (n, 7) rows of a box, a score and a class."""

    @abstractmethod
    def loss(self, images: Tensor, objects: Tensor, ground: Tensor) -> Tensor:
        """`objects` is (batch, n, 6): a box and a class, or -1 for padding. `ground` is at `GROUND_STRIDE`."""

    @abstractmethod
    def class_layers(self) -> list[ClassLayer]:
        """List the layers whose size depends on the classes."""
