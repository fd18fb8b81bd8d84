"""Predict and score in one, for the tasks whose predictions are too large to keep."""

from pathlib import Path

from overlens.api.evaluations import HEADLINES, Evaluator
from overlens.api.steps.data import labelled
from overlens.api.steps.score import scored
from overlens.engine.compute import Compute
from overlens.pipeline.steps import Done, Made
from overlens.progress import silent


def evaluate(folder: Path, task: str, model: Done, test: Done, device: str) -> Made:
    summary, _ = Evaluator(task, labelled(test), Compute(1, device), silent)(str(model.folder / "model.onnx"))
    return scored(summary, HEADLINES[task])
