"""Training a detector on only some of a scene's objects."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import torch
from support import HALF_METRE, painted, write_vectors

import overlens
from overlens.imagery.ground import apply_affine
from overlens.training.crops import LABELLED, PRESUMED_EMPTY, Chip, ChipArrays
from overlens.training.detectors.crops import BoxCropper, ChipObjects
from overlens.training.detectors.networks.lean import LeanDetector

CENTRE, NEIGHBOUR = (7, 7), (7, 10)  # cells; the second is inside the label's box


def lessons(ground, neighbour_logit):
    """Return how hard the loss pulls on the heat of each cell, with one label of 32 px."""
    unchanged = torch.nn.Identity()
    network = SimpleNamespace(head=unchanged, trunk=SimpleNamespace(features=unchanged), oriented=False)
    maps = torch.full((1, 9, 16, 16), -4.0)
    maps[0, 0][NEIGHBOUR] = neighbour_logit
    maps.requires_grad_()
    label = torch.tensor([[[30.0, 30, 32, 32, 0, 0]]])
    LeanDetector.loss(network, maps, label, torch.full((1, 16, 16), ground)).backward()
    return -maps.grad[0, 0]


def test_a_neighbour_inside_a_box_is_background_only_if_the_labels_are_complete():
    complete, partial = lessons(LABELLED, 1), lessons(PRESUMED_EMPTY, 1)
    assert complete[NEIGHBOUR] < 0 == partial[NEIGHBOUR]
    assert partial[CENTRE] == complete[CENTRE] > 0


def test_a_faint_peak_inside_a_box_is_still_pressed_down_a_little():
    assert lessons(LABELLED, -1)[NEIGHBOUR] < lessons(PRESUMED_EMPTY, -1)[NEIGHBOUR] < 0


@pytest.mark.parametrize("partial", [False, True])
def test_crops_tell_the_loss_whether_a_box_may_hold_others(partial):
    arrays = ChipArrays(np.zeros((64, 64, 3), np.uint8), None, np.full((64, 64), LABELLED, np.uint8))
    corners, yes = np.array([[[20.0, 20], [44, 20], [44, 44], [20, 44]]]), np.ones(1, bool)
    objects = ChipObjects(corners, np.zeros(1, int), yes, yes, False, partial)
    place = Chip(lambda: arrays, 1, None, None, 1, None, False), objects, np.full(2, 32)
    cropper = BoxCropper(64, 8, 100, False, False, lambda pixels: pixels, 1, "quarter", True, 0, 0, 0)
    ground = cropper.draw([], None, np.random.default_rng(0), [place] * 8).ground
    assert (ground[:, 6:10, 6:10] == (PRESUMED_EMPTY if partial else LABELLED)).all()


def test_labels_far_apart_leave_room_for_close_neighbours(tmp_path):
    shapes = shapely.box([20, 150], 20, [44, 174], 34)
    painted(shapes, (192, 192)).save(tmp_path / "yard.tif")
    write_vectors(tmp_path / "yard.gpkg", apply_affine(shapes, HALF_METRE))
    (config := tmp_path / "small.toml").write_text("network.pretrained = false\ntraining = {crop = 64, batch = 2}")
    summary = overlens.train("objects", tmp_path, tmp_path / "m.onnx", config=config, steps=1)
    assert summary["thresholds"] == {"score": 0.42, "overlap": 0.5}
