"""An experiment's figures in words, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

_NAMES = {
    "ap50": "AP50",
    "ap25": "AP25",
    "ap": "AP",
    "f1": "F1",
    "miou": "mIoU",
    "miou_per_image": "mIoU per image",
    "macro_f1": "macro F1",
    "damage_f1": "damage F1",
    "localization_f1": "localisation F1",
    "score": "xView2 score",
}


def figure_name(key: str) -> str:
    return _NAMES.get(key, key.replace("_", " "))


def condition_name(condition: Mapping[str, str]) -> str:
    return ", ".join(f"{axis} = {value}" for axis, value in condition.items())


def figure_table(arms: Sequence[Mapping[str, Any]], key: str) -> tuple[list[str], list[list[str]]]:
    """Return the headings and rows for one figure, without the columns that would be empty."""
    rows = [["", "runs", figure_name(key), "95% interval", "gain", "95% interval", "relative"]]
    for arm in arms:
        figure = arm["figures"][key]
        gain = figure["gain"] or {}
        forms = (
            ("{:.3f}", figure["mean"]),
            ("{0[0]:.3f} to {0[1]:.3f}", figure["interval"]),
            ("{:+.3f}", gain.get("mean")),
            ("{0[0]:+.3f} to {0[1]:+.3f}", gain.get("interval")),
            ("{:+.0%}", gain.get("relative")),
        )
        rows.append([arm["arm"], str(len(arm["seeds"])), *("" if v is None else form.format(v) for form, v in forms)])
    headings, *body = map(list, zip(*(cells for cells in zip(*rows, strict=True) if any(cells[1:])), strict=True))
    return headings, body
