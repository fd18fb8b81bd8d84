"""Train a footprint model, from labelled scenes to a checked model file."""

import logging
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from overlens.errors import LabelError, ModelError
from overlens.labels.dataset import Dataset
from overlens.models.card import Card
from overlens.models.runtime import Model, normalise
from overlens.progress import Progress
from overlens.tasks.buildings.targets import CHANNELS, encode
from overlens.training.config import Config
from overlens.training.crops import Batch, Cropper
from overlens.training.export import export, fixed_window, load_weights
from overlens.training.loop import Budget, Outcome, Schedule, fit
from overlens.training.networks import build_network
from overlens.training.objective import DenseObjective
from overlens.training.prepare import Example, prepare
from overlens.training.provenance import draft_card
from overlens.training.split import draw_shares, hold_out
from overlens.training.validation import Validation

log = logging.getLogger(__name__)

_CHANNEL_WEIGHTS = (1.0, 0.5, 0.25)
_LEARNING_RATE, _FINE_TUNING_RATE = 2e-3, 7e-4
_PREPARING_SHARE = 0.3  # of the time, at most
_VALIDATION_PX = {"per step": 10_000, "per second": 50_000, "most": 24_000_000}


def train_buildings(
    datasets: Sequence[Dataset],
    path: Path,
    *,
    config: Config,
    parent: Model | None,
    steps: int | None,
    deadline: float,
    seed: int,
    progress: Progress,
) -> dict[str, Any]:
    """Train for `steps` or else until `deadline`, write the model to `path`, and return a summary."""
    torch.manual_seed(seed)
    network, design = _starting_network(config, parent)
    started = time.monotonic()
    card = draft_card(datasets, config, design, fixed_window(network), parent.card if parent else None)
    # Exporting takes a few times as long as that trial did, and the process needs a moment to end.
    deadline -= 3 * (time.monotonic() - started) + 2
    seconds = deadline - time.monotonic()

    with tempfile.TemporaryDirectory(prefix="chips-", dir=path.parent, ignore_cleanup_errors=True) as folder:
        ready_by = time.monotonic() + _PREPARING_SHARE * seconds
        examples, all_ready = prepare(datasets, card.scale, Path(folder), ready_by, progress)
        if not any(len(example.chip.objects) for example in examples):
            raise LabelError(f"{datasets[0].path} has no labelled building on valid imagery. Check the labels.")
        if not all_ready:
            log.warning("There was time to prepare only part of the imagery. Raise --minutes to use it all.")

        affordable = steps * _VALIDATION_PX["per step"] if steps else seconds * _VALIDATION_PX["per second"]
        training, held_out = hold_out(examples, min(affordable, _VALIDATION_PX["most"]))
        validation = Validation(held_out, card)
        rate = config.training.learning_rate or (_FINE_TUNING_RATE if parent else _LEARNING_RATE)
        schedule = Schedule(rate, config.training.weight_decay, validation.checks)
        if parent and validation.enough:
            validation(network.eval(), 0)  # training must beat the model it starts from
        budget = Budget(steps, deadline)
        outcome = _fit(network, card, config, (training, examples), validation, schedule, budget, seed, progress)

        network.load_state_dict(validation.weights)
        thresholds = validation.tuned_thresholds(deadline)
        scores = validation.counts.summary(interval=True) if validation.counts else None
        card = card.model_copy(update={"thresholds": thresholds, "scores": {"validation": scores} if scores else {}})
        difference = export(network, card, path, np.array(examples[0].chip.load().pixels))
    return {
        "steps": outcome.steps,
        "interrupted": outcome.interrupted,
        "validation": scores,
        "few_labels": not validation.enough,
        "thresholds": thresholds.model_dump(),
        "gsd": card.gsd.model_dump(),
        "licence": card.licence,
        "export_difference": difference,
    }


def _starting_network(config: Config, parent: Model | None) -> tuple[nn.Module, dict[str, Any]]:
    design = config.network.model_dump(exclude={"pretrained"})
    if parent is None:
        return build_network(design, len(CHANNELS), pretrained=config.network.pretrained), design
    inherited = parent.card.network
    if any(design[key] != inherited[key] for key in config.network.model_fields_set - {"pretrained"}):
        raise ModelError(f"{parent.name} is {inherited}, but the config asks for {design}. Drop --from or [network].")
    network = build_network(inherited, len(CHANNELS), pretrained=False)
    load_weights(network, parent.path)
    return network, inherited


def _fit(
    network: nn.Module,
    card: Card,
    config: Config,
    pools: tuple[list[Example], list[Example]],
    validation: Validation,
    schedule: Schedule,
    budget: Budget,
    seed: int,
    progress: Progress,
) -> Outcome:
    """`pools` are the examples without the held-out places, and with them."""
    settings = config.training
    prepared = partial(normalise, mean=card.mean, std=card.std)
    cropper = Cropper(settings.crop, settings.batch, card.scale[:2], settings.colour, prepared, encode)
    without, with_held_out = (([e.chip for e in pool], draw_shares(pool, settings.balance)) for pool in pools)
    rng = np.random.default_rng(seed)

    def draw(spent: float) -> Batch:
        # The loader runs a step ahead, so the switch goes by `spent` alone and runs can be repeated.
        return cropper.draw(*(with_held_out if spent >= validation.all_labels_from else without), rng)

    deadline = budget.deadline

    def check(averaged: nn.Module, spent: float) -> None:
        validation(averaged, spent)
        if validation.enough:  # leave time for the last check and for tuning
            budget.deadline = deadline - min(5 * validation.seconds, 0.2 * (deadline - budget.started))

    return fit(
        network,
        draw=draw,
        objective=DenseObjective(config.loss.pixel, config.loss.overlap, _CHANNEL_WEIGHTS, settings.label_slack_px),
        check=check,
        schedule=schedule,
        budget=budget,
        report=lambda spent: progress("Training", spent, 1),
    )
