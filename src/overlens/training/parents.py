"""What a new model takes over from the one that it starts from."""

import re
from typing import Any

from pydantic import ValidationError

from overlens.errors import ModelError
from overlens.limits import MAX_WINDOW_PX
from overlens.models.runtime import Runnable
from overlens.schemas import Strict, list_faults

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
