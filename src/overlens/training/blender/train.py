"""Train a blender, from unlabelled imagery to a checked model file."""

import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from overlens.arrays import Floats
from overlens.imagery.bands import COLOURS
from overlens.models.blender import BlenderModel
from overlens.models.card import FORMAT, GUIDE_PX, BlenderCard, Credit
from overlens.models.inputs import normalise
from overlens.training.blender.config import BlenderConfig
from overlens.training.blender.data import Imagery
from overlens.training.blender.network import BlendingNetwork, build_critic
from overlens.training.blender.objective import Objective
from overlens.training.blender.pairs import Batch, Pairer
from overlens.training.blender.prepare import prepare
from overlens.training.checkpoints import Checkpoints
from overlens.training.devices import predict
from overlens.training.export import export_blender, load_weights
from overlens.training.lessons import Lessons
from overlens.training.networks import limited_parameters
from overlens.training.parents import inherited_design
from overlens.training.pool import Pool
from overlens.training.provenance import USUAL_GSD, credit, lineage
from overlens.training.run import Run
from overlens.training.split import Example, hold_out

_MEAN, _STD = (0.5, 0.5, 0.5, 0), (0.5, 0.5, 0.5, 1)
_HELD_OUT_BATCHES, _HELD_OUT_BATCH = 10, 32


def train_blender(
    datasets: Sequence[Imagery], run: Run, config: BlenderConfig, parent: BlenderModel | None
) -> dict[str, Any]:
    """Train within the run's budget, write the model, and return a summary."""
    card, settings = _draft_card(datasets, config, parent), config.training
    with limited_parameters("This blender"):
        network = BlendingNetwork(card.network["widths"])
    if parent:
        load_weights(network, parent.path)
    with run.trial():
        export_blender(network, card, run.path, np.zeros((GUIDE_PX, GUIDE_PX, 4), dtype=np.uint8))

    def pairer(examples: Sequence[Example]) -> Pairer:
        chips = [example.chip for example in examples]
        pool = Pool(chips, [e.dataset for e in examples], [np.zeros(1, dtype=int)] * len(chips), 0, on_objects=0)
        return Pairer(chips, pool, GUIDE_PX, settings.other_places, partial(normalise, mean=card.mean, std=card.std))

    kept, held_out = hold_out(prepare(datasets, run), np.inf)
    fixed = np.random.default_rng(0)  # so that runs with other seeds are scored on the same pairs
    scored = [pairer(held_out).draw(_HELD_OUT_BATCH, fixed) for _ in range(_HELD_OUT_BATCHES)] if held_out else []
    training, validation = pairer(kept), Validation(scored)
    critic = build_critic(card.network["widths"]).to(run.device)
    objective = Objective(critic, settings.adversarial, settings.critic_batch)
    outcome = run.fit(
        network,
        Lessons(
            lambda _, rng: [training.draw(settings.batch, rng) for _ in range(settings.critic_steps)],
            objective,
            rival=objective,
        ),
        validation,
        learning_rate=settings.rate(fine_tuning=parent is not None),
        weight_decay=settings.weight_decay,
        must_beat_start=parent is not None,
    )
    card = card.model_copy(update={"scores": {"validation": validation.scores} if validation.scores else {}})
    return outcome | {
        "validation": validation.scores,
        "licence": card.licence,
        "export_difference": export_blender(network, card, run.path, training.pairs(1, fixed)[0].paste),
    }


class Validation(Checkpoints):
    """Scores the guide, and the plain paste, by their root-mean-square error under the mask in 8-bit levels."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._batches, self._pairs = batches, sum(len(batch.images) for batch in batches)
        super().__init__(self._pairs, checks=(0.5, 0.8))
        self.scores: dict[str, Any] | None = None

    def _keep_if_best(self, network: nn.Module, spent: float) -> bool:
        error = self._error([predict(network, batch.images) for batch in self._batches])
        if self.scores and not error < self.scores["error"]:
            return False
        pastes = [batch.images[:, :3] for batch in self._batches]
        self.scores = {"pairs": self._pairs, "error": error, "paste_error": self._error(pastes)}
        return True

    def _error(self, guides: Sequence[Floats]) -> float:
        squares = sum(
            np.square(guide - batch.targets).sum() for guide, batch in zip(guides, self._batches, strict=True)
        )
        covered = sum(batch.images[:, 3].sum() for batch in self._batches)
        return float(255 * _STD[0] * np.sqrt(squares / covered / 3))


def _draft_card(datasets: Sequence[Imagery], config: BlenderConfig, parent: BlenderModel | None) -> BlenderCard:
    inherited = parent.card if parent else None
    data = [Credit(**credit(dataset, config.card)) for dataset in datasets]
    sizes = [size for dataset in datasets for dates in dataset.places for size in dates[0].gsds] or [USUAL_GSD]
    return BlenderCard.model_validate(
        {
            "format": FORMAT,
            "task": "blender",
            "classes": [],
            "bands": (*COLOURS, "mask"),
            "mean": _MEAN,
            "std": _STD,
            "gsd": {"finest": min(sizes), "coarsest": max(sizes), "assumed": statistics.median_low(sizes)},
            "network": inherited_design(config.network, parent),
            **lineage(datasets, data, config.card, inherited),
            "scores": {},
        }
    )
