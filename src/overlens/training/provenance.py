"""Fill in a new model's card from its data, its config and the model it starts from."""

import statistics
from collections.abc import Sequence
from typing import Any

from overlens.imagery.bands import COLOURS, HEIGHT
from overlens.imagery.look import LEAN
from overlens.labels.dataset import Data, Dataset
from overlens.models.card import BUILDINGS_FORMAT, BuildingsCredit, Card, DenseCard, PixelSizes
from overlens.tasks.buildings.footprints import DEFAULT_THRESHOLDS
from overlens.training.config import CardConfig, Config
from overlens.training.networks import input_statistics

_KNOWN_SOURCES = {
    "xBD": "xBD (Gupta et al.; Maxar Open Data), CC BY-NC-SA 4.0",
    "SpaceNet": "SpaceNet, CC BY-SA 4.0",
    "xView": "xView (Lam et al.), CC BY-NC-SA 4.0",
    "FMoW": "Functional Map of the World (Christie et al.), under the FMoW Challenge Public License",
}
_NON_COMMERCIAL = "CC BY-NC-SA 4.0: non-commercial use only, because it was trained on xBD"
_UNSTATED, _AND = "not stated", "; and "
# Finer pixels than these cost time, and show the network less of each building's surroundings.
FINEST_USEFUL_GSD = 0.3
USUAL_GSD = 0.5
_PLAIN_MEAN, _PLAIN_STD = 0.45, 0.25


def draft_card(
    datasets: Sequence[Dataset],
    config: Config,
    network: dict[str, Any],
    parent: DenseCard | None,
    teachers: Sequence[DenseCard] = (),
) -> DenseCard:
    """Return the card as it stands before training: no window, no scores, and default thresholds."""
    scenes, sources = [scene for dataset in datasets for scene in dataset.scenes], [*filter(None, [parent]), *teachers]
    further = [HEIGHT] if scenes[0].mosaic.dsm else []
    if (takes_look := config.training.look) is None:
        takes_look = bool(parent and parent.takes_look) or len({scene.mosaic.look for scene in scenes} - {None}) > 1
    further += LEAN if takes_look else ()
    data = [BuildingsCredit(**credit(d, config.card), buildings=d.summary()["buildings"]) for d in datasets]
    lean = network["decoder"] == "lean"
    return DenseCard.model_validate(
        {
            "format": BUILDINGS_FORMAT,
            "task": "buildings",
            "classes": ["building"],
            **band_statistics(further, network["encoder"], parent),
            "gsd": _pixel_sizes(datasets, config, parent),
            "stride": 16 if lean else 32,
            "halo": 80 if lean else 96,
            "window": None,
            "thresholds": DEFAULT_THRESHOLDS,
            "offsets": config.training.offsets and any(scene.roofs is not None for scene in scenes),
            "filter": None,
            "network": network,
            "training_data": list(dict.fromkeys([*(each for card in sources for each in card.training_data), *data])),
            "licence": licence(datasets, config.card, *sources),
            "scores": {},
        }
    )


def band_statistics(further: Sequence[str], encoder: str, parent: Card | None) -> dict[str, Any]:
    """Return a card's `bands`, `mean` and `std`, for the colours and these further bands."""
    if parent:
        mean, std = parent.mean[:3], parent.std[:3]
    else:
        mean, std = input_statistics(encoder) if encoder else ((_PLAIN_MEAN,) * 3, (_PLAIN_STD,) * 3)
    centres = [0 if role in (HEIGHT, *LEAN) else _PLAIN_MEAN for role in further]
    spreads = [1 if role in LEAN else _PLAIN_STD for role in further]
    return {"bands": (*COLOURS, *further), "mean": (*mean, *centres), "std": (*std, *spreads)}


def licence(datasets: Sequence[Data], config: CardConfig, *parents: Card | None) -> str:
    """Inherited terms stand, whatever the config adds to them."""
    terms = [*(term for parent in parents if parent for term in parent.licence.split(_AND)), config.licence]
    if any(dataset.layout == "xBD" for dataset in datasets):
        terms.insert(0, _NON_COMMERCIAL)
    return _AND.join(dict.fromkeys(term for term in terms if term and term != _UNSTATED)) or _UNSTATED


def credit(dataset: Data, config: CardConfig) -> dict[str, Any]:
    """Return the fields of a `Credit`."""
    path = dataset.path.resolve()
    stated = (source for part, source in config.sources.items() if part in path.as_posix())
    return {
        "name": path.name,  # a full path would tell everyone the model is shared with about the user's disk
        "licence": next(stated, _KNOWN_SOURCES.get(dataset.layout, _UNSTATED)),
        "images": dataset.summary()["images"],
    }


def _pixel_sizes(datasets: Sequence[Dataset], config: Config, parent: DenseCard | None) -> PixelSizes:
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
