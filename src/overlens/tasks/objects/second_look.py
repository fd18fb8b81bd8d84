"""Let a cut-out classifier choose among the classes that a detector confuses."""

from collections.abc import Mapping, Sequence

import numpy as np

from overlens.boxes import Detections
from overlens.engine.compute import Compute
from overlens.engine.scenes import SceneRun
from overlens.errors import ModelError
from overlens.labels.boxes.families import families_of
from overlens.labels.sites import FALSE_DETECTION
from overlens.labels.spelling import class_numbers
from overlens.labels.store import ShapeStore
from overlens.models.classifier import Classifier
from overlens.progress import Progress
from overlens.tasks.objects.labels import shapes_of
from overlens.tasks.sites import View, classify_sites


class SecondLook:
    """With a hierarchy, a box stays in the family that the detector gave it. `classes` starts with the detector's."""

    def __init__(self, model: str, detected: Sequence[str], hierarchy: Mapping[str, str], compute: Compute) -> None:
        self._model, self._compute = Classifier(model, "classify", device=compute.device), compute
        known = self._model.card.classes
        self._real = np.array([name != FALSE_DETECTION for name in known])
        new = self._real & (class_numbers(known, detected) < 0)
        self.classes = (*detected, *(name for name, added in zip(known, new, strict=True) if added))
        self._numbers = class_numbers(known, self.classes)
        family = np.array(
            list(families_of(self.classes, hierarchy).values()) if hierarchy else [""] * len(self.classes)
        )
        self._allowed = (family[: len(detected), None] == family[self._numbers]) & self._real
        if not hierarchy and not new.any():  # a class that the classifier never learnt is not renamed
            self._allowed[class_numbers(detected, known) < 0] = False
        if not self._allowed.any():
            raise ModelError(f"{model} knows no class in the detector's families. Check --hierarchy and the model.")

    def __call__(self, scenes: Mapping[SceneRun, Detections], progress: Progress) -> dict[SceneRun, Detections]:
        """Rename the boxes, and lower each score by the chance that its box holds nothing."""
        renamed = {run: Detections(*(column.copy() for column in found)) for run, found in scenes.items()}
        runs = [run for run, found in scenes.items() if len(found.scores)]
        stores = (ShapeStore.of(shapes_of(scenes[run].boxes, run.grid), run.grid.crs) for run in runs)
        views = [View(run.mosaic, store, np.arange(len(store))) for run, store in zip(runs, stores, strict=True)]
        for view, rows, probabilities in classify_sites(views, self._model, self._compute, progress):
            _, scores, classes = renamed[runs[view]]
            odds = probabilities * self._model.card.class_weights * self._allowed[classes[rows]]
            classes[rows] = np.where(odds.any(axis=1), self._numbers[odds.argmax(axis=1)], classes[rows])
            scores[rows] *= np.where(odds.any(axis=1), probabilities[:, self._real].sum(axis=1).clip(max=1), 1)
        return renamed
