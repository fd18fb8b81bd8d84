"""The card in a model file: all that is needed to run the model, to train it on, and to trust it."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from overlens.errors import ModelError
from overlens.imagery.bands import COLOURS, HEIGHT
from overlens.imagery.grid import Scale
from overlens.imagery.look import LEAN
from overlens.limits import MAX_WINDOW_PX
from overlens.models.forest import Forest
from overlens.schemas import Positive, Strict, list_faults

METADATA_KEY = "overlens"
FORMAT, BUILDINGS_FORMAT = 1, 2
NO_DATA = 255  # among the ids of land cover
GUIDE_PX = 64  # the side of what a blender takes and gives
_MOST_ENLARGED = 10

Probability = Annotated[float, Field(ge=0, le=1)]
Byte = Annotated[int, Field(ge=0, le=255)]
Rgb = tuple[Literal["red"], Literal["green"], Literal["blue"]]


class Thresholds(Strict):
    body: Probability  # a pixel is part of a building
    seed: Probability  # a pixel is well inside one
    score: Probability  # a footprint is kept


class BoxThresholds(Strict):
    score: Probability  # a box is kept
    overlap: Probability  # two boxes of a class with a larger IoU are one object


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


class ObjectsCredit(Credit):
    labels: int
    fingerprints: tuple[int, ...]  # of some images, by which `audit` knows that the model has seen them


class Card(Strict):
    """What the cards of all tasks have."""

    format: Literal[1]
    task: str
    classes: tuple[str, ...]
    bands: tuple[str, ...] = Field(min_length=1, max_length=512)
    mean: tuple[FiniteFloat, ...]  # the network takes (pixel / 255 - mean) / std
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

    def scale_for(self, gsd: float | None) -> Scale:
        """Return the scale for imagery of this pixel size."""
        return self.scale


class TiledCard(Card):
    """A model that is run over a scene block by block."""

    stride: int = Field(ge=1, le=256)
    halo: int = Field(ge=16, le=1024)
    window: int | None = Field(le=MAX_WINDOW_PX)  # the one input size of a network that depends on its whole input

    @model_validator(mode="after")
    def _blocks_fit(self) -> Self:
        if self.halo % self.stride or (self.window is not None and self.window <= 2 * self.halo):
            raise ValueError("the halo must be a multiple of the stride, and under half the window")
        return self


class RescalingCard(TiledCard):
    """A model that may have been trained on images of unknown scale."""

    measured: bool  # if not, `gsd` counts the training images' pixels

    def scale_for(self, gsd: float | None) -> Scale:
        """A model that knows no metres takes imagery as it comes."""
        factor = 1 if self.measured or gsd is None else gsd / self.gsd.assumed
        return Scale(*(size * factor for size in self.scale))


class DenseCard(TiledCard):
    format: Literal[2]  # type: ignore[assignment]
    task: Literal["buildings"]
    thresholds: Thresholds
    offsets: bool  # whether it outlines roofs, and gives the way from each to its base
    filter: Forest | None  # turns a candidate's features into its score
    training_data: tuple[BuildingsCredit, ...]

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("format") == 1:
            return {"offsets": False, "filter": None, **fields, "format": BUILDINGS_FORMAT}
        return fields

    @model_validator(mode="after")
    def _bands_are_known(self) -> Self:
        if self.image_bands not in (COLOURS, (*COLOURS, HEIGHT)):
            raise ValueError("the bands must be red, green and blue, then perhaps height, then perhaps the lean")
        return self

    @property
    def takes_look(self) -> bool:
        return self.bands[-len(LEAN) :] == LEAN

    @property
    def image_bands(self) -> tuple[str, ...]:
        return self.bands[: -len(LEAN)] if self.takes_look else self.bands


class DetectorCard(RescalingCard):
    task: Literal["objects"]
    bands: Rgb
    output: Literal["boxes", "yolov5", "yolov8", "yolov8-obb", "yolo-nms", "yolo-nms-obb"]  # its layout
    oriented: bool
    largest: int = Field(ge=8, le=MAX_WINDOW_PX)  # the longest object, in pixels, that is not left to a coarser pass
    passes: int = Field(ge=1, le=6)
    thresholds: BoxThresholds
    families: dict[str, str]  # from class to family; empty without a hierarchy
    training_data: tuple[ObjectsCredit, ...]


class LandCoverCard(RescalingCard):
    task: Literal["landcover"]
    classes: tuple[str, ...] = Field(min_length=1, max_length=NO_DATA)
    ids: tuple[Annotated[int, Field(ge=0, lt=NO_DATA)], ...]  # what each class is written as
    colours: tuple[tuple[Byte, Byte, Byte], ...]
    output_stride: Literal[1, 2, 4]  # the side, in pixels, of a cell of logits
    frame_px: int | None = Field(ge=64)  # the longer side of the training images, if each was a whole photo

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.bands[:3] != ("red", "green", "blue"):
            raise ValueError("the first bands must be red, green and blue")
        if len({len(each) for each in (self.classes, set(self.classes), self.ids, set(self.ids), self.colours)}) > 1:
            raise ValueError("each class must have a colour, and a name and an id of its own")
        if self.stride % self.output_stride or (self.window or 0) % self.stride:
            raise ValueError("the window must be a multiple of the stride, and that of the output stride")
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


class BlenderCard(Card):
    """It works at any scale, so `gsd` only records that of its training images."""

    task: Literal["blender"]
    bands: tuple[Literal["red"], Literal["green"], Literal["blue"], Literal["mask"]]


_KINDS: dict[str, type[Card]] = {
    "buildings": DenseCard,
    "damage": ClassifierCard,
    "objects": DetectorCard,
    "landcover": LandCoverCard,
    "classify": ClassifierCard,
    "blender": BlenderCard,
}


class _Task(BaseModel):
    model_config = ConfigDict(defer_build=True)

    task: Literal["buildings", "damage", "objects", "landcover", "classify", "blender"]


def parse_card(metadata: dict[str, str], name: str) -> Card:
    """Read the card from an ONNX file's metadata."""
    if METADATA_KEY not in metadata:
        raise ModelError(f"{name} has no overlens card. Give a model made by `overlens train` or `overlens wrap`.")
    try:
        kind = _KINDS[_Task.model_validate_json(metadata[METADATA_KEY]).task]
        card = kind.model_validate_json(metadata[METADATA_KEY])
    except ValidationError as error:
        raise ModelError(
            f"{name} has a card that this version cannot use ({list_faults(error)}). "
            "Upgrade overlens, or train the model again."
        ) from error
    if isinstance(card, TiledCard) and card.gsd.assumed > _MOST_ENLARGED * card.gsd.coarsest:
        raise ModelError(f"{name} has a card that enlarges plain images over {_MOST_ENLARGED} times. Get a new copy.")
    return card


def stored_format(metadata: dict[str, str]) -> int:
    """Return the format that a file has. Its card, once read, is in the latest."""
    return int(json.loads(metadata[METADATA_KEY])["format"])
