"""What the benchmarks of reviewing share: xBD's disasters, graded by a model that has not seen them."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from damage import linked
from measure import arguments

import overlens
from overlens.engine.compute import Compute
from overlens.imagery.ground import WGS84, metres_per_unit
from overlens.labels.folder_formats.xbd import xbd_labels
from overlens.labels.grades import open_graded
from overlens.labels.vectors import repair
from overlens.models.classifier import Classifier, choose_classes
from overlens.models.head import HeadFile
from overlens.progress import silent
from overlens.review.fitting import probabilities_of
from overlens.review.regrading import refit_scene
from overlens.review.surroundings import Surroundings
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
    places: np.ndarray  # in metres

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.truth))

    def refitted(self, model: HeadFile, picks: np.ndarray) -> list["Disaster"]:
        """Return it as `refit` regrades it after these reviews, and as the model that is saved would grade it."""
        around = Surroundings(self.places, self.rows)
        head, local = refit_scene(self.embeddings, model.head, around, picks, self.truth[picks], self.rows)
        alone = probabilities_of(self.embeddings, head)
        return [
            self._replace(chosen=choose_classes(chances, model.card.class_weights), probabilities=chances)
            for chances in (alone if local is None else local, alone)
        ]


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
        labels = {label.stem: label for label in _labels(options) if label.name.startswith(name)}
        with tempfile.TemporaryDirectory() as folder:
            linked(list(labels.values()), Path(folder))
            scenes = open_graded([folder], bands=None, gsd=None, layer=None, column=None, aoi=None)[0].scenes
            survey = Survey(model.card.framing, Compute(1), silent)
            outcomes = assess(scenes, model, survey, None, None, model.embedding_width())
        parts = [(o.truth, o.grades.grade, o.grades.probabilities, o.grades.embeddings) for o in outcomes]
        degrees = np.concatenate([_degrees(labels[f"{scene.place}_post_disaster"]) for scene in scenes])
        places = degrees * metres_per_unit(WGS84, degrees[:1])
        whole = Disaster(*map(np.concatenate, zip(*parts, strict=True)), places)
        known = (whole.truth >= 0) & (whole.chosen >= 0)
        np.savez(file, **{field: values[known] for field, values in whole._asdict().items()})
    return Disaster(**np.load(file))


def _degrees(label: Path) -> np.ndarray:
    """The images have no georeference, but their labels give each building in degrees too."""
    features = json.loads(label.read_bytes())["features"]
    pixels, degrees = (shapely.from_wkt([f["wkt"] for f in features[kind]], "fix") for kind in ("xy", "lng_lat"))
    return shapely.get_coordinates(shapely.centroid(degrees[repair(pixels)[1]])) if len(pixels) else np.empty((0, 2))
