"""Fill in a new classifier's card from its data, its config and the model it starts from."""

import logging
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from overlens.errors import LabelError
from overlens.labels.classed import ClassedData
from overlens.labels.names import GRADES
from overlens.labels.sites import CLASS_FOLDERS
from overlens.models.card import FORMAT, ClassifierCard, CutoutsCredit, Framing, PixelSizes
from overlens.tasks.damage.views import BANDS
from overlens.training.cutouts.config import ClassifierConfig
from overlens.training.provenance import FINEST_USEFUL_GSD, USUAL_GSD, band_statistics, credit, lineage

log = logging.getLogger(__name__)

_FRAMINGS = {
    "damage": Framing(side=128, margin=0.1, context_m=13, least_m=32),
    "classify": Framing(side=96, margin=0.3, context_m=0, least_m=0),
}


def draft_card(
    task: str,
    datasets: Sequence[ClassedData],
    config: ClassifierConfig,
    design: dict[str, Any],
    parent: ClassifierCard | None,
) -> ClassifierCard:
    """Return the card as it stands before training."""
    counts = sum((dataset.counts for dataset in datasets), Counter[str]())
    if len(counts) < 2:
        raise LabelError(
            f"{datasets[0].path} has labels of {'only ' + next(iter(counts)) if counts else 'no class'}, "
            "and a classifier needs two classes or more. Label some of another."
        )
    classes = GRADES if task == "damage" else tuple(sorted(counts))
    data = [CutoutsCredit(**credit(dataset, config.card), labels=dataset.counts.total()) for dataset in datasets]
    framing = parent.framing if parent else _FRAMINGS[task]
    if any(dataset.layout == CLASS_FOLDERS for dataset in datasets):
        framing = framing.model_copy(update={"margin": 0})  # such an image has no surroundings to show
    inputs = _inputs(task, datasets, design)
    if parent:
        if unused := [band for band in inputs["bands"] if band not in parent.bands]:
            log.warning(
                "The model to start from does not take %s. Train without --from to use them.", ", ".join(unused)
            )
        inputs = parent.model_dump(include={"bands", "mean", "std"})
    return ClassifierCard.model_validate(
        {
            "format": FORMAT,
            "task": task,
            "classes": classes,
            **inputs,
            "gsd": _pixel_sizes(task, datasets, parent),
            "framing": framing.model_dump() | config.cutout.model_dump(exclude_none=True),
            "class_weights": [1] * len(classes),
            "network": design,
            **lineage(datasets, data, config.card, parent),
            "scores": {},
        }
    )


def _inputs(task: str, datasets: Sequence[ClassedData], design: dict[str, Any]) -> dict[str, Any]:
    if task == "damage":
        colours = band_statistics((), design["encoder"], None)
        return {"bands": BANDS, "mean": (*colours["mean"] * 2, 0), "std": (*colours["std"] * 2, 1)}
    sources = (source for dataset in datasets for scene in dataset.scenes for source in scene.mosaics[0].sources)
    return band_statistics(
        sorted({role for source in sources for role, _ in source.other_bands}), design["encoder"], None
    )


def _pixel_sizes(task: str, datasets: Sequence[ClassedData], parent: ClassifierCard | None) -> PixelSizes:
    unknown = parent.gsd.assumed if parent else USUAL_GSD
    sizes = [scene.mosaics[-1].gsd or unknown for dataset in datasets for scene in dataset.scenes]
    typical = statistics.median_low(sizes)
    if task == "classify":  # a site fills its cut-out whatever the pixel size, so the range is wide
        return PixelSizes(finest=min(sizes) / 4, coarsest=max(sizes) * 4, assumed=typical)
    if parent and typical <= parent.gsd.coarsest * 1.5:
        return parent.gsd.model_copy(update={"assumed": typical})
    finest = round(max(0.8 * typical, FINEST_USEFUL_GSD), 3)
    return PixelSizes(finest=finest, coarsest=round(1.5 * finest, 3), assumed=typical)
