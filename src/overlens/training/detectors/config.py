"""The config of `train objects`."""

from typing import Any, Literal

from pydantic import Field

from overlens.schemas import Positive, Strict
from overlens.training.config import CardConfig, OptimiserConfig, Turns


class DetectorNetworkConfig(Strict):
    detector: str = "lean"
    encoder: str = "mobilenetv2_100.ra_in1k"
    pretrained: bool = True
    options: dict[str, Any] = Field(default_factory=dict)  # passed to the detector


class DetectorTrainingConfig(OptimiserConfig):
    """What is None by default is chosen from the labels' sizes."""

    usual_rates = 2e-3, 1e-3

    batch: int | None = Field(default=None, ge=2, le=1024)
    crop: int | None = Field(default=None, ge=64, le=2048, multiple_of=32)
    gsd: Positive | None = None
    passes: int | None = Field(default=None, ge=1, le=6)
    zoom: float = Field(default=1.25, ge=1, le=4)  # crops are scaled by up to this factor, either way
    turns: Turns | Literal["auto"] = "auto"
    flips: bool = True
    colour: float = Field(default=0.3, ge=0, le=3)
    grey: float = Field(default=0, ge=0, le=1)
    on_objects: float = Field(default=0.75, gt=0, le=1)  # the share of crops that are placed on one
    min_score: float | None = Field(default=None, ge=0, le=1)  # the threshold to store, in place of a tuned one
    box_jitter: float = Field(default=0, ge=0, le=0.5)
    balance: float = Field(default=1, ge=0, le=1)


class DetectorConfig(Strict):
    network: DetectorNetworkConfig = DetectorNetworkConfig()
    training: DetectorTrainingConfig = DetectorTrainingConfig()
    card: CardConfig = CardConfig()
