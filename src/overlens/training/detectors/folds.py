"""Train detectors that each leave a part of the labels out."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import shapely
import timm

from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.models.detector import Detector
from overlens.progress import Progress
from overlens.training.detectors.config import DetectorConfig, DetectorNetworkConfig
from overlens.training.detectors.train import train_detector
from overlens.training.parents import stored_design
from overlens.training.run import Run
from overlens.training.split import shuffled

FOLDS = 3
_TRAINING_SHARE = 0.9  # of each fold's time; the rest is for running its model


def train_folds(
    datasets: Sequence[BoxData],
    like: Detector,
    folder: Path,
    *,
    inherit: bool,
    deadline: float,
    workers: int | None,
    progress: Progress,
) -> Iterator[tuple[Path, list[BoxScene]]]:
    """Yield each fold's model, and the scenes or parts of scenes that it has not seen.

    The models have the design of `like`, and with `inherit` start from its weights.
    """
    encoder = like.card.network.get("encoder")
    pretrained = encoder is None or timm.is_model_pretrained(encoder)
    config = DetectorConfig.model_validate(
        {"network": stored_design(DetectorNetworkConfig, like) | {"pretrained": pretrained}}
    )
    places = sorted({scene.place for dataset in datasets for scene in dataset.scenes}, key=shuffled)
    labelled = {scene.place for dataset in datasets for scene in dataset.scenes if scene.classes}
    places.sort(key=lambda place: place in labelled)  # so that each fold gets its share of those
    fold_of = {place: number % FOLDS for number, place in enumerate(places)} if len(labelled) >= 2 * FOLDS else {}
    for fold in range(FOLDS):
        parts = {scene: _split(scene, fold, fold_of) for dataset in datasets for scene in dataset.scenes}
        seen = [replace(d, scenes=[part for scene in d.scenes if (part := parts[scene][0])]) for d in datasets]
        now, path = time.monotonic(), folder / str(fold) / "model.onnx"
        path.parent.mkdir()
        run = Run(path, None, now + _TRAINING_SHARE * (deadline - now) / (FOLDS - fold), 0, workers, progress, "auto")
        train_detector(seen, run, config, like if inherit else None, {}, presume_empty=False)
        yield path, [unseen for _, unseen in parts.values() if unseen]


def _split(scene: BoxScene, fold: int, fold_of: dict[str, int]) -> tuple[BoxScene | None, BoxScene | None]:
    """Leave out whole places or, if there are few, a strip of each scene with a third of its labels."""
    if fold_of:
        return (None, scene) if fold_of[scene.place] == fold else (scene, None)
    west, south, east, north = scene.mosaic.bounds
    middles = sorted(shapely.get_x(shapely.centroid(scene.boxes)) - 1e-7 * (east - west)) or [west]  # none on an edge
    edges = [west, *(middles[len(middles) * i // FOLDS] for i in range(1, FOLDS)), east]
    strip = shapely.box(edges[fold], south, edges[fold + 1], north).buffer(0)
    labelled = shapely.box(west, south, east, north) if scene.region is None else scene.region
    return replace(scene, region=labelled - strip), replace(scene, region=labelled & strip)
