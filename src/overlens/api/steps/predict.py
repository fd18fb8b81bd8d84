"""Run a detector on the test images."""

from pathlib import Path

import numpy as np

from overlens.api.evaluations.objects import detect_on_labelled
from overlens.api.steps.data import opened
from overlens.engine.compute import Compute
from overlens.pipeline.steps import Done, Made
from overlens.progress import silent
from overlens.tasks.objects.results import own_pixels


def predict(folder: Path, model: Done, test: Done, device: str) -> Made:
    outcome, search, _, notes = detect_on_labelled(
        opened(test), str(model.folder / "model.onnx"), silent, tile=None, compute=Compute(1, device)
    )
    scales = np.array([own_pixels(run) for run in search.runs])
    np.savez(folder / "boxes.npz", *outcome.found, outcome.found_scenes, *outcome.true, outcome.true_scenes, scales)
    return Made({"classes": search.classes, "min_score": search.model.card.thresholds.score, "notes": notes})
