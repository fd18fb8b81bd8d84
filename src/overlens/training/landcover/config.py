"""The config of `train landcover`."""

from typing import Literal

from pydantic import Field

from overlens.schemas import Strict
from overlens.training.config import CardConfig, NetworkConfig, OptimiserConfig, Range, Turns


class PhaseConfig(Strict):
    epochs: int = Field(ge=1, le=10_000)
    lovasz: float = Field(default=0, ge=0, le=1)  # its share of the loss; the rest is cross-entropy


class CoverTrainingConfig(OptimiserConfig):
    usual_rates = 1e-3, 7e-4

    batch: int = Field(default=6, ge=2, le=1024)
    crop: int = Field(default=192, ge=64, le=2048, multiple_of=32)
    phases: tuple[PhaseConfig, ...] = Field(
        default=(PhaseConfig(epochs=3), PhaseConfig(epochs=2, lovasz=0.7)), min_length=1
    )
    schedule: Literal["linear", "one-cycle"] = "linear"
    freeze_norms: bool = False
    patience: int | None = Field(default=None, ge=1)
    zoom: Range = (0.8, 1.25)  # the pixels of the imagery in one of a crop's
    turns: Turns = "any"
    flips: bool = True
    grid_distortion: float = Field(default=0, ge=0, lt=1)
    colour: float = Field(default=0.3, ge=0, le=3)
    brightness_contrast: float = Field(default=0, ge=0, le=1)
    noise: float = Field(default=0, ge=0, le=100)
    mix: float = Field(default=0, ge=0, le=1)
    balance: float = Field(default=0.7, ge=0, le=1)
    gsd_range: Range | None = None
    frame_px: int | None = Field(default=None, ge=64)


class CoverConfig(Strict):
    network: NetworkConfig = NetworkConfig()
    training: CoverTrainingConfig = CoverTrainingConfig()
    card: CardConfig = CardConfig()
