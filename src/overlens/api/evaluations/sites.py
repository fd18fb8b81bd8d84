"""Evaluate a site classifier."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from overlens.api.evaluations import Render, Summary
from overlens.arrays import Floats
from overlens.engine.compute import Compute
from overlens.errors import LabelError
from overlens.labels.classed import ClassedData
from overlens.labels.spelling import class_key
from overlens.models.classifier import Classifier, choose_classes
from overlens.progress import Progress
from overlens.scoring.confusion import calibration_error, confusion, summarise
from overlens.scoring.report import confusion_table, page
from overlens.tasks.sites import View, classify_sites


def evaluate_sites(
    datasets: Sequence[ClassedData], name: str, compute: Compute, progress: Progress
) -> tuple[Summary, Render]:
    """A site with several views is scored once, on the mean of their probabilities."""
    model = Classifier(name, "classify", device=compute.device)
    classes = model.card.classes
    numbers = {class_key(each): number for number, each in enumerate(classes)}
    for dataset in datasets:
        if unknown := [each for each in dataset.counts if class_key(each) not in numbers]:
            raise LabelError(
                f"{dataset.path} has the class {unknown[0]!r}, and {model.name} knows only {', '.join(classes)}. "
                "Rename the class, or train a model on it."
            )
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    views = [
        View(scene.mosaics[0], scene.store, np.flatnonzero([bool(label) for label in scene.labels])) for scene in scenes
    ]
    sites: defaultdict[tuple[object, int], list[Floats]] = defaultdict(list)
    for view, rows, probabilities in classify_sites(views, model, compute, progress):
        scene = scenes[view]
        for row, each in zip(rows.tolist(), probabilities, strict=True):
            sites[scene.sites[row] if scene.sites else (view, row), numbers[class_key(scene.labels[row])]].append(each)
    if not sites:
        raise LabelError(f"{datasets[0].path} has no labelled site on valid imagery. Check --aoi and the labels.")

    truth, means = np.array([label for _, label in sites]), np.array([np.mean(seen, axis=0) for seen in sites.values()])
    summary = {
        "model": model.name,
        "task": "classify",
        "classes": list(classes),
        **summarise(confusion(truth, choose_classes(means, model.card.class_weights), len(classes)), classes),
        "calibration_error": calibration_error(means, truth),
        "data": [dataset.summary() for dataset in datasets],
        "notes": [note for dataset in datasets for note in dataset.notes],
    }
    lead = "Macro F1 is {macro_f1:.3f} and accuracy {accuracy:.3f}, on {labels:,} site(s).".format(**summary)
    return summary, lambda: page(model.name, lead, {"Sites by true class": confusion_table(summary)})
