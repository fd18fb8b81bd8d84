"""The contract of every network. One that is added to `decoders` or `detectors.networks` is tested here by itself."""

import numpy as np
import pytest
import torch
from support import CARD

from overlens.errors import ModelError
from overlens.models.card import DenseCard
from overlens.models.detector import Detector
from overlens.models.landcover import LandCoverModel
from overlens.training.crops import LABELLED
from overlens.training.decoders import DECODERS, build_decoder, geometry
from overlens.training.detectors.base import GROUND_STRIDE
from overlens.training.detectors.networks import DETECTORS, build_detector, inherit
from overlens.training.export import export, export_detector, export_landcover, fixed_window, load_weights
from overlens.training.networks import last_layer, rewire_stem

TINY = {"encoder": "test_resnet", "options": {}}
PIXELS = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)


def assert_learns(network, loss):
    """A few steps on one batch lower its loss."""
    optimiser, losses = torch.optim.Adam(network.train().parameters(), 1e-3), []
    for _ in range(4):
        torch.manual_seed(0)
        losses.append(loss())
        losses[-1].backward()
        optimiser.step()
        optimiser.zero_grad()
    assert losses[-1] < losses[0]


def assert_same_weights(first, second):
    torch.testing.assert_close(list(first.parameters()), list(second.parameters()), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("task", "name"), DECODERS)
def test_a_dense_network_keeps_the_contract(tmp_path, task, name):
    torch.manual_seed(0)
    stored = LandCoverModel("starter").card if task == "landcover" else DenseCard.model_validate(CARD)
    design, channels = TINY | {"decoder": name}, len(stored.classes) if task == "landcover" else 3
    network, again = (build_decoder(task, design, channels, pretrained=False) for _ in range(2))
    shape = geometry(network)
    assert task == "landcover" or shape.output_stride == 1
    assert shape.halo % shape.stride == 0

    images = torch.rand(2, 3, 2 * shape.stride, 3 * shape.stride)
    assert network(images).shape == (2, channels, *(side // shape.output_stride for side in images.shape[2:]))
    assert last_layer(network).out_channels % channels == 0
    assert_learns(network, lambda: (network(images) - 1).square().mean())

    sizes = {key: getattr(shape, key) for key in ("stride", "halo", "output_stride") if hasattr(stored, key)}
    card = stored.model_copy(update=sizes | {"window": fixed_window(network, 3)})
    assert (export_landcover if task == "landcover" else export)(network, card, tmp_path / "m.onnx", PIXELS) < 2e-3
    load_weights(again, tmp_path / "m.onnx")
    expected = network.eval()(images)
    torch.testing.assert_close(again.eval()(images), expected, rtol=0.01, atol=0.01)

    rewire_stem(network, "rgb", "rgbh")
    torch.testing.assert_close(network(torch.cat([images, images[:, :1]], dim=1)), expected)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_keeps_the_contract(tmp_path, name):
    torch.manual_seed(0)
    options = DETECTORS[name].options_for(np.random.default_rng(0).uniform(10, 30, (20, 2)))
    design = TINY | {"detector": name, "options": options}
    network, again = (build_detector(design, 2, oriented=False, pretrained=False) for _ in range(2))

    images, ground = torch.rand(2, 3, 64, 64), torch.full((2, *[64 // GROUND_STRIDE] * 2), LABELLED)
    objects = torch.tensor([[[30.0, 30, 24, 16, 0, 1]], [[0, 0, 1, 1, 0, -1]]])  # the second image is empty
    assert_learns(network, lambda: network(images, objects, ground))
    rows = network.eval()(images[:1])
    assert rows.shape[1] == 7
    assert ((rows[:, 5] >= 0) & (rows[:, 5] <= 1) & ((rows[:, 6] == 0) | (rows[:, 6] == 1))).all()

    sizes = {"stride": network.stride, "window": network.window}
    card = Detector("starter").card.model_copy(update=sizes | {"network": design, "classes": ("car", "bus")})
    assert export_detector(network, card, tmp_path / "m.onnx", PIXELS) < 2e-3
    inherit(again, ("car", "bus"), Detector(str(tmp_path / "m.onnx")))
    for new, old in zip(again.class_layers(), network.class_layers(), strict=True):
        assert_same_weights(new.layer, old.layer)


def test_a_mistyped_detector_gets_the_nearest():
    with pytest.raises(ModelError, match="Did you mean 'yolov3'"):
        build_detector(TINY | {"detector": "yolo3"}, 1, oriented=False, pretrained=False)
