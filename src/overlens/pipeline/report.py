"""The last step: an experiment's figures, pooled, and a page that shows them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from overlens.pipeline.checks import require_known
from overlens.pipeline.results import pool
from overlens.pipeline.steps import Made
from overlens.pipeline.wording import condition_name, figure_name, figure_table
from overlens.scoring.charts import line_chart, spread_chart
from overlens.scoring.report import table, titled_page

_LEAD = (
    "Each figure is the mean over repeats with different seeds. Intervals are Student's, and show how much training "
    "varies: they say nothing of other test images. A gain is over the first arm, between repeats of the same seed. "
    "No test image was found among the training images or the backgrounds."
)


def report(folder: Path, title: str, figures: Sequence[str], trials: Sequence[dict[str, Any]]) -> Made:
    """Each trial has its `condition`, `arm`, `seed`, `score` and `trainings`, and its `data` by role."""
    runs = [trial | trial["score"].result | {"budget": _budget(trial)} for trial in trials]
    chosen = figures or runs[0]["headlines"]
    for run in runs:
        require_known(chosen, run["figures"])
    groups = pool(runs, chosen)
    sections = {}
    for group in groups:
        name, arms = condition_name(group["condition"]), group["arms"]
        sections[name or "Results"] = _results(arms, chosen)
        keys = list(arms[0]["budget"])
        sections[f"The budget of one run{name and f', with {name}'}"] = table(
            ["", *(key.replace("_", " ").replace("cpu", "CPU") for key in keys)],
            [[arm["arm"], *(f"{arm['budget'][key]:,g}" for key in keys)] for arm in arms],
        )
    (folder / "report.html").write_text(titled_page(title, _LEAD, sections), encoding="utf-8")
    notes = dict.fromkeys(note for run in runs for note in run["notes"])
    return Made({"figures": list(chosen), "results": groups, "notes": list(notes)})


def _budget(trial: dict[str, Any]) -> dict[str, float]:
    images = {
        f"{role}_images": trial["data"][role].result["images"] if role in trial["data"] else 0
        for role in ("real", "synthetic", "negative", "test")
    }
    return images | {
        "real_labels": trial["data"]["real"].result["labels"],
        "steps": sum(done.result["steps"] for done in trial["trainings"]),
        "training_cpu_seconds": sum(done.cpu_seconds for done in trial["trainings"]),
    }


def _results(arms: Sequence[dict[str, Any]], figures: Sequence[str]) -> str:
    markup = "<br>".join(table(*figure_table(arms, key)) for key in figures)
    chief = {arm["arm"]: arm["figures"][figures[0]] for arm in arms}
    spreads = {name: (figure["values"], figure["interval"]) for name, figure in chief.items()}
    if all(max(values) <= 1 for values, _ in spreads.values()):  # the chart is for shares
        markup += "<br>" + spread_chart(spreads, "Arm", f"{figure_name(figures[0])} of each repeat")
    curves = {
        f"{arm['arm']} ({chief[arm['arm']]['mean']:.2f})": np.column_stack([np.linspace(0, 1, len(curve)), curve])
        for arm in arms
        if (curve := arm["precision_at_recall"])
    }
    return markup + (line_chart(curves, "Recall", "Mean precision at IoU 0.5") if curves else "")
