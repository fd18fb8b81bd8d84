"""Train a detector, from labelled scenes to a checked model file."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from overlens.arrays import Floats
from overlens.errors import LabelError, ModelError
from overlens.labels.boxes.dataset import BoxData
from overlens.models.card import BoxThresholds, DetectorCard
from overlens.models.detector import Detector
from overlens.models.inputs import normalise
from overlens.synthesis.composing.synthesiser import Recipe
from overlens.training.crops import Chip
from overlens.training.detectors.base import BoxNetwork
from overlens.training.detectors.card import draft_card
from overlens.training.detectors.config import DetectorConfig, DetectorTrainingConfig
from overlens.training.detectors.crops import Batch, BoxCropper, ChipObjects
from overlens.training.detectors.networks import build_detector, detector_named, inherit
from overlens.training.detectors.prepare import Boxed, prepare
from overlens.training.detectors.synthetic import FreshImages, sources_key
from overlens.training.detectors.validation import Validation
from overlens.training.export import export_detector
from overlens.training.lessons import Lessons
from overlens.training.parents import inherited_design
from overlens.training.pool import Pool
from overlens.training.run import Run
from overlens.training.split import hold_out

log = logging.getLogger(__name__)

_PARTIAL_SCORE = 0.42  # false alarms are not corrected where labels are partial, nor can they be counted there
_PARTIAL_OVERLAP = 0.5  # at least; a few labels do not show how close neighbours come


def train_objects(
    datasets: Sequence[BoxData], run: Run, *others: Any, recipe: Recipe | None = None, ratio: float = 0, **options: Any
) -> dict[str, Any]:
    """Train as `train_detector` does and, given a `recipe`, with `ratio` synthetic crops for each real one."""
    if not (recipe and ratio):
        return train_detector(datasets, run, *others, **options)
    run.depend_on(sources_key(datasets, recipe).encode())
    with closing(FreshImages(datasets, recipe, ratio, run.seed)) as fresh:
        return train_detector(datasets, run, *others, fresh=fresh, **options) | fresh.summary()


def train_detector(
    datasets: Sequence[BoxData],
    run: Run,
    config: DetectorConfig,
    parent: Detector | None,
    hierarchy: Mapping[str, str],
    *,
    presume_empty: bool,
    fresh: FreshImages | None = None,
) -> dict[str, Any]:
    """Train within the run's budget, write the model, and return a summary."""
    network, card = _start(datasets, config, parent, hierarchy, fresh.zooms() if fresh else None)
    log.info("%s", _describe_scale(card))
    with run.trial():
        # A blank would tie all boxes.
        noise = np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8)
        export_detector(network, card, run.path, noise)

    examples = prepare(datasets, card, run, presume_empty=presume_empty and network.weighs_ground)
    if not any(example.objects.own.any() for example in examples):
        raise LabelError(f"{datasets[0].path} has no labelled object on valid imagery. Check the labels.")
    if partly := all(example.objects.partial for example in examples):
        overlap = max(card.thresholds.overlap, _PARTIAL_OVERLAP)
        card = card.model_copy(update={"thresholds": BoxThresholds(score=_PARTIAL_SCORE, overlap=overlap)})
    training, held_out = hold_out(examples, run.validation_pixels())
    validation = Validation(held_out, card)
    # A class must not be lost to training because the held-out places have all of it.
    if _classes_in(training) != _classes_in(examples):
        validation.finish_on_all_labels()
    settings, cropper = config.training, _cropper(card, config.training, network)
    early, late = (_pool(part, settings) for part in (training, examples))
    if fresh:
        fresh.begin(card, held_out)
        credits = dict.fromkeys([*card.training_data, *fresh.credits(config.card)])
        card = card.model_copy(update={"training_data": tuple(credits)})

    def draw(on_all: bool, rng: np.random.Generator) -> Batch:
        synthetic = fresh.places(cropper.batch, settings, rng, late=on_all) if fresh else []
        return cropper.draw(*(late if on_all else early), rng, synthetic)

    outcome = run.fit(
        network,
        Lessons(draw, lambda forward, batch, spent: forward(*batch), sampler=fresh),
        validation,
        learning_rate=settings.rate(fine_tuning=parent is not None),
        weight_decay=settings.weight_decay,
        must_beat_start=parent is not None and parent.card.classes == card.classes,
    )
    thresholds = card.thresholds if partly else validation.thresholds()
    if settings.min_score:
        thresholds = thresholds.model_copy(update={"score": settings.min_score})
    scores = validation.summary(thresholds.score)
    card = card.model_copy(update={"thresholds": thresholds, "scores": {"validation": scores} if scores else {}})
    sample = max(examples, key=lambda example: len(example.chip.objects)).chip.load().pixels
    return outcome | {
        "validation": scores,
        **card.model_dump(
            mode="json", include={"classes", "oriented", "thresholds", "gsd", "halo", "passes", "licence"}
        ),
        "export_difference": export_detector(network, card, run.path, sample),
    }


def _start(
    datasets: Sequence[BoxData],
    config: DetectorConfig,
    parent: Detector | None,
    hierarchy: Mapping[str, str],
    zooms: Floats | None,
) -> tuple[BoxNetwork, DetectorCard]:
    if parent and parent.card.output != "boxes":
        raise ModelError(f"{parent.name} is a wrapped model, which overlens can run but not train. Drop --from.")
    design = inherited_design(config.network, parent)
    kind = detector_named(design["detector"])
    card, sides = draft_card(
        datasets,
        config,
        design,
        orients=kind.orients,
        hierarchy=hierarchy,
        parent=parent.card if parent else None,
        zooms=zooms,
    )
    if not card.oriented and any(dataset.oriented for dataset in datasets):
        cause = "other labels are upright" if kind.orients else f"{design['detector']} gives no angles"
        log.warning("There are oriented labels, but the boxes will be upright, because %s.", cause)
    for key, value in kind.options_for(sides.clip(2, card.largest)).items():
        design["options"].setdefault(key, value)
    pretrained = config.network.pretrained and not parent
    network = build_detector(design, len(card.classes), oriented=card.oriented, pretrained=pretrained)
    if parent:
        inherit(network, card.classes, parent)
    return network, card.model_copy(update={"network": design, "stride": network.stride, "window": network.window})


def _cropper(card: DetectorCard, settings: DetectorTrainingConfig, network: BoxNetwork) -> BoxCropper:
    batch, side = network.usual_batch(card.largest)
    return BoxCropper(
        side=settings.crop or side,
        batch=settings.batch or batch,
        longest=2 * card.largest * settings.zoom,
        oriented=card.oriented,
        hide_unlabelled=not network.weighs_ground,
        normalise=partial(normalise, mean=card.mean, std=card.std),
        **settings.model_dump(include={"zoom", "turns", "flips", "colour", "grey", "box_jitter"}),
    )


def _pool(examples: Sequence[Boxed], settings: DetectorTrainingConfig) -> tuple[list[tuple[Chip, ChipObjects]], Pool]:
    classes = [example.objects.classes[example.objects.own] for example in examples]
    return [(e.chip, e.objects) for e in examples], Pool(
        [e.chip for e in examples], [e.dataset for e in examples], classes, settings.balance, settings.on_objects
    )


def _classes_in(examples: Sequence[Boxed]) -> set[int]:
    return {number for example in examples for number in example.objects.classes[example.objects.own].tolist()}


def _describe_scale(card: DetectorCard) -> str:
    gsd = card.scale.working_gsd(card.gsd.assumed)
    size = f"{gsd:.3g} m" if card.measured else f"{gsd:.3g} times the images' own"
    coarser = f" Objects over {card.largest} px get {card.passes - 1} coarser pass(es)." if card.passes > 1 else ""
    return f"From the labels' sizes, the pixel size is {size} and the halo {card.halo} px.{coarser}"
