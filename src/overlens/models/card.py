"""The card in a model file: all that is needed to run the model, to train it on, and to trust it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from overlens.errors import ModelError
from overlens.imagery.grid import Scale

METADATA_KEY = "overlens"
FORMAT = 1

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(ge=0, le=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Thresholds(Strict):
    body: Probability  # a pixel is part of a building
    seed: Probability  # a pixel is well inside one
    score: Probability  # a footprint is kept


class PixelSizes(Strict):
    """See `Scale`."""

    finest: Positive
    coarsest: Positive
    assumed: Positive


class Framing(Strict):
    """The square that is cut out around a shape, and the size that it is resampled to."""

    side: int = Field(ge=16, le=1024)  # in pixels
    margin: float = Field(ge=0, le=10)  # added to the shape's longer side, as a share of it
    context_m: float = Field(ge=0, le=1000)  # added as well
    least_m: float = Field(ge=0, le=10_000)


class Credit(Strict):
    name: str
    licence: str
    images: int


class BuildingsCredit(Credit):
    buildings: int


class CutoutsCredit(Credit):
    labels: int


class Card(Strict):
    """What the cards of all tasks have."""

    format: Literal[1]
    task: str
    classes: tuple[str, ...]
    bands: tuple[str, ...]
    mean: tuple[float, ...]  # the network takes (pixel / 255 - mean) / std
    std: tuple[Positive, ...]
    gsd: PixelSizes
    network: dict[str, Any]
    training_data: tuple[Credit, ...]
    licence: str
    scores: dict[str, Any]

    @model_validator(mode="after")
    def _one_for_each_band(self) -> Self:
        if not len(self.bands) == len(self.mean) == len(self.std):
            raise ValueError("there must be a mean and a std for each band")
        return self

    @property
    def scale(self) -> Scale:
        return Scale(**self.gsd.model_dump())


class DenseCard(Card):
    task: Literal["buildings"]
    bands: tuple[Literal["red"], Literal["green"], Literal["blue"]]
    stride: int = Field(ge=1, le=256)
    halo: int = Field(ge=16, le=1024)
    window: int | None  # the one input size of a network whose result depends on its whole input
    thresholds: Thresholds
    training_data: tuple[BuildingsCredit, ...]

    @model_validator(mode="after")
    def _blocks_fit(self) -> Self:
        if self.halo % self.stride or (self.window is not None and self.window <= 2 * self.halo):
            raise ValueError("the halo must be a multiple of the stride, and under half the window")
        return self


class ClassifierCard(Card):
    task: Literal["damage", "classify"]
    framing: Framing
    class_weights: tuple[Positive, ...]  # the class chosen is the one with the largest probability times weight
    training_data: tuple[CutoutsCredit, ...]

    @model_validator(mode="after")
    def _one_for_each_class(self) -> Self:
        if len(self.class_weights) != len(self.classes):
            raise ValueError("there must be a weight for each class")
        return self


class _Task(BaseModel):
    task: Literal["buildings", "damage", "classify"]


def parse_card(metadata: dict[str, str], name: str) -> DenseCard | ClassifierCard:
    """Read the card from an ONNX file's metadata."""
    if METADATA_KEY not in metadata:
        raise ModelError(f"{name} has no overlens card. Give a model made by `overlens train`.")
    try:
        kind = DenseCard if _Task.model_validate_json(metadata[METADATA_KEY]).task == "buildings" else ClassifierCard
        return kind.model_validate_json(metadata[METADATA_KEY])
    except ValidationError as error:
        raise ModelError(
            f"{name} has a card that this version cannot use ({list_faults(error)}). "
            "Upgrade overlens, or train the model again."
        ) from error


def list_faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc'])) or 'card'}: {fault['msg']}" for fault in error.errors())
