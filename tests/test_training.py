"""No test here downloads weights: they start from the starter or from nothing."""

import signal
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch
from support import HALF_METRE, find, painted, write_vectors

import overlens
from overlens.errors import ModelError, OverlensError
from overlens.imagery.grid import Scale
from overlens.imagery.ground import apply_affine
from overlens.labels.layouts import open_datasets
from overlens.models.dense import Model
from overlens.progress import silent
from overlens.tasks.buildings.targets import encode
from overlens.training import checkpoints, loop
from overlens.training.buildings.crops import Cropper
from overlens.training.buildings.losses import channel_losses
from overlens.training.buildings.objective import align
from overlens.training.buildings.prepare import prepare
from overlens.training.decoders import build_decoder
from overlens.training.export import export, load_weights
from overlens.training.run import Run
from overlens.training.split import draw_shares, hold_out

QUICK = "[training]\nbatch = 4\ncrop = 96\n"
FROM_NOTHING = QUICK + "[network]\npretrained = false\n"


def train(data, folder, config=QUICK, name="m.onnx", **options):
    (folder / "config.toml").write_text(config)
    return overlens.train("buildings", data, folder / name, config=folder / "config.toml", **options)


def examples_of(data, folder):
    return prepare(
        open_datasets([str(data)]), Scale(0.3, 0.6, 0.5), None, Run(folder / "m.onnx", 1, np.inf, 0, None, silent)
    )


def test_a_network_learns_from_nothing(tmp_path, town):
    summary = train(town, tmp_path, FROM_NOTHING + '[loss]\npixel = "focal"\noverlap = "jaccard"', steps=250)
    assert summary["few_labels"]
    assert summary["validation"]["f1_interval"][0] < summary["validation"]["f1"]
    assert overlens.evaluate(tmp_path / "m.onnx", town)["f1"] > 0.6


def test_steps_and_seed_give_the_same_model(tmp_path, town):
    for name, seed in (("a.onnx", 1), ("b.onnx", 1), ("c.onnx", 2)):
        train(town, tmp_path, FROM_NOTHING, name, steps=6, seed=seed)
    first, again, other = ((tmp_path / name).read_bytes() for name in ("a.onnx", "b.onnx", "c.onnx"))
    assert first == again != other


def test_fine_tuning_keeps_the_starters_skill_credit_and_licence(tmp_path, town):
    train(town, tmp_path, QUICK + '[card]\nlicence = "CC BY 4.0"', steps=5, from_model="starter")
    card, starter = Model(str(tmp_path / "m.onnx")).card, Model("starter").card
    assert card.training_data[:-1] == starter.training_data
    assert "non-commercial" in card.licence
    assert str(town.parent) not in card.model_dump_json()
    assert overlens.evaluate(tmp_path / "m.onnx", town)["f1"] > 0.8


def test_weights_survive_the_model_file(tmp_path, town_scene):
    starter, pixels = Model("starter"), town_scene.pixels.transpose(1, 2, 0)[:256, :256].copy()
    network = build_decoder("buildings", starter.card.network, 3, pretrained=False)
    load_weights(network, starter.path)
    export(network, starter.card, tmp_path / "m.onnx", pixels)
    np.testing.assert_allclose(Model(str(tmp_path / "m.onnx"))(pixels), starter(pixels), atol=1e-5)


def test_a_model_stored_in_format_1_runs_and_trains_on(tmp_path, town):
    stored = Path(__file__).parent / "stored" / "format-1.onnx"
    train(town, tmp_path, steps=1, from_model=stored)
    assert all(overlens.evaluate(model, town)["f1"] > 0.6 for model in (stored, tmp_path / "m.onnx"))


def test_with_enough_labels_the_best_weights_are_kept_and_thresholds_tuned(tmp_path, town, monkeypatch):
    monkeypatch.setattr(checkpoints, "_ENOUGH_LABELS", 1)
    ruinous = train(town, tmp_path, QUICK + "learning_rate = 30", steps=3, from_model="starter")
    assert (ruinous["few_labels"], ruinous["kept_at"]) == (False, 0)
    assert Model(str(tmp_path / "m.onnx")).card.scores["validation"]["f1"] > 0.7


def test_ctrl_c_keeps_the_model(tmp_path, town):
    def press(stage, done, total):
        if stage == "Training" and done == 0.003:
            signal.raise_signal(signal.SIGINT)

    handler = signal.getsignal(signal.SIGINT)
    summary = train(town, tmp_path, steps=1000, from_model="starter", progress=press)
    assert (summary["interrupted"], summary["steps"]) == (True, 3)
    assert len(find(town / "town.tif", tmp_path, model=tmp_path / "m.onnx")[0]) > 20
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_time_budget_follows_the_clock(monkeypatch):
    budget = loop.Budget(None, deadline=120, started=20)
    for now, share in ((20, 0), (45, 0.25), (500, 1)):
        monkeypatch.setattr(loop.time, "monotonic", lambda now=now: now)
        assert budget.spent(step=7) == share


def test_too_little_time_still_gives_a_model(tmp_path, town):
    assert train(town, tmp_path, minutes=0.001, from_model="starter")["steps"] == 1


@pytest.mark.parametrize(
    ("decoder", "encoder", "window"),
    [
        ("lean", "resnet18", None),
        ("unet", "mobilenetv2_050", None),
        ("fpn", "efficientnet_b0", 576),
        ("pspnet", "resnet18", 576),
    ],
)
def test_other_networks_train_export_run_and_train_on(tmp_path, town, capfd, decoder, encoder, window):
    train(town, tmp_path, FROM_NOTHING + f'decoder = "{decoder}"\nencoder = "{encoder}"', steps=2)
    summary = train(town, tmp_path, name="next.onnx", steps=1, from_model=tmp_path / "m.onnx")
    assert not capfd.readouterr().out
    assert summary["export_difference"] < 1e-3
    assert overlens.inspect(tmp_path / "next.onnx")["window"] == window
    assert (
        overlens.buildings(town / "town.tif", tmp_path / "a.gpkg", model=tmp_path / "next.onnx")["megapixels"] == 0.36
    )


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("[training]\nbach = 4", {}, "training.bach"),
        ("[training", {}, "TOML"),
        ('[network]\nencoder = "hf-hub:someone/model"', {}, "no encoder named"),
        (FROM_NOTHING + 'decoder = "unnet"', {}, "No unnet network"),
        ('[network]\ndecoder = "unet"', {"from_model": "starter"}, "Drop --from"),
    ],
)
def test_a_bad_config_is_refused_and_leaves_nothing(tmp_path, town, config, options, message):
    with pytest.raises(ModelError, match=message):
        train(town, tmp_path, config, steps=1, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["config.toml"]


@pytest.mark.parametrize("options", [{"minutes": 1, "steps": 1}, {"steps": 0}, {"minutes": float("nan")}, {"seed": -1}])
def test_a_bad_budget_is_refused(tmp_path, town, options):
    with pytest.raises(OverlensError, match="--"):
        train(town, tmp_path, **options)


@pytest.mark.parametrize(("pixel", "overlap"), [("cross-entropy", "dice"), ("focal", "jaccard")])
def test_unknown_pixels_are_left_out_of_the_loss(pixel, overlap):
    logits, known = torch.zeros(1, 3, 8, 8, requires_grad=True), torch.ones(1, 1, 8, 8)
    known[..., 4:] = 0
    channel_losses(logits, torch.eye(8).expand(1, 3, 8, 8), known, pixel, overlap).sum().backward()
    assert logits.grad[..., :4].all()
    assert not logits.grad[..., 4:].any()


def test_crops_keep_labels_on_their_pixels_and_no_data_unknown(tmp_path):
    houses = np.array([shapely.box(x, y, x + 40, y + 25) for x in (10, 110, 200) for y in (10, 120)])
    painted(houses).save(tmp_path / "a.tif", mask=np.indices((256, 256))[0] < 160)
    write_vectors(tmp_path / "b.gpkg", apply_affine(houses, HALF_METRE))
    examples = examples_of(tmp_path, tmp_path)
    cropper = Cropper(128, 32, (0.3, 0.6), lambda pixels, lean: pixels.transpose(2, 0, 1))
    batch = cropper.draw([e.sample for e in examples], draw_shares(examples, 0.7), np.random.default_rng(0))
    known = batch.known[:, 0] > 0
    assert ((batch.images[:, 0] > 130) == batch.targets[:, 0])[known].mean() > 0.995
    assert batch.images[:, 0][known].min() > 0
    assert not known.all()


def test_held_out_places_are_not_trained_on(tmp_path, town):
    examples = examples_of(town, tmp_path)
    training, held_out = hold_out(examples, np.inf)
    assert held_out
    assert not {e.place for e in training} & {e.place for e in held_out}


def test_loose_labels_slide_onto_the_prediction():
    ids = np.zeros((64, 64), dtype=np.uint16)
    ids[20:35, 15:40] = 1
    truth, known = encode(ids), np.ones((64, 64), dtype=np.float32)
    np.testing.assert_array_equal(align(np.roll(truth, (4, -6), axis=(1, 2)), truth, known, 8), truth)
    np.testing.assert_array_equal(align(truth, np.zeros_like(truth), known, 8), truth)
