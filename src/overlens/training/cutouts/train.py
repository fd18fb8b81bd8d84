"""Train a damage or site classifier, from labelled scenes to a checked model file."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from overlens.engine.keys import key_of
from overlens.engine.workers import core_count
from overlens.errors import LabelError
from overlens.labels.classed import ClassedData
from overlens.models.card import ClassifierCard
from overlens.models.classifier import Classifier
from overlens.models.inputs import normalise
from overlens.training.cutouts.card import draft_card
from overlens.training.cutouts.config import ClassifierConfig
from overlens.training.cutouts.network import CutoutNetwork, WithEmbedding, build_classifier
from overlens.training.cutouts.prepare import prepare
from overlens.training.cutouts.samples import Batch, Batcher, Pool
from overlens.training.cutouts.validation import Validation, hold_out
from overlens.training.devices import Forward
from overlens.training.export import export_classifier, load_weights
from overlens.training.lessons import Lessons
from overlens.training.parents import inherited_design
from overlens.training.run import Run

_VALIDATION_A_STEP, _VALIDATION_A_SECOND, _MAX_VALIDATION = 2, 12, 5000
_MIN_VALIDATION = 50


def train_classifier(
    task: str, datasets: Sequence[ClassedData], run: Run, config: ClassifierConfig, parent: Classifier | None
) -> dict[str, Any]:
    """Train within the run's budget, write the model, and return a summary."""
    design = inherited_design(config.network, parent)
    card = draft_card(task, datasets, config, design, parent.card if parent else None)
    network = build_classifier(
        design, card.bands, len(card.classes), pretrained=config.network.pretrained and not parent
    )
    if parent:
        _inherit(network, card, parent)
    side, settings = card.framing.side, config.training
    with run.trial():
        export_classifier(WithEmbedding(network), card, run.path, np.zeros((side, side, len(card.bands)), np.uint8))

    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    file = run.path.with_name("cutouts")
    samples = prepare(scenes, card, file, run.workers or core_count(), run.progress, run.preparing_limit())
    with file.open("rb") as stream:
        pixels = hashlib.file_digest(stream, "sha256").hexdigest()
    run.depend_on(key_of(pixels, [sample[1:] for sample in samples]).encode())  # all but the path
    if len({sample.label for sample in samples}) < 2:
        raise LabelError(f"{datasets[0].path} has labels of fewer than two classes on visible ground. Check them.")
    affordable = run.affordable(_VALIDATION_A_STEP, _VALIDATION_A_SECOND)
    training, held_out = hold_out(samples, min(max(affordable, _MIN_VALIDATION), _MAX_VALIDATION))
    as_input = partial(normalise, mean=card.mean, std=card.std)
    batcher = Batcher(side, settings.batch, settings.colour, task == "damage", as_input)
    validation = Validation(held_out, batcher)
    early, late = (Pool(part, len(card.classes), settings.balance) for part in (training, samples))

    outcome = run.fit(
        network,
        Lessons(lambda on_all, rng: batcher.draw(late if on_all else early, rng), _loss),
        validation,
        learning_rate=settings.rate(fine_tuning=parent is not None),
        weight_decay=settings.weight_decay,
        must_beat_start=parent is not None and parent.card.classes == card.classes,
    )
    for tensor in network.head.parameters():
        tensor.data /= validation.temperature
    weights = validation.class_weights(np.bincount([s.label for s in samples], minlength=len(card.classes)).tolist())
    scores = validation.summary(card.classes, weights)
    card = card.model_copy(update={"class_weights": weights, "scores": {"validation": scores} if scores else {}})
    return outcome | {
        "validation": scores,
        "classes": list(card.classes),
        "bands": list(card.bands),
        "cutouts": len(samples),
        "gsd": card.gsd.model_dump(),
        "licence": card.licence,
        "export_difference": export_classifier(WithEmbedding(network), card, run.path, batcher.plain(samples[0])),
    }


def _loss(forward: Forward, batch: Batch, spent: float) -> Tensor:
    # With the oversampling added here, the network itself learns the odds that the classes really have.
    logits = forward(batch.images)
    shifts, labels = (torch.as_tensor(each, device=logits.device) for each in (batch.log_oversampling, batch.labels))
    return functional.cross_entropy(logits + shifts, labels)


def _inherit(network: CutoutNetwork, card: ClassifierCard, parent: Classifier) -> None:
    """Take the parent's weights, and of its last layer the classes that both have."""
    head, network.head = network.head, nn.Linear(network.head.in_features, len(parent.card.classes))
    load_weights(network, parent.path)
    for new, name in enumerate(card.classes):
        if name in parent.card.classes:
            old = parent.card.classes.index(name)
            head.weight.data[new], head.bias.data[new] = network.head.weight[old], network.head.bias[old]
    network.head = head
