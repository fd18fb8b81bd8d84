"""Train one model."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from overlens.api.steps.data import as_options, options_of, paths_of
from overlens.api.train import train as train_model
from overlens.pipeline.steps import Done, Made, Table


def train(
    folder: Path, task: str, real: Done, extra: Sequence[Done], backgrounds: Done | None, seed: int, train: Table
) -> Made:
    options = options_of(real) | as_options(train)
    if task == "buildings":
        options.pop("class_column", None)  # a localiser takes the damage data's options
    if backgrounds:
        options["backgrounds"] = paths_of(backgrounds)
    if isinstance(config := options.get("config"), dict):
        options["config"] = folder / "config.toml"
        options["config"].write_text("\n".join(_toml_pairs(config)), encoding="utf-8")
    paths = [path for data in (real, *extra) for path in paths_of(data)]
    summary = train_model(task, paths, folder / "model.onnx", seed=seed, workers=1, **options)
    if summary["interrupted"]:  # half a training must not pass for a whole one
        raise KeyboardInterrupt
    return Made({"steps": summary["steps"]})


def _toml_pairs(table: Table) -> list[str]:
    """
    >>> _toml_pairs({"training": {"phases": [{"epochs": 2}], "flips": False}})
    ['"training" = {"flips" = false, "phases" = [{"epochs" = 2}]}']
    """
    return [f"{_toml(key)} = {_toml(value)}" for key, value in sorted(table.items())]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_toml_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)
