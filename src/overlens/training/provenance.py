"""The parts of a card that every task fills in alike: bands, credits and the licence."""

from collections.abc import Sequence
from typing import Any

from overlens.imagery.bands import COLOURS, HEIGHT
from overlens.imagery.look import LEAN
from overlens.labels.dataset import Data
from overlens.models.card import Card, Credit
from overlens.training.config import CardConfig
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


def band_statistics(further: Sequence[str], encoder: str, parent: Card | None) -> dict[str, Any]:
    """Return a card's `bands`, `mean` and `std`, for the colours and these further bands."""
    if parent:
        mean, std = parent.mean[:3], parent.std[:3]
    else:
        mean, std = input_statistics(encoder) if encoder else ((_PLAIN_MEAN,) * 3, (_PLAIN_STD,) * 3)
    centres = [0 if role in (HEIGHT, *LEAN) else _PLAIN_MEAN for role in further]
    spreads = [1 if role in LEAN else _PLAIN_STD for role in further]
    return {"bands": (*COLOURS, *further), "mean": (*mean, *centres), "std": (*std, *spreads)}


def lineage(
    datasets: Sequence[Data], credits: Sequence[Credit], config: CardConfig, *parents: Card | None
) -> dict[str, Any]:
    """Return a card's `training_data` and `licence`. What is inherited stands, whatever the config adds to it."""
    inherited = [each for parent in parents if parent for each in parent.training_data]
    terms = [*(term for parent in parents if parent for term in parent.licence.split(_AND)), config.licence]
    if any(dataset.layout == "xBD" for dataset in datasets):
        terms.insert(0, _NON_COMMERCIAL)
    licence = _AND.join(dict.fromkeys(term for term in terms if term and term != _UNSTATED)) or _UNSTATED
    return {"training_data": list(dict.fromkeys([*inherited, *credits])), "licence": licence}


def credit(dataset: Data, config: CardConfig) -> dict[str, Any]:
    """Return the fields of a `Credit`."""
    path = dataset.path.resolve()
    stated = (source for part, source in config.sources.items() if part in path.as_posix())
    return {
        "name": path.name,  # a full path would tell everyone the model is shared with about the user's disk
        "licence": next(stated, _KNOWN_SOURCES.get(dataset.layout, _UNSTATED)),
        "images": dataset.summary()["images"],
    }
