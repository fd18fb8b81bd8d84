"""Train a footprint model, from labelled scenes to a checked model file."""

import logging
import math
import tempfile
import time
from collections.abc import Callable, Sequence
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
from overlens.training.config import Config, TrainingConfig
from overlens.training.crops import Batch, Cropper
from overlens.training.export import export, fixed_window, load_weights
from overlens.training.interrupt import catching_interrupt
from overlens.training.loop import Budget, Schedule, fit
from overlens.training.networks import build_network, workable_crop
from overlens.training.objective import DenseObjective
from overlens.training.prepare import Example, prepare
from overlens.training.provenance import draft_card
from overlens.training.split import draw_shares, hold_out
from overlens.training.validation import Validation

log = logging.getLogger(__name__)

_CHANNEL_WEIGHTS = (1.0, 0.5, 0.25)
_LEARNING_RATE, _FINE_TUNING_RATE = 2e-3, 7e-4
_PREPARING_SHARE = 0.3  # of the time, at most
_VALIDATION_PX_A_STEP, _VALIDATION_PX_A_SECOND, _MAX_VALIDATION_PX = 10_000, 50_000, 24_000_000
_EXIT_SECONDS = 3  # for Python to start and to unload torch, which --minutes also covers


def train_buildings(
    datasets: Sequence[Dataset],
    path: Path,
    *,
    config: Config,
    parent: Model | None,
    steps: int | None,
    deadline: float,
    seed: int,
    workers: int | None,
    progress: Progress,
) -> dict[str, Any]:
    """Train for `steps` or else until `deadline`, write the model to `path`, and return a summary."""
    torch.manual_seed(seed)
    torch.set_num_threads(workers or torch.get_num_threads())
    network, design = _starting_network(config, parent)
    started = time.monotonic()
    card = draft_card(datasets, config, design, fixed_window(network), parent.card if parent else None)
    # A trial, so that a network that cannot be exported fails now. It also shows how much time to keep back.
    export(network, card, path, np.zeros((288, 288, 3), dtype=np.uint8))
    settings = config.training.model_copy(update={"crop": workable_crop(network, config.training.crop, card.window)})
    deadline -= time.monotonic() - started + _EXIT_SECONDS

    with tempfile.TemporaryDirectory(prefix="chips-", dir=path.parent, ignore_cleanup_errors=True) as folder:
        seconds = deadline - time.monotonic()
        examples = _prepare(datasets, card, Path(folder), _PREPARING_SHARE * seconds, progress)
        affordable = steps * _VALIDATION_PX_A_STEP if steps else seconds * _VALIDATION_PX_A_SECOND
        training, held_out = hold_out(examples, min(affordable, _MAX_VALIDATION_PX))
        validation, budget = Validation(held_out, card), Budget(steps, deadline)

        def check(averaged: nn.Module, spent: float) -> None:
            validation(averaged, spent)
            if validation.enough:  # leave time for the last check and for tuning
                budget.deadline = deadline - min(5 * validation.seconds, 0.2 * seconds)

        with catching_interrupt() as interrupt:
            if parent and validation.enough:
                check(network.eval(), 0)  # training must beat the model it starts from
            rate = settings.learning_rate or (_FINE_TUNING_RATE if parent else _LEARNING_RATE)
            steps_taken = fit(
                network,
                draw=_batches(training, examples, validation.all_labels_from, card, settings, seed),
                objective=DenseObjective(
                    config.loss.pixel, config.loss.overlap, _CHANNEL_WEIGHTS, settings.label_slack_px
                ),
                check=check,
                schedule=Schedule(rate, settings.weight_decay, validation.checks),
                budget=budget,
                report=lambda spent: progress("Training", spent, 1),
                interrupt=interrupt,
            )
            network.load_state_dict(validation.weights)
            thresholds = validation.tuned_thresholds(-math.inf if interrupt.is_set() else deadline - validation.seconds)
            scores = {"validation": validation.counts.summary(interval=True)} if validation.counts else {}
            card = card.model_copy(update={"thresholds": thresholds, "scores": scores})
            difference = export(network, card, path, np.array(examples[0].chip.load().pixels))
    return {
        "steps": steps_taken,
        "interrupted": interrupt.is_set(),
        "kept_at": validation.kept_at,
        "validation": scores.get("validation"),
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


def _prepare(
    datasets: Sequence[Dataset], card: Card, folder: Path, seconds: float, progress: Progress
) -> list[Example]:
    examples, all_ready = prepare(datasets, card.scale, card.window, folder, time.monotonic() + seconds, progress)
    if not any(len(example.chip.objects) for example in examples):
        raise LabelError(f"{datasets[0].path} has no labelled building on valid imagery. Check the labels.")
    if not all_ready:
        log.warning("There was time to prepare only part of the imagery. Raise --minutes to use it all.")
    return examples


def _batches(
    first: list[Example], later: list[Example], switch_at: float, card: Card, settings: TrainingConfig, seed: int
) -> Callable[[float], Batch]:
    """Return a function that draws from `first` until `switch_at` of the budget is spent, and then from `later`."""
    as_input = partial(normalise, mean=card.mean, std=card.std)
    cropper = Cropper(settings.crop, settings.batch, card.scale[:2], settings.colour, as_input, encode)
    early, late = (([example.chip for example in pool], draw_shares(pool, settings.balance)) for pool in (first, later))
    rng = np.random.default_rng(seed)
    return lambda spent: cropper.draw(*(early if spent < switch_at else late), rng)
