"""Fill in a footprint model's card from its data, its config and the models that it learns from."""

import statistics
from collections.abc import Sequence
from typing import Any

from overlens.imagery.bands import HEIGHT
from overlens.imagery.look import LEAN
from overlens.labels.dataset import Dataset
from overlens.models.card import BUILDINGS_FORMAT, BuildingsCredit, DenseCard, PixelSizes
from overlens.tasks.buildings.footprints import DEFAULT_THRESHOLDS
from overlens.training.buildings.config import BuildingsConfig
from overlens.training.provenance import FINEST_USEFUL_GSD, USUAL_GSD, band_statistics, credit, lineage


def draft_card(
    datasets: Sequence[Dataset],
    config: BuildingsConfig,
    network: dict[str, Any],
    parent: DenseCard | None,
    teachers: Sequence[DenseCard],
    *,
    stride: int,
    halo: int,
) -> DenseCard:
    """Return the card as it stands before training: no window, no scores, and default thresholds."""
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    further = [HEIGHT] if scenes[0].mosaic.dsm else []
    if (takes_look := config.training.look) is None:
        takes_look = bool(parent and parent.takes_look) or len({scene.mosaic.look for scene in scenes} - {None}) > 1
    further += LEAN if takes_look else ()
    data = [BuildingsCredit(**credit(d, config.card), buildings=d.summary()["buildings"]) for d in datasets]
    return DenseCard.model_validate(
        {
            "format": BUILDINGS_FORMAT,
            "task": "buildings",
            "classes": ["building"],
            **band_statistics(further, network["encoder"], parent),
            "gsd": _pixel_sizes(datasets, config, parent),
            "stride": stride,
            "halo": halo,
            "window": None,
            "thresholds": DEFAULT_THRESHOLDS,
            "offsets": config.training.offsets and any(scene.roofs is not None for scene in scenes),
            "filter": None,
            "network": network,
            **lineage(datasets, data, config.card, parent, *teachers),
            "scores": {},
        }
    )


def _pixel_sizes(datasets: Sequence[Dataset], config: BuildingsConfig, parent: DenseCard | None) -> PixelSizes:
    unknown = parent.gsd.assumed if parent else USUAL_GSD
    typical = statistics.median_low(scene.mosaic.gsd or unknown for data in datasets for scene in data.scenes)
    if config.training.gsd_range:
        finest, coarsest = config.training.gsd_range
    elif parent and typical <= parent.gsd.coarsest * 1.5:
        finest, coarsest, _ = parent.scale
    else:
        finest = round(max(0.75 * typical, FINEST_USEFUL_GSD), 3)
        coarsest = 2 * finest
    return PixelSizes(finest=finest, coarsest=coarsest, assumed=typical)
