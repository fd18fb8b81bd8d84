"""The tasks that can be trained. Only asking for a trainer imports torch, so bad input is refused at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from overlens.models.blender import BlenderModel
from overlens.models.classifier import Classifier
from overlens.models.dense import Model
from overlens.models.detector import Detector
from overlens.models.landcover import LandCoverModel
from overlens.models.runtime import Runnable
from overlens.schemas import Strict
from overlens.training.blender.config import BlenderConfig
from overlens.training.buildings.config import BuildingsConfig
from overlens.training.cutouts.config import ClassifierConfig
from overlens.training.detectors.config import DetectorConfig
from overlens.training.landcover.config import CoverConfig


class Trainable(NamedTuple):
    config: type[Strict]
    open_model: Callable[[str], Runnable[Any]]


TRAINABLE = {
    "buildings": Trainable(BuildingsConfig, Model),
    "damage": Trainable(ClassifierConfig, partial(Classifier, task="damage")),
    "objects": Trainable(DetectorConfig, Detector),
    "landcover": Trainable(CoverConfig, LandCoverModel),
    "classify": Trainable(ClassifierConfig, partial(Classifier, task="classify")),
    "blender": Trainable(BlenderConfig, BlenderModel),
}


def trainer_of(task: str) -> Callable[..., dict[str, Any]]:
    """Return a function of the data sets, the run, the config, the parent and the task's own options.

    It trains within the run's budget, writes the model and returns a summary.
    """
    if task == "buildings":
        from overlens.training.buildings.train import train_buildings

        return train_buildings
    if task == "objects":
        from overlens.training.detectors.train import train_objects

        return train_objects
    if task == "landcover":
        from overlens.training.landcover.train import train_landcover

        return train_landcover
    if task == "blender":
        from overlens.training.blender.train import train_blender

        return train_blender
    from overlens.training.cutouts.train import train_classifier

    return partial(train_classifier, task)
