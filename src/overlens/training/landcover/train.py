"""Train a land-cover model, from labelled scenes to a checked model file."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from overlens.errors import LabelError
from overlens.labels.cover.dataset import CoverData
from overlens.labels.spelling import class_numbers
from overlens.models.card import LandCoverCard
from overlens.models.inputs import normalise
from overlens.models.landcover import LandCoverModel
from overlens.training.decoders import build_decoder, geometry
from overlens.training.devices import Forward
from overlens.training.export import export_landcover, fixed_window, load_weights
from overlens.training.landcover.card import draft_card
from overlens.training.landcover.config import CoverConfig
from overlens.training.landcover.crops import Batch, CoverCropper
from overlens.training.landcover.losses import point_loss
from overlens.training.landcover.prepare import prepare
from overlens.training.landcover.schedule import Phases
from overlens.training.landcover.validation import Validation
from overlens.training.lessons import Lessons
from overlens.training.loop import linear_decay
from overlens.training.networks import last_layer, rewire_stem, workable_crop
from overlens.training.parents import inherited_design
from overlens.training.pool import Pool
from overlens.training.run import Run
from overlens.training.split import hold_out

_ON_CLASSES = 0.5  # the share of crops that are placed to balance the classes


def train_landcover(
    datasets: Sequence[CoverData], run: Run, config: CoverConfig, parent: LandCoverModel | None
) -> dict[str, Any]:
    """Train within the run's budget, write the model, and return a summary."""
    design, settings = inherited_design(config.network, parent), config.training
    card = draft_card(datasets, config, design, parent.card if parent else None)
    network = (
        _inherit(card, parent)
        if parent
        else build_decoder("landcover", design, len(card.classes), pretrained=config.network.pretrained)
    )
    rewire_stem(network, parent.card.bands if parent else card.bands[:3], card.bands)
    card = card.model_copy(update={key: getattr(geometry(network), key) for key in ("stride", "halo", "output_stride")})
    with run.trial():
        if window := fixed_window(network, len(card.bands)):
            card = card.model_copy(update={"window": window, "halo": 96})
        export_landcover(network, card, run.path, np.zeros((1, 1, len(card.bands)), dtype=np.uint8))
        crop = workable_crop(network, settings.crop, card.window, len(card.bands))

    examples = prepare(datasets, card, run)
    if len(present := {number for example in examples for number in example.classes.tolist()}) < 2:
        raise LabelError(f"{datasets[0].path} has labels of fewer than two classes on valid imagery. Check them.")
    training, held_out = hold_out(examples, run.validation_pixels())
    phases = Phases(*zip(*((phase.epochs, phase.lovasz) for phase in settings.phases), strict=True))
    if "phases" in settings.model_fields_set:
        run.suggest_steps(sum(phases.epochs) * sum(e.chip.labelled_px for e in training) / (settings.batch * crop**2))
    validation = Validation(held_out, card, phases, settings.patience)
    if present - {number for example in training for number in example.classes.tolist()}:
        validation.finish_on_all_labels()

    options = settings.model_dump(include={field.name for field in fields(CoverCropper)} - {"crop"})
    cropper = CoverCropper(partial(normalise, mean=card.mean, std=card.std), crop, **options)
    early, late = (
        (chips, Pool(chips, [e.dataset for e in part], [e.classes for e in part], settings.balance, _ON_CLASSES))
        for part in (training, examples)
        for chips in [[example.chip for example in part]]
    )

    def objective(forward: Forward, batch: Batch, spent: float) -> Tensor:
        logits = forward(batch.images)
        points, labels = (torch.as_tensor(array, device=logits.device) for array in batch[1:])
        loss = point_loss(logits, points, labels, phases.lovasz_at(spent))
        validation.record(loss.item(), spent)
        return loss

    outcome = run.fit(
        network,
        Lessons(lambda on_all, rng: cropper.draw(*(late if on_all else early), rng), objective),
        validation,
        learning_rate=settings.rate(fine_tuning=parent is not None),
        weight_decay=settings.weight_decay,
        freeze_norms=settings.freeze_norms,
        must_beat_start=parent is not None and parent.card.classes == card.classes,
        rate=phases.one_cycle if settings.schedule == "one-cycle" else linear_decay,
    )
    scores = {"history": validation.history} | ({"validation": validation.scores} if validation.scores else {})
    card = card.model_copy(update={"scores": scores})
    return outcome | {
        "validation": validation.scores,
        **card.model_dump(mode="json", include={"classes", "bands", "gsd", "licence"}),
        "export_difference": export_landcover(network, card, run.path, examples[0].chip.load().pixels),
    }


def _inherit(card: LandCoverCard, parent: LandCoverModel) -> nn.Module:
    """Return the parent's network, with a last layer that keeps the classes that both have."""
    network = build_decoder("landcover", card.network, len(parent.card.classes), pretrained=False)
    rewire_stem(network, card.bands[:3], parent.card.bands)
    load_weights(network, parent.path)
    head, known = last_layer(network), class_numbers(card.classes, parent.card.classes)
    for name, learnt in list(head.named_parameters()):
        setattr(head, name, nn.Parameter(torch.stack([learnt[i] if i >= 0 else 0 * learnt[0] for i in known]).detach()))
    head.out_channels = len(known)
    return network
