"""Training, evaluating and quantising land-cover models, and height for buildings."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import rasterio
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import HALF_METRE, Scene, command, write_vectors

import overlens
from overlens.errors import OverlensError
from overlens.imagery.ground import apply_affine
from overlens.scoring.confusion import confusion
from overlens.scoring.cover import mean_iou, summarise
from overlens.training.config import read_config
from overlens.training.landcover.config import CoverConfig
from overlens.training.landcover.losses import lovasz_softmax
from overlens.training.landcover.validation import Validation

QUICK = "network.pretrained = false\nnetwork.options.stride = 16\ntraining.crop = 64\ntraining.batch = 8\n"
IDS, COLOURS = np.uint8([10, 20, 40]), np.array([(200, 60, 60), (60, 200, 60), (60, 60, 200)])
RECIPES = Path(__file__).parents[1] / "recipes"


def fields(seed, side=128):
    """Return patches of three classes, and their picture."""
    rng = np.random.default_rng(seed)
    classes = cv2.resize(rng.random((4, 4, 3)), (side, side), interpolation=cv2.INTER_CUBIC).argmax(axis=2)
    return classes, (COLOURS[classes] + rng.normal(0, 8, (side, side, 3))).astype(np.uint8).transpose(2, 0, 1)


def masked(folder, seeds):
    for seed in seeds:
        classes, pixels = fields(seed)
        Scene(pixels, None, None).save(folder / "images" / f"{seed}.png")
        Scene(IDS[classes][None], None, None).save(folder / "masks" / f"{seed}.png")
    return folder


def train(data, path, config=QUICK, task="landcover", **options):
    path.with_suffix(".toml").write_text(config)
    return overlens.train(task, data, path, config=path.with_suffix(".toml"), **options)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    train(masked(folder / "train", range(6)), folder / "m.onnx", steps=100)
    return folder / "m.onnx", masked(folder / "other", (20, 21))


def test_results_carry_the_masks_own_ids(tmp_path, learnt):
    model, other = learnt
    summary = overlens.landcover(other / "images" / "20.png", tmp_path / "out.tif", model=model)
    with rasterio.open(tmp_path / "out.tif") as result:
        assert (result.read(1) == IDS[fields(20)[0]]).mean() > 0.93
        assert result.tags(1)["CLASS_40"] == "class-40"
    assert [each["id"] for each in summary["classes"].values()] == [10, 20, 40]


def test_evaluate_reports_and_compares(tmp_path, learnt):
    model, other = learnt
    summary = overlens.evaluate(model, other, report=tmp_path / "r.html", against=model, tile=64)
    assert (summary["pixels"], summary["miou"] > 0.85) == (2 * 128**2, True)
    assert (tmp_path / "r.html").read_text().count("<img") == 2
    assert 5e5 < summary["models"][1]["parameters"] < 1e6
    assert "pooled" in command("evaluate", model, other).stdout


def test_int8_is_kept_only_when_it_costs_under_a_point(tmp_path, learnt, monkeypatch):
    model, other = learnt
    monkeypatch.setattr("overlens.api.quantise._MOST_LOSS", 0.05)
    assert overlens.quantise(model, other, tmp_path / "small.onnx")["kept"]
    assert overlens.evaluate(tmp_path / "small.onnx", other)["miou"] > 0.8
    with pytest.raises(OverlensError, match="is in int8"):
        train(other, tmp_path / "m.onnx", "", from_model=tmp_path / "small.onnx", steps=1)
    monkeypatch.setattr("overlens.api.quantise._MOST_LOSS", -1)
    assert not overlens.quantise(model, other, tmp_path / "worse.onnx")["kept"]
    assert not list(tmp_path.glob("*worse*"))


def test_from_keeps_what_the_parent_knew_of_shared_classes(tmp_path, learnt):
    model, other = learnt
    (tmp_path / "names.csv").write_text("id,name\n40,class-40\n20,class-20\n10,class-10\n")
    train(other, tmp_path / "m.onnx", "", from_model=model, classes=tmp_path / "names.csv", steps=1)
    assert overlens.evaluate(tmp_path / "m.onnx", other)["miou"] > 0.8


def test_frozen_norms_keep_their_statistics_while_the_weights_learn(tmp_path):
    parent = Path(__file__).with_name("stored") / "format-1-landcover.onnx"
    config = "[training]\ncrop = 64\nbatch = 2\nfreeze_norms = true\n"
    train(masked(tmp_path / "data", range(2)), tmp_path / "m.onnx", config, from_model=parent, steps=5)
    before, after = ({t.name: t for t in onnx.load(path).graph.initializer} for path in (parent, tmp_path / "m.onnx"))
    changed = [name for name in before if name in after and before[name] != after[name]]
    assert any("running_var" in name for name in after)
    assert any("weight" in name for name in changed)
    assert not any("running_" in name for name in changed)


def test_scribbles_and_height_tell_apart_what_looks_the_same(tmp_path):
    raised = np.kron(np.indices((6, 6)).sum(axis=0) % 2, np.ones((32, 32)))
    image = Scene(np.random.default_rng(0).integers(100, 140, (3, 192, 192), dtype=np.uint8)).save(tmp_path / "a.tif")
    dsm = Scene(np.float32(300 + 6 * raised[None])).save(tmp_path / "dsm.tif")
    corners = np.array([(x, y) for x in (35, 67, 99) for y in (35, 67, 99)])
    scribbles = apply_affine(shapely.box(*corners.T, *(corners + 26).T), HALF_METRE)
    names = ["roof" if raised[y, x] else "road" for x, y in corners]
    labels = write_vectors(tmp_path / "a.gpkg", scribbles, columns={"class": names})
    assert train([image, labels], tmp_path / "m.onnx", steps=150, dsm=dsm)["bands"][3] == "height"
    summary = overlens.landcover(image, tmp_path / "out.tif", model=tmp_path / "m.onnx", dsm=dsm)
    with rasterio.open(tmp_path / "out.tif") as result:
        assert ((result.read(1) == summary["classes"]["roof"]["id"]) == raised).mean() > 0.85
    with pytest.raises(OverlensError, match="trained with height"):
        overlens.landcover(image, tmp_path / "other.tif", model=tmp_path / "m.onnx")


def test_buildings_take_height_only_if_they_learnt_it(tmp_path, town, town_scene):
    dsm = town_scene.but(pixels=np.full((1, *town_scene.pixels.shape[1:]), 50, np.float32)).save(tmp_path / "dsm.tif")
    with pytest.raises(OverlensError, match="trained without height"):
        overlens.buildings(town / "town.tif", tmp_path / "out.gpkg", dsm=dsm)
    train(town, tmp_path / "m.onnx", "training.batch = 2", "buildings", from_model="starter", dsm=dsm, steps=1)
    assert overlens.evaluate(tmp_path / "m.onnx", town, dsm=dsm, report=tmp_path / "r.html")["f1"] > 0.7


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("drone-*.toml")), ids=lambda path: path.stem)
def test_the_published_recipes_train_and_run(tmp_path, learnt, recipe):
    assert [(p.epochs, p.lovasz) for p in read_config(recipe, CoverConfig).training.phases] == [(30, 0), (20, 0.7)]
    config = (
        recipe.read_text()
        .replace("efficientnet_b3.ra2_in1k", "test_efficientnet.r160_in1k")
        .replace("crop = 512", "crop = 64")
        .replace("[training]", "pretrained = false\n[training]")
    )
    train(learnt[1], tmp_path / "m.onnx", config, steps=3)
    assert overlens.evaluate(tmp_path / "m.onnx", learnt[1])["pixels"] == 2 * 128**2


def test_epochs_set_the_length_and_patience_ends_a_phase(tmp_path, monkeypatch):
    data = masked(tmp_path / "data", range(100))
    phases = "training.phases = [{ epochs = 8 }, { epochs = 8, lovasz = 0.7 }]\ntraining.patience = 2\n"
    # Each epoch is 5 steps, and the held-out loss only rises.
    rising, compare = iter(range(10**6)), Validation._compare
    monkeypatch.setattr(Validation, "_compare", lambda *given: (compare(*given)[0], next(rising)))
    monkeypatch.setattr(
        "overlens.training.run.Run.suggest_steps", lambda run, steps: setattr(run, "steps", round(steps / 9))
    )
    summary = train(data, tmp_path / "m.onnx", QUICK + phases)
    assert (summary["steps"], summary["kept_at"]) == (pytest.approx(5 * (3 + 3), abs=5), pytest.approx(0.6, abs=0.05))


@given(st.integers(0, 2**32))
def test_lovasz_of_certain_answers_is_one_minus_miou(seed):
    truth, chosen = np.random.default_rng(seed).integers(4, size=(2, 30))
    loss = lovasz_softmax(torch.eye(4)[chosen].T, torch.from_numpy(truth))
    assert loss.item() == pytest.approx(1 - mean_iou(confusion(truth, chosen, 4)), abs=1e-5)


def test_pooled_and_per_image_miou_differ():
    scores = summarise([np.array([[90, 0, 0], [0, 0, 0]]), np.array([[0, 0, 0], [5, 5, 0]])], ["a", "b"])
    assert (scores["miou"], scores["miou_per_image"]) == (pytest.approx((90 / 95 + 0.5) / 2), 0.75)


def test_a_stored_format_1_model_runs_and_trains_on(tmp_path, learnt):
    stored = Path(__file__).parent / "stored" / "format-1-landcover.onnx"
    train(learnt[1], tmp_path / "m.onnx", "", steps=1, from_model=stored)
    assert all(overlens.evaluate(model, learnt[1])["miou"] > 0.8 for model in (stored, tmp_path / "m.onnx"))
