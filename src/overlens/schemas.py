"""The base of cards, configs and experiments, and their faults in words."""

from collections.abc import Iterator
from typing import Annotated, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from overlens.errors import did_you_mean

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def list_faults(error: ValidationError, kind: type[BaseModel] | None = None, prefix: str = "") -> str:
    """Given the `kind` that was checked, a key that it lacks gets the nearest one that it has."""
    faults = []
    for fault in error.errors():
        key = prefix + ".".join(map(str, fault["loc"]))
        if kind and fault["type"] == "extra_forbidden":
            *tables, typed = (part for part in fault["loc"] if isinstance(part, str))
            known = list(_keys(kind, ()))
            # A key that is spelt rightly can be in the wrong table.
            paths = [path for path in known if path[-1] == typed] or [p for p in known if list(p[:-1]) == tables]
            names = {path[-1]: f"`{prefix}{'.'.join(path)}`" for path in reversed(paths)}
            hint = did_you_mean(typed, names, quote=names.__getitem__).strip()
            faults.append(f"`{key}` is unknown. {hint or 'Choose from: ' + ', '.join(reversed(names))}")
        else:
            faults.append(f"{key or 'card'}: {fault['msg']}")
    return "; ".join(faults)


def fault_sentence(error: ValidationError, kind: type[BaseModel], prefix: str = "") -> str:
    faults = list_faults(error, kind, prefix)
    return faults if faults.endswith("?") else f"{faults}."


def _keys(kind: type[BaseModel], tables: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, field in kind.model_fields.items():
        yield (*tables, name)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from _keys(inner, (*tables, name))
