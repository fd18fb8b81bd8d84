"""Train a footprint model, from labelled scenes to a checked model file."""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from overlens.arrays import Pixels
from overlens.errors import LabelError
from overlens.labels.dataset import Dataset
from overlens.models.card import DenseCard
from overlens.models.dense import Model, dense_input
from overlens.tasks.buildings.targets import CHANNELS
from overlens.training.buildings.card import draft_card
from overlens.training.buildings.config import BuildingsConfig
from overlens.training.buildings.crops import Cropper
from overlens.training.buildings.objective import DenseObjective
from overlens.training.buildings.prepare import Outlined, prepare
from overlens.training.buildings.teachers import Teachers
from overlens.training.buildings.validation import Validation
from overlens.training.decoders import build_decoder, geometry
from overlens.training.export import export, fixed_window, load_weights
from overlens.training.interrupt import catching_interrupt
from overlens.training.lessons import Lessons
from overlens.training.networks import rewire_head, rewire_stem, workable_crop
from overlens.training.parents import inherited_design
from overlens.training.run import Run
from overlens.training.split import draw_shares, hold_out

_FITTING_SECONDS = 5  # for the filter's trees


def train_buildings(
    datasets: Sequence[Dataset], run: Run, config: BuildingsConfig, parent: Model | None, teachers: Sequence[Model] = ()
) -> dict[str, Any]:
    """Train within the run's budget, write the model, and return a summary."""
    design = inherited_design(config.network, parent)
    network = build_decoder("buildings", design, len(CHANNELS), pretrained=config.network.pretrained and not parent)
    taught_by = [model.card for model in teachers]
    shape = geometry(network)
    card = draft_card(
        datasets, config, design, parent.card if parent else None, taught_by, stride=shape.stride, halo=shape.halo
    )
    inherited = parent.card.bands if parent else card.bands[:3]
    if parent:
        rewire_stem(network, card.bands[:3], inherited)
        rewire_head(network, len(CHANNELS), _channels(parent.card))
        load_weights(network, parent.path)
    rewire_stem(network, inherited, card.bands)
    rewire_head(network, _channels(parent.card) if parent else len(CHANNELS), _channels(card))
    with run.trial():
        card = card.model_copy(update={"window": fixed_window(network, len(card.bands))})
        export(network, card, run.path, np.zeros((1, 1, len(card.bands)), dtype=np.uint8))
        crop = workable_crop(network, config.training.crop, card.window, len(card.bands))
    Teachers(teachers).require_fit(card, crop)
    settings, loss = config.training, config.loss
    cropper = Cropper(
        crop,
        settings.batch,
        card.scale[:2],
        partial(dense_input, card),
        settings.colour,
        settings.slant,
        loss.small,
        Teachers(teachers) if teachers else None,
    )

    examples = prepare(datasets, card.scale, card.window, run)
    if not any(len(example.chip.objects) for example in examples):
        raise LabelError(f"{datasets[0].path} has no labelled building on valid imagery. Check the labels.")
    training, held_out = hold_out(examples, run.validation_pixels())
    validation = Validation(held_out, card)
    filtering = settings.filter and validation.enough
    run.deadline -= _FITTING_SECONDS * filtering
    early, late = (([e.sample for e in part], draw_shares(part, settings.balance)) for part in (training, examples))
    outcome = run.fit(
        network,
        Lessons(
            lambda on_all, rng: cropper.draw(*(late if on_all else early), rng),
            DenseObjective(loss.pixel, loss.overlap, (1, loss.edge, loss.contact), settings.label_slack_px),
        ),
        validation,
        learning_rate=settings.rate(fine_tuning=parent is not None),
        weight_decay=settings.weight_decay,
        must_beat_start=parent is not None,
        closing_checks=10,  # the last one, tuning and the filter
    )
    with catching_interrupt():
        thresholds = validation.tuned_thresholds(
            -math.inf if outcome["interrupted"] else run.deadline - validation.seconds
        )
        forest = None
        if filtering and not outcome["interrupted"] and time.monotonic() < run.deadline + _FITTING_SECONDS:
            thresholds, forest = validation.filtered(network.eval(), training, thresholds, run.deadline)
        scores = {"validation": validation.counts.summary(interval=True)} if validation.counts else {}
        card = card.model_copy(update={"thresholds": thresholds, "filter": forest, "scores": scores})
        difference = export(network, card, run.path, _as_checked(examples[0], card))
    return outcome | {
        "validation": scores.get("validation"),
        "thresholds": thresholds.model_dump(),
        "filter": forest is not None,
        "look": card.takes_look,
        "offsets": card.offsets,
        "gsd": card.gsd.model_dump(),
        "licence": card.licence,
        "export_difference": difference,
    }


def _channels(card: DenseCard) -> int:
    return len(CHANNELS) + 2 * card.offsets


def _as_checked(example: Outlined, card: DenseCard) -> Pixels:
    """Return a chip's pixels with zeros, which stand for an unknown look, in any bands that it lacks."""
    pixels = example.chip.load().pixels
    return np.pad(pixels, ((0, 0), (0, 0), (0, len(card.bands) - pixels.shape[2])))
