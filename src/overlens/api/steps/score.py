"""Score a detector's boxes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from overlens.boxes import Detections
from overlens.pipeline.steps import Done, Made
from overlens.scoring.objects import Outcome, Truths, summarise

_RECALLS = np.linspace(0, 1, 101)


def scored(summary: Mapping[str, Any], headlines: Sequence[str], curve: list[float] | None = None) -> Made:
    """Return what the report takes of any task's summary."""
    figures = {key: value for key, value in summary.items() if isinstance(value, int | float)}
    return Made({"figures": figures, "headlines": headlines, "curve": curve, "notes": summary.get("notes", [])})


def score(folder: Path, found: Done) -> Made:
    with np.load(found.folder / "boxes.npz") as file:
        arrays = list(file.values())
    outcome = Outcome(Detections(*arrays[:3]), arrays[3], Truths(*arrays[4:7]), arrays[7])
    summary = summarise(outcome, found.result["classes"], {}, found.result["min_score"], arrays[8])
    # Past the last object that is found, precision is zero.
    curves = [np.append(curve[:, 1], 0)[np.searchsorted(curve[:, 0], _RECALLS)] for curve in outcome.curves().values()]
    return scored(summary | {"notes": found.result["notes"]}, ["ap50", "ap25"], np.mean(curves, axis=0).tolist())
