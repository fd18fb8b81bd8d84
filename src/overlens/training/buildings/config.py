"""The config of `train buildings`."""

from typing import Literal

from pydantic import Field

from overlens.schemas import Strict
from overlens.training.config import CardConfig, NetworkConfig, OptimiserConfig, Range


class LossConfig(Strict):
    pixel: Literal["cross-entropy", "focal"] = "cross-entropy"
    overlap: Literal["dice", "jaccard"] = "dice"
    edge: float = Field(default=0.5, ge=0, le=10)  # the weights of these two channels; that of the body is 1
    contact: float = Field(default=0.25, ge=0, le=10)
    small: float = Field(default=0, ge=0, le=1)


class TrainingConfig(OptimiserConfig):
    usual_rates = 2e-3, 7e-4

    batch: int = Field(default=8, ge=2, le=1024)
    crop: int = Field(default=160, ge=64, le=2048, multiple_of=32)
    colour: float = Field(default=0.6, ge=0, le=3)
    balance: float = Field(default=0.7, ge=0, le=1)
    slant: float = Field(default=0, ge=0, le=1)
    look: bool | None = None  # by default as with --from, and else if the data's looks differ
    offsets: bool = True
    filter: bool = True
    label_slack_px: int = Field(default=10, ge=0, le=32)
    gsd_range: Range | None = None


class BuildingsConfig(Strict):
    network: NetworkConfig = NetworkConfig()
    loss: LossConfig = LossConfig()
    training: TrainingConfig = TrainingConfig()
    card: CardConfig = CardConfig()
