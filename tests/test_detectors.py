"""Training detectors."""

from pathlib import Path

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import HALF_METRE, agreement, painted, read_layer, write_vectors

import overlens
from overlens.boxes import corners_of
from overlens.errors import OverlensError
from overlens.imagery.ground import apply_affine
from overlens.labels.boxes.layouts import open_boxes
from overlens.models.detector import Detector
from overlens.progress import silent
from overlens.training.crops import Chip
from overlens.training.detectors.card import draft_card
from overlens.training.detectors.config import DetectorConfig
from overlens.training.detectors.crops import BoxCropper
from overlens.training.detectors.networks import DETECTORS, build_detector, inherit, lean
from overlens.training.detectors.prepare import prepare
from overlens.training.pool import Pool
from overlens.training.run import Run

FROM_NOTHING = "network.pretrained = false\ntraining.crop = 64\ntraining.batch = 8\n"
DESIGN = {"encoder": "mobilenetv2_100.ra_in1k"}


def yard(folder, angles=False, size=1, seed=0, points=False):
    """Write a scene of white cars and red buses with its labels, and return their shapes."""
    rng = np.random.default_rng(seed)
    centres = np.stack(np.meshgrid(*[np.arange(24, 384, 48)] * 2), axis=2).reshape(-1, 2) + rng.integers(-6, 7, (64, 2))
    boxes = np.column_stack([centres, np.tile((24, 14), (64, 1)), rng.uniform(0, np.pi, 64) * angles])
    shapes = shapely.polygons(corners_of(boxes) * size)
    on_map = apply_affine(shapes, HALF_METRE)
    painted(shapes, (384 * size,) * 2).coloured(on_map[::3], (230, 30, 30)).save(folder / "yard.tif")
    names = {"class": np.where(np.arange(64) % 3, "car", "bus").tolist()}
    write_vectors(
        folder / "yard.gpkg", *((shapely.centroid(on_map),) if points else (on_map,)), columns=None if points else names
    )
    return on_map


def train(data, path, config=FROM_NOTHING, **options):
    path.with_suffix(".toml").write_text(config)
    return overlens.train("objects", data, path, config=path.with_suffix(".toml"), **{"complete": True} | options)


@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_learns_exports_runs_and_moves_to_new_classes(tmp_path, name):
    yard(tmp_path / "train")
    yard(tmp_path / "test", seed=1)
    model, config = (
        tmp_path / "m.onnx",
        f"network.detector = '{name}'\n[training]\nbatch = 2\nlearning_rate = 0.003",
    )
    assert train(tmp_path / "train", model, config, steps=240 if name == "ssd" else 120)["export_difference"] < 2e-3
    assert overlens.evaluate(model, tmp_path / "test", complete=True)["ap50_any_class"] > 0.5

    parent = Detector(str(model))
    old, new = (build_detector(parent.card.network, n, oriented=False, pretrained=False) for n in (2, 3))
    inherit(old, parent.card.classes, parent)
    inherit(new, ["van", "lorry", "Bus"], parent)
    for (before, anchors, fixed, each), (after, *_) in zip(old.class_layers(), new.class_layers(), strict=True):
        rows = [layer.weight.unflatten(0, (anchors, -1)) for layer in (before, after)]
        assert torch.equal(rows[0][:, fixed : fixed + each], rows[1][:, -each:])
    assert torch.equal(next(old.parameters()), next(new.parameters()))


def test_oriented_labels_give_oriented_boxes(tmp_path):
    yard(tmp_path / "train", angles=True)
    truth = yard(tmp_path / "test", angles=True, seed=1)
    assert train(tmp_path / "train", tmp_path / "m.onnx", steps=200)["oriented"]
    overlens.objects(tmp_path / "test" / "yard.tif", tmp_path / "out.gpkg", model=tmp_path / "m.onnx", tile=128)
    assert agreement(truth, read_layer(tmp_path / "out.gpkg")[0], 0.7) > 0.85


def test_points_need_a_size_and_then_train_the_starter_on_at_their_own_scale(tmp_path):
    yard(tmp_path / "data", points=True)
    with pytest.raises(OverlensError, match="--object-size"):
        train(tmp_path / "data", tmp_path / "m.onnx", steps=1)
    options = {"steps": 3, "object_size": 10, "from_model": "starter", "complete": False}
    summaries = [
        train(tmp_path / "data", tmp_path / name, "training.batch = 2", **options) for name in ("a.onnx", "b.onnx")
    ]
    assert (summaries[0]["classes"], summaries[0]["gsd"]["coarsest"]) == (["object"], pytest.approx(0.55, rel=0.01))
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_audit_trains_out_of_fold_when_the_model_has_seen_the_data(tmp_path):
    yard(tmp_path / "data")
    train(tmp_path / "data", tmp_path / "m.onnx", steps=1)
    summary = overlens.audit(tmp_path / "data", model=tmp_path / "m.onnx", minutes=0.01, complete=True)
    assert "was trained on this data" in summary["notes"][-1]
    places = [doubt["where"] for doubt in summary["doubts"] if doubt["kind"] != "missing"]
    assert len(places) == len(set(places)) > 50  # each label is judged once, by a model that has learnt nothing


def card_for(folder):
    data = open_boxes([str(folder)], complete=True)
    return data, draft_card(data, DetectorConfig(), DESIGN, orients=True, hierarchy={}, parent=None)[0]


def test_empty_images_do_not_choose_the_scale(tmp_path):
    yard(tmp_path / "data")
    painted([]).but(transform=HALF_METRE @ HALF_METRE.scale(20)).save(tmp_path / "empty" / "coarse.tif")
    summary = train([tmp_path / "data", tmp_path / "empty"], tmp_path / "m.onnx", steps=1)
    assert summary["gsd"]["coarsest"] == pytest.approx(0.55, rel=0.01)


def test_large_objects_are_seen_with_larger_pixels_or_in_a_coarser_pass(tmp_path):
    yard(tmp_path / "large", size=4)
    assert card_for(tmp_path / "large")[1].scale.working_gsd(0.5) > 1.5
    write_vectors(
        tmp_path / "large" / "few.gpkg",
        apply_affine(shapely.box(np.arange(12) * 20, 0, np.arange(12) * 20 + 14, 14), HALF_METRE),
        columns={"class": ["bin"] * 12},
    )
    yard(tmp_path / "mixed", size=12)
    (tmp_path / "large" / "few.gpkg").rename(tmp_path / "mixed" / "few.gpkg")
    card = card_for(tmp_path / "mixed")[1]
    assert (card.scale.working_gsd(0.5), card.passes) == (pytest.approx(0.5, rel=0.01), 2)


@pytest.mark.parametrize(("angles", "turns"), [(False, "quarter"), (True, "any")])
def test_crops_keep_boxes_on_their_objects(tmp_path, angles, turns):
    yard(tmp_path, angles)
    data, card = card_for(tmp_path)
    examples = prepare(data, card, Run(tmp_path / "m.onnx", 1, np.inf, 0, 1, silent), presume_empty=False)
    assert sum(example.objects.own.sum() for example in examples) == 64
    pool = Pool(
        [e.chip for e in examples], [0] * len(examples), [e.objects.classes[e.objects.own] for e in examples], 1, 1
    )
    cropper = BoxCropper(96, 16, 100, angles, False, lambda p: p[None, ..., 0], 1.3, turns, True, 0, 0, 0)
    batch = cropper.draw([(e.chip, e.objects) for e in examples], pool, np.random.default_rng(0))
    for image, objects in zip(batch.images, batch.objects, strict=True):
        rows, cols = np.nonzero(image[0] > 130)
        for x, y, *rest, _ in objects[(objects[:, 5] >= 0) & (np.abs(objects[:, :2] - 48) < 28).all(axis=1)]:
            box = shapely.Polygon(corners_of(np.array([[x, y, *rest]]))[0])
            near = shapely.contains_xy(box.buffer(2), cols + 0.5, rows + 0.5)
            assert near.sum() == pytest.approx(box.area, rel=0.12)
            np.testing.assert_allclose([cols[near].mean() + 0.5, rows[near].mean() + 0.5], [x, y], atol=0.75)


def test_rare_classes_are_drawn_in_inverse_proportion_to_their_count():
    chips = [Chip(None, 1, np.zeros((count, 2)), None, 1, None, False) for count in (900, 30)]
    pool, rng = Pool(chips, [0, 0], [np.zeros(900, int), np.ones(30, int)], 1, 1), np.random.default_rng(0)
    assert np.mean([pool.draw(rng)[0] for _ in range(2000)]) == pytest.approx(0.5, abs=0.04)


@given(st.floats(4, 120), st.floats(4, 120), st.floats(-4, 4))
def test_the_lean_detectors_values_describe_any_box(width, height, angle):
    box, cell = torch.tensor([[33, 41, width, height, angle]], dtype=torch.float64), torch.tensor([[30.0, 42]])
    decoded = lean._decode(lean._encode(box, cell), cell, oriented=True)
    first, second = shapely.polygons(corners_of(torch.cat([box, decoded]).numpy()))
    assert first.hausdorff_distance(second) < 1e-4


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_an_absent_gpu_is_an_error(tmp_path):
    yard(tmp_path)
    with pytest.raises(OverlensError, match="finds no NVIDIA GPU"):
        train(tmp_path, tmp_path / "m.onnx", steps=1, device="cuda")


def test_a_stored_format_1_detector_runs_and_trains_on(tmp_path):
    stored = Path(__file__).parent / "stored" / "format-1-objects.onnx"
    yard(tmp_path / "data", angles=True, seed=1)
    assert overlens.evaluate(stored, tmp_path / "data", complete=True)["ap50"] > 0.9
    train(tmp_path / "data", tmp_path / "m.onnx", "training.batch = 2", steps=2, from_model=stored)
    assert overlens.evaluate(tmp_path / "m.onnx", tmp_path / "data", complete=True)["ap50"] > 0.9
