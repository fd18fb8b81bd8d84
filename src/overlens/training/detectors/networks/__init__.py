"""Build any detector in this package from its design, and carry a trained one over to other classes."""

from collections.abc import Sequence
from typing import Any

from overlens.errors import ModelError, did_you_mean
from overlens.labels.spelling import class_numbers
from overlens.models.detector import Detector
from overlens.training.detectors.base import BoxNetwork
from overlens.training.detectors.config import DetectorNetworkConfig
from overlens.training.export import load_weights
from overlens.training.networks import explained, kinds_in
from overlens.training.parents import stored_design

DETECTORS: dict[str, type[BoxNetwork]] = {kind.name: kind for kind in kinds_in(__name__, __path__, BoxNetwork)}


def detector_named(name: str) -> type[BoxNetwork]:
    if name not in DETECTORS:
        raise ModelError(
            f"There is no detector named {name!r}. {did_you_mean(name, DETECTORS)}"
            f"Set `detector` under [network] to one of: {', '.join(DETECTORS)}."
        )
    return DETECTORS[name]


def build_detector(design: dict[str, Any], classes: int, *, oriented: bool, pretrained: bool) -> BoxNetwork:
    kind = detector_named(design["detector"])
    with explained(design["detector"], design["encoder"]):
        options = design["options"] | ({"oriented": oriented} if kind.orients else {})
        return kind(design["encoder"], classes, pretrained=pretrained, **options)


def inherit(network: BoxNetwork, classes: Sequence[str], parent: Detector) -> None:
    """Take all the parent's weights, and of its last layers the classes that both have."""
    card = parent.card
    design = stored_design(DetectorNetworkConfig, parent)
    old = build_detector(design, len(card.classes), oriented=card.oriented, pretrained=False)
    load_weights(old, parent.path)
    positions = class_numbers(classes, card.classes)
    for (layer, anchors, fixed, each), (source, *_) in zip(network.class_layers(), old.class_layers(), strict=True):
        for new, learnt in zip(layer.parameters(), source.parameters(), strict=True):
            rows, learnt_rows = (tensor.data.unflatten(0, (anchors, -1)) for tensor in (new, learnt))
            rows[:, :fixed] = learnt_rows[:, :fixed]
            named, learnt_named = (part[:, fixed:].unflatten(1, (-1, each)) for part in (rows, learnt_rows))
            named[:, positions >= 0] = learnt_named[:, positions[positions >= 0]]
            learnt.data = new.data
    network.load_state_dict(old.state_dict())
