"""Fill in a land-cover model's card."""

import logging
import statistics
from collections.abc import Sequence
from typing import Any

from overlens.errors import LabelError
from overlens.imagery.mosaic import shared_roles
from overlens.labels.cover.dataset import UNLABELLED, CoverData
from overlens.labels.spelling import class_numbers
from overlens.models.card import FORMAT, Credit, LandCoverCard
from overlens.training.decoders.base import Decoder
from overlens.training.landcover.config import CoverConfig
from overlens.training.provenance import band_statistics, credit, lineage

log = logging.getLogger(__name__)

_AS_IT_COMES = 1.15  # imagery within this factor of the pixel size is not resampled


def draft_card(
    datasets: Sequence[CoverData], config: CoverConfig, design: dict[str, Any], parent: LandCoverCard | None
) -> LandCoverCard:
    """Return the card as it stands before the network is built, which can change its strides, halo and window."""
    first, mosaics = datasets[0], [scene.mosaic for dataset in datasets for scene in dataset.scenes]
    if len(first.classes) < 2:
        raise LabelError(f"{first.path} has labels of fewer than two classes. Label some of everything else too.")
    known = [mosaic.gsd for mosaic in mosaics if mosaic.gsd]
    # Unscaled images are taken for the kind that the parent knows, as they would be in prediction.
    typical = statistics.median_low(known) if known else parent.gsd.assumed if parent else 1.0
    measured = bool(known) or bool(parent and parent.measured)
    finest, coarsest = typical / _AS_IT_COMES, typical * _AS_IT_COMES
    if parent and parent.measured == measured and parent.gsd.finest <= typical <= parent.gsd.coarsest:
        finest, coarsest, _ = parent.scale
    finest, coarsest = config.training.gsd_range or (finest, coarsest)
    inputs = band_statistics(shared_roles(mosaics), design["encoder"], parent)
    if parent:
        _warn_of_losses(parent, first.classes, inputs["bands"])
    data = [Credit(**credit(dataset, config.card)) for dataset in datasets]
    return LandCoverCard.model_validate(
        {
            "format": FORMAT,
            "task": "landcover",
            "classes": first.classes,
            **_legend(first, parent),
            **inputs,
            "gsd": {"finest": finest, "coarsest": coarsest, "assumed": typical},
            "measured": measured,
            "stride": Decoder.stride,
            "halo": Decoder.halo,
            "window": None,
            "output_stride": Decoder.output_stride,
            "frame_px": config.training.frame_px or (parent.frame_px if parent and not known else None),
            "network": design,
            **lineage(datasets, data, config.card, parent),
            "scores": {},
        }
    )


def _legend(data: CoverData, parent: LandCoverCard | None) -> dict[str, Any]:
    """Take the labels' own ids and colours. If they have no ids, a class keeps those that the parent gave it."""
    if data.ids and max(data.ids) < UNLABELLED:
        return {"ids": data.ids, "colours": data.colours}
    inherited = list(zip(parent.ids, parent.colours, strict=True)) if parent else []
    known = class_numbers(data.classes, parent.classes if parent else ())
    taken = {inherited[i][0] for i in known if i >= 0}
    free = (number for number in range(UNLABELLED) if number not in taken)
    entries = [inherited[i] if i >= 0 else (next(free), own) for i, own in zip(known, data.colours, strict=True)]
    return dict(zip(("ids", "colours"), zip(*entries, strict=True), strict=True))


def _warn_of_losses(parent: LandCoverCard, classes: Sequence[str], bands: Sequence[str]) -> None:
    lost = [name for name, i in zip(parent.classes, class_numbers(parent.classes, classes), strict=True) if i < 0]
    if lost:
        log.warning("The new model will not know %s. To keep a class, label some of it.", ", ".join(lost))
    if unused := [band for band in parent.bands if band not in bands]:
        log.warning("The new model will not take %s, which this data lacks.", ", ".join(unused))
