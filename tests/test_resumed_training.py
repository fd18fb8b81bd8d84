"""Training goes on after a kill, a crash or a full disk, and on any precision."""

import errno
import logging
import math
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Scene, read_layer, write_vectors
from test_cover_training import masked
from test_detectors import yard
from torch import nn

import overlens
from overlens.cli.training import in_words
from overlens.errors import OutputError
from overlens.progress import silent
from overlens.training import checkpoints, loop, precision, run, savepoint
from overlens.training.devices import choose_device, repeatable
from overlens.training.learner import Learner

TINY = 'network.encoder = "test_resnet"\nnetwork.pretrained = false\ntraining.crop = 64\ntraining.batch = 2\n'
CLASSIFIER = 'network.encoder = ""\nnetwork.shallow = 4\ncutout.side = 32\ntraining.batch = 4\n'
BLENDER = "network.widths = [2, 2, 2, 2, 2]\ntraining.batch = 2\ntraining.adversarial = 0.5\n"
CPU = torch.device("cpu")


class Crash(Exception):
    pass


@pytest.fixture(autouse=True)
def _save_at_every_step(monkeypatch):
    monkeypatch.setattr(savepoint, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(savepoint, "_MOST_SHARE", math.inf)


def crashing_at(step):
    steps = iter(range(1, 10**6))

    def progress(stage, done, total):
        if stage == "Training" and next(steps) == step:
            raise Crash

    return progress


def trainer(folder, task, data, config, **options):
    """Return a function that trains, and gives the summary and the model's bytes."""
    folder.joinpath("c.toml").write_text(config)
    options = {"output": folder / "out" / "m.onnx", "config": folder / "c.toml", "steps": 10, "device": "cpu"} | options

    def train(crash_at=None, **changes):
        asked = {"workers": 1, "overwrite": True, "progress": crashing_at(crash_at)} | options | changes
        if crash_at:
            with pytest.raises(Crash):
                overlens.train(task, data, **asked)
            return None
        return overlens.train(task, data, **asked), asked["output"].read_bytes()

    return train


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and path.name != "lock")


@pytest.fixture
def sites(tmp_path, disaster):
    image = disaster.after.save(tmp_path / "data" / "a.tif")
    labels = write_vectors(tmp_path / "data" / "a.gpkg", disaster.shapes, disaster.crs, {"class": disaster.grades})
    return trainer(tmp_path, "classify", [image, labels], CLASSIFIER)


@pytest.mark.parametrize(
    ("task", "enough_labels"),
    [("buildings", 1), ("damage", 1), ("classify", 300), ("objects", 300), ("landcover", 1), ("blender", 1)],
)
def test_a_resumed_run_gives_the_bytes_of_an_unbroken_one(tmp_path, town, disaster, monkeypatch, task, enough_labels):
    monkeypatch.setattr(checkpoints, "_ENOUGH_LABELS", enough_labels)
    data, config, options = town, TINY + "training.filter = false", {}
    if task == "objects":
        yard(data := tmp_path / "yard")
        ground = Scene(np.random.default_rng(0).integers(20, 60, (3, 128, 128), dtype=np.uint8)).save(
            tmp_path / "g.tif"
        )
        config, options = (
            TINY,
            {"complete": True, "backgrounds": ground, "method": "paste", "synthetic_ratio": 9, "background_gsd": 0.5},
        )
    elif task == "landcover":
        data, config = masked(tmp_path / "data", range(5)), TINY + "training.patience = 1"
    elif task == "blender":
        config = BLENDER
    elif task != "buildings":
        data, config, options = [disaster.post, disaster.footprints], CLASSIFIER, {"class_column": "damage"}
    train = trainer(tmp_path, task, data, config, **options)

    first, unbroken = train()
    train(crash_at=7)
    assert files_in(tmp_path / "out") == ["m.onnx", "training.safetensors"]
    summary, resumed = train()
    assert (first["resumed_from"], summary["resumed_from"]) == (None, 7)
    assert resumed == unbroken
    assert (summary["kept_at"], summary["validation"]) == (first["kept_at"], first["validation"])
    assert in_words(summary).startswith("Resumed from step 7.")
    assert 0 <= summary["data_wait"] <= 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["m.onnx"]


def test_a_kill_is_resumed_and_its_prepared_data_removed(tmp_path, sites, caplog):
    script = """if True:
        import sys, time, overlens
        from overlens.training import savepoint
        savepoint._LEAST_SECONDS, savepoint._MOST_SHARE = 0, float("inf")
        def progress(stage, done, total):
            if stage == "Training" and done == 0.4:
                print(flush=True)
                time.sleep(600)
        image, labels, output, config = sys.argv[1:]
        options = {"steps": 10, "workers": 1, "device": "cpu", "config": config, "progress": progress}
        overlens.train("classify", [image, labels], output, **options)
    """
    paths = [tmp_path / name for name in ("data/a.tif", "data/a.gpkg", "out/m.onnx", "c.toml")]
    with subprocess.Popen([sys.executable, "-c", script, *paths], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            with pytest.raises(OutputError, match="Another run is writing"):
                sites()
        finally:
            process.kill()
    assert "cutouts" in files_in(tmp_path / "out")
    with caplog.at_level(logging.INFO, "overlens"):
        resumed = sites()[1]
    assert "Resuming from step 4" in caplog.text
    assert files_in(tmp_path / "out") == ["m.onnx"]
    assert resumed == sites()[1]


@pytest.mark.parametrize(
    "change", ["pixels", "labels", "config", "option", "parent", "version", "format", "cut", "spoilt"]
)
def test_nothing_is_reused_after_a_change(tmp_path, sites, disaster, monkeypatch, change):
    options = {"steps": 2}
    if change == "parent":
        options["from_model"] = tmp_path / "parent.onnx"
        sites(steps=1, output=options["from_model"])
    sites(crash_at=1, **options)
    if change == "pixels":
        disaster.after.coloured(disaster.shapes[:1], (0, 0, 255)).save(tmp_path / "data" / "a.tif")
    elif change == "labels":  # with the same counts
        shapes, columns = read_layer(labels := tmp_path / "data" / "a.gpkg")
        labels.unlink()
        write_vectors(labels, shapes, disaster.crs, {"class": np.roll(columns["class"], 1).tolist()})
    elif change == "config":
        (tmp_path / "c.toml").write_text(CLASSIFIER + "training.colour = 0")
    elif change == "option":
        options["steps"] = 3
    elif change == "parent":
        sites(steps=1, seed=1, output=options["from_model"])
    elif change == "version":
        monkeypatch.setattr("overlens.engine.cluster.code_version", lambda: "another")
    elif change == "format":
        monkeypatch.setattr(savepoint, "FORMAT", "0")
    else:
        (file,) = tmp_path.rglob("*.safetensors")
        data = file.read_bytes()
        file.write_bytes(data[:-10] if change == "cut" else data[:-10] + b"0123456789")
    assert sites(**options)[0]["resumed_from"] is None


def test_it_resumes_from_another_folder_and_with_other_workers(tmp_path, sites, monkeypatch):
    sites(crash_at=1, steps=2)
    monkeypatch.chdir(tmp_path / "data")
    options = {"config": "../c.toml", "steps": 2, "workers": 2}
    try:
        assert overlens.train("classify", ["a.tif", "a.gpkg"], "../out/m.onnx", **options)["resumed_from"] == 1
    finally:
        torch.set_num_threads(1)


def test_a_changed_mask_is_noticed(tmp_path):
    train = trainer(tmp_path, "landcover", masked(tmp_path / "data", range(2)), TINY, steps=2)
    train(crash_at=1)
    first, second = (tmp_path / "data" / "masks" / f"{i}.png" for i in range(2))
    swapped = second.read_bytes(), first.read_bytes()
    for mask, contents in zip((first, second), swapped, strict=True):
        mask.write_bytes(contents)
    assert train()[0]["resumed_from"] is None


def test_a_full_disk_is_named_keeps_the_old_model_and_is_resumed(tmp_path, sites, monkeypatch):
    old, saves = sites()[1], iter(range(99))

    def fsync(_):
        if next(saves) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(savepoint.os, "fsync", fsync)
        with pytest.raises(OutputError, match=r"m\.onnx cannot be written: No space left"):
            sites()
    assert (tmp_path / "out" / "m.onnx").read_bytes() == old
    summary, resumed = sites()
    assert (summary["resumed_from"], resumed) == (3, old)


def test_the_time_already_trained_counts(sites, monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def ten_seconds_a_step(stage, done, total, crash=silent):
        clock[0] += 10 * (stage == "Training")
        crash(stage, done, total)

    options, crash = {"steps": None, "minutes": 2}, crashing_at(8)
    unbroken = sites(**options, progress=ten_seconds_a_step)[0]
    sites(crash_at=8, **options, progress=lambda *report: ten_seconds_a_step(*report, crash))
    resumed = sites(**options, progress=ten_seconds_a_step)[0]
    assert resumed["resumed_from"] == 8
    assert resumed["steps"] == pytest.approx(unbroken["steps"], abs=1)
    assert resumed["seconds"] < 70


def test_what_the_clock_decided_is_decided_again(tmp_path):
    def start(seconds):
        kept = savepoint.Savepoint(tmp_path / "kept", "request", tmp_path / "scratch")
        return run.Run(tmp_path / "m.onnx", None, time.monotonic() + seconds, 0, None, silent, savepoint=kept)

    (tmp_path / "scratch").mkdir()
    hurried = start(-1)
    assert hurried.preparing_limit()(12)
    pixels = hurried.validation_pixels()
    hurried.savepoint.save_if_due(hurried._plan, dict)
    again = start(1000)
    assert list(map(again.preparing_limit(), (11, 12))) == [False, True]
    assert again.validation_pixels() == pixels


def test_a_slow_save_is_made_less_often(tmp_path, monkeypatch):
    clock, saved = [0], []
    monkeypatch.undo()
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def slow_state():
        clock[0] += 2
        saved.append(clock[0])
        return {}

    (tmp_path / "scratch").mkdir()
    kept = savepoint.Savepoint(tmp_path / "kept", "request", tmp_path / "scratch")
    while clock[0] < 1000:
        clock[0] += 1
        kept.save_if_due({}, slow_state)
    assert 0.01 < 2 * len(saved) / 1000 < 0.02


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.just("é")
KEYS = st.integers() | st.sampled_from(["tensor", "pairs", "strides"])


@settings(max_examples=15)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8))
def test_any_state_comes_back(tree):
    tensors, kernel = {}, torch.rand(2, 3, 4, 4).to(memory_format=torch.channels_last)
    text = savepoint.json.dumps(savepoint._flattened([tree, kernel], tensors))
    again, kernel_again = savepoint._restored(savepoint.json.loads(text), tensors)
    assert (again, kernel_again.stride(), kernel_again.tolist()) == (tree, kernel.stride(), kernel.tolist())


def learn(learner, scale=1):
    learner.step(learner.forward(np.ones((2, 3, 4, 4), np.float32)).square().mean() * scale, 0.1)


def test_each_run_has_its_own_precision_and_leaves_the_callers_accelerator_alone(monkeypatch):
    for name in ("WORLD_SIZE", "ACCELERATE_GRADIENT_ACCUMULATION_STEPS"):
        monkeypatch.setenv(name, "4")
    monkeypatch.setattr(precision, "precision_of", lambda _: "fp32")
    with precision.accelerating(CPU) as callers:
        for name, dtype in (("bf16", torch.bfloat16), ("fp32", torch.float32), ("bf16", torch.bfloat16)):
            monkeypatch.setattr(precision, "precision_of", lambda _, name=name: name)
            with precision.accelerating(CPU) as own, own.autocast():
                assert nn.Linear(2, 2)(torch.ones(2)).dtype == dtype
                assert (own.num_processes, own.gradient_accumulation_steps) == (1, 1)
        assert callers.mixed_precision == "no"
    assert not AcceleratorState._shared_state


def test_float16_skips_a_step_that_overflows_and_its_scale_is_resumed(monkeypatch):
    def scaling(**options):  # accelerate does this itself, but on a GPU only
        accelerator = Accelerator(**options)
        accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler("cpu", init_scale=8)
        return accelerator

    monkeypatch.setattr(precision, "precision_of", lambda _: "fp16")
    monkeypatch.setattr(precision, "Accelerator", scaling)
    with precision.accelerating(CPU) as accelerator:
        learner = Learner(nn.Conv2d(3, 2, 1), 0, accelerator)
        before = learner.network.weight.clone()
        learn(learner, scale=1e9)
        assert torch.equal(learner.network.weight, before)
        learn(learner)
        assert not torch.equal(learner.network.weight, before)
        state = learner.state_dict()
    with precision.accelerating(CPU) as accelerator:
        Learner(nn.Conv2d(3, 2, 1), 0, accelerator).load_state_dict(state)
        assert accelerator.scaler.get_scale() == 4


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16"), (False, "fp16")])
def test_auto_takes_a_gpu_at_the_precision_that_it_has(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    assert (precision.precision_of(choose_device("auto")), choose_device("cpu")) == (expected, CPU)
    with repeatable(choose_device("auto")):
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_batch_is_told_the_same_however_early_it_is_drawn():
    told = {1: {}, 5: {}}
    for loaders, shares in told.items():
        with precision.accelerating(CPU) as accelerator:
            loop.fit(
                Learner(nn.Conv2d(3, 2, 1), 0, accelerator),
                draw=lambda spent, step, shares=shares: shares.setdefault(step, spent),
                loaders=loaders,
                objective=lambda forward, *_: forward(np.ones((2, 3, 4, 4), np.float32)).mean(),
                check=lambda *_: None,
                schedule=loop.Schedule(0.1, loop.linear_decay, []),
                budget=loop.Budget(4, math.inf, 0),
                after_step=lambda _: None,
                interrupt=loop.threading.Event(),
            )
    assert [told[1][step] for step in range(4)] == [told[5][step] for step in range(4)] == [0, 0, 0.25, 0.5]
