"""The TOML file that `--config` takes. Every key has a default."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from overlens.errors import ModelError
from overlens.limits import MAX_WINDOW_PX, parse_toml, read_settings
from overlens.models.runtime import Runnable
from overlens.schemas import Positive, Strict, fault_sentence, list_faults

Range = Annotated[tuple[Positive, Positive], AfterValidator(lambda ends: (min(ends), max(ends)))]
Turns = Literal["any", "quarter", "none"]


class NetworkConfig(Strict):
    decoder: str = "lean"
    encoder: str = "mobilenetv2_100.ra_in1k"
    pretrained: bool = True
    options: dict[str, Any] = Field(default_factory=dict)  # passed to the decoder


class LossConfig(Strict):
    pixel: Literal["cross-entropy", "focal"] = "cross-entropy"
    overlap: Literal["dice", "jaccard"] = "dice"
    edge: float = Field(default=0.5, ge=0, le=10)  # the weights of these two channels; that of the body is 1
    contact: float = Field(default=0.25, ge=0, le=10)
    small: float = Field(default=0, ge=0, le=1)


class TrainingConfig(Strict):
    learning_rate: Positive | None = None  # by default lower with --from than without
    weight_decay: float = Field(default=0.05, ge=0)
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


class CardConfig(Strict):
    licence: str | None = None
    sources: dict[str, str] = Field(default_factory=dict)  # from part of a DATA path to its credit and licence


class Config(Strict):
    network: NetworkConfig = NetworkConfig()
    loss: LossConfig = LossConfig()
    training: TrainingConfig = TrainingConfig()
    card: CardConfig = CardConfig()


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


class ClassifierTrainingConfig(Strict):
    learning_rate: Positive | None = None
    weight_decay: float = Field(default=0.05, ge=0)
    batch: int = Field(default=32, ge=2, le=1024)
    colour: float = Field(default=0.45, ge=0, le=3)
    balance: float = Field(default=0.5, ge=0, le=1)


class ClassifierConfig(Strict):
    network: ClassifierNetworkConfig = ClassifierNetworkConfig()
    cutout: CutoutConfig = CutoutConfig()
    training: ClassifierTrainingConfig = ClassifierTrainingConfig()
    card: CardConfig = CardConfig()


class DetectorNetworkConfig(Strict):
    detector: Literal["lean", "yolov3", "ssd", "retinanet", "faster-rcnn"] = "lean"
    encoder: str = "mobilenetv2_100.ra_in1k"
    pretrained: bool = True
    options: dict[str, Any] = Field(default_factory=dict)  # passed to the detector


class DetectorTrainingConfig(Strict):
    """What is None by default is chosen from the labels' sizes."""

    learning_rate: Positive | None = None
    weight_decay: float = Field(default=0.05, ge=0)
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


class PhaseConfig(Strict):
    epochs: int = Field(ge=1, le=10_000)
    lovasz: float = Field(default=0, ge=0, le=1)  # its share of the loss; the rest is cross-entropy


class CoverTrainingConfig(Strict):
    learning_rate: Positive | None = None
    weight_decay: float = Field(default=0.05, ge=0)
    batch: int = Field(default=6, ge=2, le=1024)
    crop: int = Field(default=192, ge=64, le=2048, multiple_of=32)
    phases: tuple[PhaseConfig, ...] = Field(
        default=(PhaseConfig(epochs=3), PhaseConfig(epochs=2, lovasz=0.7)), min_length=1
    )
    schedule: Literal["linear", "one-cycle"] = "linear"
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


AnyConfig = TypeVar("AnyConfig", bound=Strict)
_NAMES_A_FILE = re.compile("path|file|_dir|url|hub|checkpoint$|pretrained|weights")


def inherited_design(asked: Strict, parent: Runnable[Any] | None) -> dict[str, Any]:
    """Return the network's design: that of the parent if there is one, which the config must not contradict."""
    design = asked.model_dump(mode="json", exclude={"pretrained"})
    if parent is None:
        return design
    name, inherited = parent.name, stored_design(type(asked), parent)
    if "int8" in parent.card.scores:
        raise ModelError(f"{name} is in int8, and cannot be trained on. Give the model that it was made from.")
    if any(design[key] != inherited[key] for key in asked.model_fields_set - {"pretrained"}):
        raise ModelError(f"{name} is {inherited}, but the config asks for {design}. Drop --from or [network].")
    return dict(inherited)


def stored_design(kind: type[Strict], model: Runnable[Any]) -> dict[str, Any]:
    """Return the design in a model's card. Its options go to timm, where some would name files to load."""
    try:
        design = kind.model_validate(model.card.network).model_dump(mode="json", exclude={"pretrained"})
    except ValidationError as error:
        raise ModelError(f"{model.name} names a bad network ({list_faults(error)}). Use another model.") from error
    for key, value in design.get("options", {}).items():
        if not _is_plain({key: value}):
            raise ModelError(
                f"{model.name} asks for the network option {key!r}, which names a file or is over {MAX_WINDOW_PX:,}. "
                "Use another model."
            )
    return design


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return not any(map(_NAMES_A_FILE.search, value)) and _is_plain(list(value.values()))
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return not isinstance(value, int | float) or abs(value) <= MAX_WINDOW_PX


def read_config(path: Path | None, kind: type[AnyConfig]) -> AnyConfig:
    if path is None:
        return kind()
    try:
        return kind.model_validate(parse_toml(read_settings(path)))
    except ValidationError as error:
        raise ModelError(f"{path}: {fault_sentence(error, kind)} The keys are listed in docs/training.md.") from error
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} cannot be read: {error}. Give a TOML file in UTF-8.") from error
