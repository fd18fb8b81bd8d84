"""The config of `train damage` and `train classify`."""

from typing import Literal

from pydantic import Field

from overlens.schemas import Strict
from overlens.training.config import CardConfig, OptimiserConfig


class ClassifierNetworkConfig(Strict):
    encoder: str = "mobilenetv2_100.ra_in1k"  # empty for none
    pretrained: bool = True
    strides: tuple[Literal[4, 8, 16, 32], ...] = Field(default=(8, 16), min_length=1)  # of the features pooled
    shallow: int = Field(default=0, ge=0, le=256)
    hidden: int = Field(default=128, ge=8, le=4096)


class CutoutConfig(Strict):
    """See `Framing`. The defaults depend on the task."""

    side: int | None = Field(default=None, ge=32, le=1024, multiple_of=32)
    margin: float | None = Field(default=None, ge=0, le=10)
    context_m: float | None = Field(default=None, ge=0, le=1000)
    least_m: float | None = Field(default=None, ge=0, le=10_000)


class ClassifierTrainingConfig(OptimiserConfig):
    usual_rates = 2.5e-3, 5e-4

    batch: int = Field(default=32, ge=2, le=1024)
    colour: float = Field(default=0.45, ge=0, le=3)
    balance: float = Field(default=0.5, ge=0, le=1)


class ClassifierConfig(Strict):
    network: ClassifierNetworkConfig = ClassifierNetworkConfig()
    cutout: CutoutConfig = CutoutConfig()
    training: ClassifierTrainingConfig = ClassifierTrainingConfig()
    card: CardConfig = CardConfig()
