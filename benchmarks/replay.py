"""What the benchmarks of reviewing share: xBD's disasters, graded by a model that has not seen them."""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from damage import linked
from measure import arguments

import overlens
from overlens.labels.folder_formats.xbd import xbd_labels
from overlens.labels.grades import open_graded
from overlens.models.classifier import Classifier
from overlens.progress import silent
from overlens.tasks.damage.evaluation import assess
from overlens.tasks.damage.survey import Survey

TUNED_ON = ("hurricane-florence", "hurricane-matthew")
REPORTED_ON = ("hurricane-harvey", "palu-tsunami")


class Disaster(NamedTuple):
    """Its buildings that are both labelled and observed."""

    truth: np.ndarray
    chosen: np.ndarray
    probabilities: np.ndarray
    embeddings: np.ndarray


def replay_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = arguments(description)
    parser.add_argument("--work", type=Path, required=True, help="a folder that keeps the model and the embeddings")
    parser.add_argument("--steps", type=int, default=700, help="of the training without the disasters")
    parser.add_argument("--disaster", action="append", choices=TUNED_ON + REPORTED_ON, help="by default, all")
    return parser


def left_out_model(options: argparse.Namespace) -> Path:
    if not (model := options.work / "left-out.onnx").exists():
        others = [label for label in _labels(options) if not label.name.startswith(TUNED_ON + REPORTED_ON)]
        with tempfile.TemporaryDirectory() as folder:
            overlens.train("damage", linked(others, Path(folder)), model, steps=options.steps, workers=1)
    return model


def disasters(options: argparse.Namespace) -> dict[str, Disaster]:
    return {name: _graded(name, options) for name in options.disaster or TUNED_ON + REPORTED_ON}


def _labels(options: argparse.Namespace) -> list[Path]:
    return [label for part in ("train", "post_only") for label in xbd_labels(options.data / "xbd" / part)]


def _graded(name: str, options: argparse.Namespace) -> Disaster:
    if not (file := options.work / f"{name}.npz").exists():
        model = Classifier(str(left_out_model(options)), "damage")
        with tempfile.TemporaryDirectory() as folder:
            linked([label for label in _labels(options) if label.name.startswith(name)], Path(folder))
            scenes = open_graded([folder], bands=None, gsd=None, layer=None, column=None, aoi=None)[0].scenes
            survey = Survey(model.card.framing, 1, silent)
            outcomes = assess(scenes, model, survey, None, None, model.embedding_width())
        parts = [(o.truth, o.grades.grade, o.grades.probabilities, o.grades.embeddings) for o in outcomes]
        whole = Disaster(*map(np.concatenate, zip(*parts, strict=True)))
        known = (whole.truth >= 0) & (whole.chosen >= 0)
        np.savez(file, **{field: values[known] for field, values in whole._asdict().items()})
    return Disaster(**np.load(file))
