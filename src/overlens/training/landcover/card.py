"""Fill in a land-cover model's card."""

import statistics
from collections.abc import Sequence
from typing import Any

from overlens.errors import LabelError
from overlens.imagery.mosaic import shared_roles
from overlens.labels.cover.dataset import UNLABELLED, CoverData
from overlens.models.card import FORMAT, Credit, LandCoverCard
from overlens.training.config import CoverConfig
from overlens.training.provenance import band_statistics, credit, licence

_AS_IT_COMES = 1.15  # imagery within this factor of the pixel size is not resampled


def draft_card(
    datasets: Sequence[CoverData], config: CoverConfig, design: dict[str, Any], parent: LandCoverCard | None
) -> LandCoverCard:
    """Return the card as it stands before training, for a network with no fixed window."""
    first, mosaics = datasets[0], [scene.mosaic for dataset in datasets for scene in dataset.scenes]
    if len(first.classes) < 2:
        raise LabelError(f"{first.path} has labels of fewer than two classes. Label some of everything else too.")
    known = [mosaic.gsd for mosaic in mosaics if mosaic.gsd]
    # Unscaled images are taken for the kind that the parent knows, as they would be in prediction.
    typical = statistics.median_low(known) if known else parent.gsd.assumed if parent else 1.0
    finest, coarsest = config.training.gsd_range or (typical / _AS_IT_COMES, typical * _AS_IT_COMES)
    lean, shallow = design["decoder"] == "lean", design["options"].get("stride", 32) < 32
    data = [Credit(**credit(dataset, config.card)) for dataset in datasets]
    return LandCoverCard.model_validate(
        {
            "format": FORMAT,
            "task": "landcover",
            "classes": first.classes,
            "ids": first.ids if first.ids and max(first.ids) < UNLABELLED else range(len(first.classes)),
            "colours": first.colours,
            **band_statistics(shared_roles(mosaics), design["encoder"], parent),
            "gsd": {"finest": finest, "coarsest": coarsest, "assumed": typical},
            "measured": bool(known),
            "stride": 32,
            "halo": 160 if lean and not shallow else 96,
            "window": None,
            "output_stride": 4 if lean else 1,
            "frame_px": config.training.frame_px or (parent.frame_px if parent and not known else None),
            "network": design,
            "training_data": list(dict.fromkeys([*(parent.training_data if parent else ()), *data])),
            "licence": licence(datasets, config.card, parent),
            "scores": {},
        }
    )
