"""The config of `train blender`."""

from typing import Annotated

from pydantic import Field

from overlens.models.card import Probability
from overlens.schemas import Strict
from overlens.training.config import CardConfig, OptimiserConfig

Width = Annotated[int, Field(ge=2, le=4096)]


class BlenderNetworkConfig(Strict):
    widths: tuple[Width, Width, Width, Width, Width] = (16, 32, 48, 64, 64)  # four stages and the bottleneck


class BlenderTrainingConfig(OptimiserConfig):
    usual_rates = 2e-3, 5e-4

    batch: int = Field(default=32, ge=2, le=1024)
    adversarial: float = Field(default=0.001, ge=0, lt=1)  # the critic's share of the loss
    critic_steps: int = Field(default=1, ge=1, le=100)  # for each of the network's
    critic_batch: int = Field(default=8, ge=2, le=1024)  # how much of a batch the critic sees
    other_places: Probability = 0.3  # the share of centres that come from elsewhere


class BlenderConfig(Strict):
    network: BlenderNetworkConfig = BlenderNetworkConfig()
    training: BlenderTrainingConfig = BlenderTrainingConfig()
    card: CardConfig = CardConfig()
