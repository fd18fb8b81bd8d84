"""Refuse a mistyped key or value before any step runs."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from overlens.api.labelled import Labelled
from overlens.api.steps.plan import DATA_KEYS
from overlens.api.train import train
from overlens.errors import OverlensError, require_positive
from overlens.extras import require_extra
from overlens.files import as_list
from overlens.pipeline.checks import require_count, require_known
from overlens.pipeline.digests import digest
from overlens.pipeline.steps import Table, leaves
from overlens.schemas import fault_sentence
from overlens.training.trainable import TRAINABLE

_NAMES = str | list[str]
_DATA = get_type_hints(Labelled) | dict.fromkeys(("path", "only", "without", "exclude"), _NAMES)
_FILES = ("from", "mesh", "blender", "screen", "hierarchy")
_SET_BY_RUN = ("seed", "backgrounds", "workers", "overwrite", "progress", *get_type_hints(Labelled))


def check_options(trials: Iterable[Table]) -> None:
    for settings in {digest(settings): settings for settings in trials}.values():
        task = settings["task"]
        for role in DATA_KEYS:
            _check_data(task, role, settings[role])
        _check_training("train", task, settings["train"])
        if settings["localiser"]:
            _require_task(task, "damage", "localiser")
            _check_training("localiser", "buildings", settings["localiser"])
        if added := settings["synth"] and settings["synth"].get("count") != 0:
            _require_task(task, "objects", "synth")
            _check_synth(settings["synth"])
        if settings.get("negatives"):
            _require_task(task, "objects", "negatives")
        if (added or settings.get("negatives")) and (keys := sorted({"aoi", "bands"}.intersection(settings["real"]))):
            raise OverlensError(f"`real.{keys[0]}` would apply to the added images too. Use `train.synthetic_ratio`.")
    require_extra("train")


def _require_task(task: str, needed: str, key: str) -> None:
    if task != needed:
        raise OverlensError(f"`{key}` is for {needed}, not {task}. Leave it out.")


def _check_data(task: str, role: str, table: Table) -> None:
    _check_values(role, table, {key: _DATA.get(key, int) for key in DATA_KEYS[role]})
    for key in {"images", "objects"}.intersection(table):
        require_count(f"{role}.{key}", table[key])
    for key in {"objects", "only"}.intersection(table):
        _require_task(task, "objects", f"{role}.{key}")
    if absent := [path for path in as_list(table.get("path") or ".") if not Path(path).exists()]:
        raise OverlensError(f"`{role}` is {absent[0]}, which does not exist. Paths start from the file's folder.")


def _check_training(name: str, task: str, table: Table) -> None:
    kinds = _options_of(train)
    kinds |= {"from": kinds.pop("from_model"), "config": dict[str, Any] | Path}
    _check_values(name, table, kinds)
    require_positive(**{key: table.get(key) for key in ("steps", "minutes")})
    if table.get("synthetic_ratio"):
        _check_method(table)
    if isinstance(given := table.get("config"), dict):
        _check_config(TRAINABLE[task].config, given, f"{name}.config.")


def _check_synth(table: Table) -> None:
    from overlens.api.synth import synth

    _check_values("synth", table, _options_of(synth))
    _check_method(table)
    require_count("synth.count", table.get("count"), 0)


def _check_method(table: Table) -> None:
    from overlens.synthesis.composing.methods import check_method

    check_method(table.get("method", "auto"), ["any"] * ("mesh" in table), table.get("blender"))


def _options_of(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    kinds = {p.name: p.annotation for p in parameters if p.kind == p.KEYWORD_ONLY and p.name not in _SET_BY_RUN}
    return kinds | {"mesh": str | Path | dict[str, str | Path]}


def _check_values(name: str, table: Table, kinds: Mapping[str, Any]) -> None:
    require_known(table, kinds, f"{name}.")
    if isinstance(mesh := table.get("mesh"), str) and "=" in mesh:  # its file would go unwatched
        raise OverlensError(f'`{name}.mesh` is {mesh!r}. Give a table, as in mesh = {{ pylon = "tower.obj" }}.')
    for key, value in leaves({key: table[key] for key in _FILES if key in table}):
        # Text would be looked for in the current folder, and go unwatched.
        if isinstance(value, str) and (Path(value).suffix or Path(value).is_file()):
            raise OverlensError(
                f"`{name}.{key}` is {value!r}, and there is no such file. Give its path, with its extension, from the "
                "experiment's folder."
            )
    for key, value in table.items():
        try:
            TypeAdapter(kinds[key], config=ConfigDict(arbitrary_types_allowed=True, strict=True)).validate_python(value)
        except ValidationError as error:
            cause = "There is no such file" if key == "config" else error.errors()[0]["msg"]
            raise OverlensError(f"`{name}.{key}` is {value!r}. {cause}.") from error


def _check_config(kind: type[BaseModel], table: Table, prefix: str) -> None:
    try:
        kind.model_validate(table)
    except ValidationError as error:
        raise OverlensError(fault_sentence(error, kind, prefix)) from error
