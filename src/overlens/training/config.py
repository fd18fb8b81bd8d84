"""Read the TOML file that `--config` takes, and the tables that several tasks have. Every key has a default."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from overlens.errors import ModelError
from overlens.limits import parse_toml, read_settings
from overlens.schemas import Positive, Strict, fault_sentence

Range = Annotated[tuple[Positive, Positive], AfterValidator(lambda ends: (min(ends), max(ends)))]
Turns = Literal["any", "quarter", "none"]


class NetworkConfig(Strict):
    decoder: str = "lean"
    encoder: str = "mobilenetv2_100.ra_in1k"
    pretrained: bool = True
    options: dict[str, Any] = Field(default_factory=dict)  # passed to the decoder


class CardConfig(Strict):
    licence: str | None = None
    sources: dict[str, str] = Field(default_factory=dict)  # from part of a DATA path to its credit and licence


class OptimiserConfig(Strict):
    """What `[training]` has for every task."""

    usual_rates: ClassVar[tuple[float, float]]  # without --from, and with it

    learning_rate: Positive | None = None
    weight_decay: float = Field(default=0.05, ge=0)

    def rate(self, *, fine_tuning: bool) -> float:
        return self.learning_rate or self.usual_rates[fine_tuning]


AnyConfig = TypeVar("AnyConfig", bound=Strict)


def read_config(path: Path | None, kind: type[AnyConfig]) -> AnyConfig:
    if path is None:
        return kind()
    try:
        return kind.model_validate(parse_toml(read_settings(path)))
    except ValidationError as error:
        raise ModelError(f"{path}: {fault_sentence(error, kind)} The keys are listed in docs/training.md.") from error
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} cannot be read: {error}. Give a TOML file in UTF-8.") from error
