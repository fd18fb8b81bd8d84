"""Train a footprint model, from labelled scenes to a checked model file."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from overlens.errors import LabelError
from overlens.labels.dataset import Dataset
from overlens.models.card import DenseCard
from overlens.models.dense import Model
from overlens.models.runtime import normalise
from overlens.tasks.buildings.targets import CHANNELS, encode
from overlens.training.buildings.objective import DenseObjective
from overlens.training.buildings.prepare import Outlined, prepare
from overlens.training.buildings.validation import Validation
from overlens.training.config import Config, TrainingConfig, inherited_design
from overlens.training.crops import Batch, Cropper
from overlens.training.export import export, fixed_window, load_weights
from overlens.training.interrupt import catching_interrupt
from overlens.training.networks import build_network, rewire_stem, workable_crop
from overlens.training.provenance import draft_card
from overlens.training.run import Run
from overlens.training.split import draw_shares, hold_out

_CHANNEL_WEIGHTS = (1.0, 0.5, 0.25)
_LEARNING_RATE, _FINE_TUNING_RATE = 2e-3, 7e-4


def train_buildings(datasets: Sequence[Dataset], run: Run, config: Config, parent: Model | None) -> dict[str, Any]:
    """Train within the run's budget, write the model, and return a summary."""
    design = inherited_design(config.network, parent)
    network = build_network(design, len(CHANNELS), pretrained=config.network.pretrained and not parent)
    card = draft_card(datasets, config, design, parent.card if parent else None)
    inherited = parent.card.bands if parent else card.bands[:3]
    if parent:
        rewire_stem(network, card.bands[:3], inherited)
        load_weights(network, parent.path)
    rewire_stem(network, inherited, card.bands)
    with run.trial():
        card = card.model_copy(update={"window": fixed_window(network, len(card.bands))})
        export(network, card, run.path, np.zeros((1, 1, len(card.bands)), dtype=np.uint8))
        crop = workable_crop(network, config.training.crop, card.window, len(card.bands))
    settings = config.training.model_copy(update={"crop": crop})

    examples = prepare(datasets, card.scale, card.window, run)
    if not any(len(example.chip.objects) for example in examples):
        raise LabelError(f"{datasets[0].path} has no labelled building on valid imagery. Check the labels.")
    training, held_out = hold_out(examples, run.validation_pixels())
    validation = Validation(held_out, card)
    outcome = run.fit(
        network,
        draw=_batches(training, examples, validation.all_labels_from, card, settings),
        objective=DenseObjective(config.loss.pixel, config.loss.overlap, _CHANNEL_WEIGHTS, settings.label_slack_px),
        validation=validation,
        learning_rate=settings.learning_rate or (_FINE_TUNING_RATE if parent else _LEARNING_RATE),
        weight_decay=settings.weight_decay,
        must_beat_start=parent is not None,
        closing_checks=5,  # the last one, and tuning
    )
    with catching_interrupt():
        thresholds = validation.tuned_thresholds(
            -math.inf if outcome["interrupted"] else run.deadline - validation.seconds
        )
        scores = {"validation": validation.counts.summary(interval=True)} if validation.counts else {}
        card = card.model_copy(update={"thresholds": thresholds, "scores": scores})
        difference = export(network, card, run.path, np.array(examples[0].chip.load().pixels))
    return outcome | {
        "validation": scores.get("validation"),
        "thresholds": thresholds.model_dump(),
        "gsd": card.gsd.model_dump(),
        "licence": card.licence,
        "export_difference": difference,
    }


def _batches(
    first: list[Outlined], later: list[Outlined], switch_at: float, card: DenseCard, settings: TrainingConfig
) -> Callable[[float, np.random.Generator], Batch]:
    """Return a function that draws from `first` until `switch_at` of the budget is spent, and then from `later`."""
    as_input = partial(normalise, mean=card.mean, std=card.std)
    cropper = Cropper(settings.crop, settings.batch, card.scale[:2], settings.colour, as_input, encode)
    early, late = (([example.chip for example in pool], draw_shares(pool, settings.balance)) for pool in (first, later))
    return lambda spent, rng: cropper.draw(*(early if spent < switch_at else late), rng)
