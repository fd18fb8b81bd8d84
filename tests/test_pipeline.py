"""Experiments: the graph and its cache with cheap steps, the file, the leak check, and small real runs."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from experiments import EXPERIMENT, TOYS, field, ran, texts, toys_fixture, yard_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from support import Scene

import overlens
from overlens.api.steps.options import check_options
from overlens.api.steps.plan import Plan
from overlens.api.steps.prepare import prepare
from overlens.errors import OverlensError
from overlens.imagery.source import open_source
from overlens.pipeline import code, digests
from overlens.pipeline.cache import Cache
from overlens.pipeline.graph import Graph
from overlens.pipeline.leaks import fingerprint, shared
from overlens.pipeline.results import interval, pool
from overlens.pipeline.spec import read_experiment
from overlens.pipeline.steps import Job
from overlens.pipeline.workers import local_crew

EXAMPLES = Path(__file__).parents[1] / "examples"


def reasons(graph):
    return {step.name: graph.why(step) for step in graph.pending}


def test_a_change_runs_just_what_depends_on_it_and_says_why(toys, tmp_path):
    assert ran(toys()) == ["read", "thrice", "twice"]
    os.utime(tmp_path / "text", (1, 1))
    assert not toys().pending
    assert reasons(toys(times=4)) == {"twice": "times was 2 and is 4"}

    (tmp_path / "text").write_text("ab ")
    assert reasons(toys())["read"] == "the file for `file` changed"
    assert reasons(toys())["twice"] == "only if read gives a new result"
    assert ran(toys()) == ["read"]
    (tmp_path / "text").write_text("cd ")
    graph = toys()
    assert ran(graph) == ["read", "thrice", "twice"]
    assert texts(graph) == ["cd", "cdcd", "cdcdcd"]

    (graph.done[graph.steps[1]].folder / "t").unlink()
    assert reasons(toys()) == {"twice": "its files are gone from the cache"}
    assert ran(toys()) == ["twice"]


def test_a_step_depends_on_the_code_that_it_imports(toys, tmp_path):
    toys().run()
    (tmp_path / "toys" / "unrelated.py").write_text("x = 1")
    assert not toys().pending
    (tmp_path / "toys" / "tools.py").write_text(TOYS["tools"] + "  # edited")
    assert reasons(toys())["read"] == "the code changed"
    assert ran(toys()) == ["read"]


def test_editing_a_report_does_not_train_again(monkeypatch):
    modules = ("overlens.api.steps.train", "overlens.pipeline.report")
    before, read = list(map(code.Code().of, modules)), code._read_module
    monkeypatch.setattr(code, "_read_module", lambda name: ("", []) if name.endswith(".report") else read(name))
    assert [code.Code().of(module) == old for module, old in zip(modules, before, strict=True)] == [True, False]


def test_an_old_file_is_read_once_and_a_sidecar_counts(tmp_path, monkeypatch):
    (file := tmp_path / "a.shp").write_text("x")
    os.utime(file, (time.time() - 10,) * 2)
    first = (contents := digests.Contents(tmp_path / "memo.json")).of([file])
    contents.share()
    with monkeypatch.context() as patch:
        patch.setattr(digests, "file_digest", None)
        assert digests.Contents(tmp_path / "memo.json").of([file]) == first
    (tmp_path / "a.dbf").write_text("y")
    assert contents.of([file]) != first


def test_a_killed_worker_loses_only_its_step(toys, tmp_path):
    (trap := tmp_path / "trap").touch()
    with pytest.raises(OverlensError, match="ended abruptly"):
        toys(trap=str(trap)).run(partial(local_crew, workers=2))
    trap.unlink()
    graph = toys(trap=str(trap))
    assert "read" not in ran(graph, workers=2)
    assert texts(graph) == ["ab", "abab", "ababab"]
    assert not list((tmp_path / "c" / "drafts").iterdir())


def test_two_runs_on_one_cache_do_each_step_once(toys, tmp_path):
    graphs = [toys(), toys()]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(Graph.run, graphs))
    assert texts(graphs[0]) == texts(graphs[1]) == ["ab", "abab", "ababab"]
    assert (tmp_path / "calls").read_text().count("x") == 2


def test_an_input_that_changes_meanwhile_is_not_cached(toys, tmp_path):
    graph = toys()
    (tmp_path / "text").write_text("other")
    with pytest.raises(OverlensError, match="changed while"):
        graph.run()
    (tmp_path / "text").write_text("ab")
    assert "read" in ran(toys())


def trials_of(folder, text, **changes):
    (folder / "e.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return read_experiment(folder / "e.toml", changes).trials


def test_grids_cross_and_arms_do_not(tmp_path):
    text = """
    repeats = 2
    test = "{data}/{place}"
    vars = { data = "d", place = "here" }
    [grid]
    train.config.training.zoom = [1, 2]
    target = { near = {}, far = { place = "there", repeats = 1 } }
    site = { only = {} }
    [arms]
    plain = {}
    "synth.method" = ["paste", "poisson"]
    """
    trials = trials_of(tmp_path, text)
    assert len(trials) == 2 * 3 * (2 + 1)
    condition, arm, seed, settings = trials[-1]
    assert (condition, arm, seed) == (
        {"train.config.training.zoom": "2", "target": "far", "site": "only"},
        "poisson",
        0,
    )
    assert settings["train"] == {"config": {"training": {"zoom": 2}}}
    assert settings["test"] == {"path": str(tmp_path / "d" / "there")}
    changed = trials_of(tmp_path, text, data="typed", repeats=3, **{"grid.target.near": False})
    assert len(changed) == 2 * 3 * 3
    assert changed[0].settings["test"]["path"] == str(Path.cwd() / "typed" / "there")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"repeat": 2}, "Did you mean `repeats`"),
        ({"task": "object"}, "Did you mean `objects`"),
        ({"real.imags": 2}, "Did you mean `real.images`"),
        ({"train.step": 2}, "Did you mean `train.steps`"),
        ({"train.config.training.color": 1}, "Did you mean `train.config.training.colour`"),
        ({"grid.synht.count": [1]}, "Did you mean `synth`"),
        ({"synth.count": 2, "synth.method": "glue"}, "no method named 'glue'"),
        ({"train.steps": "many"}, "`train.steps` is 'many'"),
        ({"grid.train.steps": 3}, "give a list"),
        ({"test": "{nowhere}"}, "`vars.nowhere` is unknown"),
        ({"test": "nowhere"}, "does not exist"),
        ({"repeats": 10**9}, "over 2,000 runs"),
        ({"localiser.steps": 1}, "is for damage"),
        ({"train.from": "absent.onnx"}, "no such file"),
        ({"train.synthetic_ratio": 1, "train.method": "glue"}, "no method named 'glue'"),
        ({"arms.synth.method": ["paste"], "arms.train.method": ["paste"]}, "two arms are called 'paste'"),
    ],
)
def test_a_fault_is_named_before_anything_runs(yard, changes, message):
    with pytest.raises(OverlensError, match=rf"e\.toml: .*{message}"):
        overlens.run(yard / "e.toml", set=changes)
    assert not (yard / ".overlens-cache").exists()


def test_an_arm_may_be_named_like_a_key(tmp_path):
    trials = trials_of(tmp_path, "[arms]\nreal = {}\nnegatives = { negatives = 5 }\nsynth.count = [3]")
    assert [(t.arm, t.settings.get("negatives")) for t in trials] == [
        ("real", None),
        ("negatives", 5),
        ("count 3", None),
    ]


def test_typed_files_start_from_the_current_folder_and_count_by_their_content(yard, monkeypatch):
    (yard / "here").mkdir()
    monkeypatch.chdir(yard / "here")
    files = [Path(name) for name in ("parent.onnx", "hut.obj", "paint.mtl")]
    changes = {"train.from": "parent.onnx", "train.mesh": "hut.obj", "train.synthetic_ratio": 1}
    for file in files:
        file.write_text("")

    def key():
        (training,) = Plan(read_experiment(yard / "e.toml", changes)).trials[0]["trainings"]
        return Graph([training], Cache(yard / "c"))._key(training)

    monkeypatch.setattr(code.Code, "_of", lambda *_: "")
    assert len({key(), *(file.write_text("new") and key() for file in files)}) == 4
    (trial,) = trials_of(yard, "vars.data = 'd'", test="{data}/x", real={"path": "r", "exclude": "a.png"})
    assert trial.settings["test"] == {"path": str(yard / "d" / "x")}
    assert trial.settings["real"] == {"path": str(Path.cwd() / "r"), "exclude": "a.png"}


def test_the_examples_are_sound_and_share_their_trainings(tmp_path):
    def trainings(name):
        trials = (experiment := read_experiment(EXAMPLES / f"{name}.toml", {})).trials
        check_options(t.settings | {role: {} for role in ("real", "test", "backgrounds")} for t in trials)
        return {spelt_out(step) for trial in Plan(experiment).trials for step in trial["trainings"]}

    def spelt_out(step):
        return json.dumps(step.arguments, sort_keys=True, default=spelt_out)

    each = {file.stem: trainings(file.stem) for file in EXAMPLES.glob("*.toml")}
    assert each["turbines"] < each["duke"]
    assert len(each["ratios"] & each["duke"]) == len(each["controls"] & each["duke"]) == 4
    assert len(each["duke-yolov3"]) == 3  # one baseline serves both targets


def prints(folder, *images, region=None):
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"{number}.png"), image)
    return np.stack([fingerprint(open_source(str(folder / f"{n}.png")), region) for n in range(len(images))])


def test_copies_are_found_and_plain_fields_are_not(tmp_path):
    resaved = cv2.imdecode(cv2.imencode(".jpg", field(0), (cv2.IMWRITE_JPEG_QUALITY, 70))[1], cv2.IMREAD_COLOR)
    blank = np.full_like(resaved, 90)
    copies = [resaved, cv2.resize(field(1), (200, 200)), np.rot90(field(2))[::-1], blank, *map(field, range(10, 20))]
    assert shared(prints(tmp_path, *map(field, range(4)), blank), prints(tmp_path, *copies)) == [(0, 0), (1, 1), (2, 2)]


def test_two_parts_of_one_scene_are_no_leak(tmp_path):
    left, right = (prints(tmp_path, field(0), region=shapely.box(x, 0, x + 64, 128)) for x in (0, 64))
    assert not shared(left, right)
    assert shared(left, prints(tmp_path, field(0)))


@given(st.lists(st.floats(0, 0.5), min_size=2, max_size=15), st.floats(0.01, 0.4))
def test_a_gain_is_measured_between_repeats_of_one_seed(values, gain):
    runs = [
        {"condition": {}, "arm": arm, "seed": seed, "figures": {"f1": value + more}, "curve": None, "budget": {}}
        for arm, more, own in (("base", 0, [*values, 0.9]), ("better", gain, values))
        for seed, value in enumerate(own)
    ]
    base, better = (arm["figures"]["f1"] for arm in pool(runs, ["f1"])[0]["arms"])
    assert base["gain"] is None
    assert better["gain"]["interval"] == pytest.approx([gain, gain])
    assert better["interval"][0] <= better["mean"] <= better["interval"][1]


def test_the_interval_of_a_count_is_not_held_to_one():
    runs = [
        {"condition": {}, "arm": arm, "seed": seed, "figures": {"found": found}, "curve": None, "budget": {}}
        for arm, found in (("base", 10), ("better", 30))
        for seed in (0, 1)
    ]
    assert pool(runs, ["found"])[0]["arms"][1]["figures"]["found"]["gain"]["interval"] == [20, 20]


@pytest.mark.parametrize(("count", "student"), [(4, 3.182), (12, 2.201), (30, 2.045)])
def test_intervals_are_students(count, student):
    assert interval([-1, 1] * (count // 2), -9, 9)[1] == pytest.approx(student / (count - 1) ** 0.5, abs=1e-3)


def test_few_objects_are_counted_exactly_and_nest(yard):
    def chosen(count):
        (folder := yard / str(count)).mkdir()
        table = {"path": str(yard / "real"), "objects": count, "exclude": "0.PNG"}
        assert prepare(folder, "objects", "real", table, seed=1).result["labels"] == count
        return {file.name for file in folder.rglob("*.png")}

    assert chosen(3) < chosen(5) < chosen(10) == {f"{number}.png" for number in range(1, 6)}
    with pytest.raises(OverlensError, match="10 objects to choose from"):
        chosen(11)


def test_labels_that_lie_beside_the_path_count_as_input(yard):
    for part, pattern in (("images", "*.png"), ("labels", "*.txt")):
        shutil.copytree(
            yard / "real",
            yard / "set" / part,
            ignore=lambda _, names, p=pattern: [n for n in names if not Path(n).match(p)],
        )
    made = prepare(yard, "objects", "real", {"path": str(yard / "set" / "images")}, 0)
    assert str(yard / "set" / "labels") in made.reads
    made = prepare(yard, "objects", "backgrounds", {"path": str(yard / "set" / "images")}, 0)
    assert str(yard / "set" / "labels") in made.reads


def test_labelled_objects_do_not_become_negatives(yard):
    with pytest.raises(OverlensError, match=r"backgrounds\.without"):
        prepare(yard, "objects", "backgrounds", {"path": str(yard / "real"), "images": 2}, 0)


def test_a_part_of_a_hidden_folder_is_seen_by_the_cache(yard):
    table = {"path": str((yard / "real").rename(yard / ".real")), "images": 2}
    arguments = ({"task": "objects", "role": "real", "table": table, "seed": seed} for seed in (0, 1))
    cache, action = Cache(yard / "c"), "overlens.api.steps.prepare:prepare"
    assert len({cache.perform(Job(str(i), action, each)).digest for i, each in enumerate(arguments)}) == 2


@pytest.mark.parametrize("date", [20, 21])
def test_a_test_chip_is_found_in_a_scene_of_its_own_date(yard, date):
    chip = Scene(np.moveaxis(field(20, 400), 2, 0)).crop(150, 90, 278, 218)
    chip.save(yard / "chips" / "chip.tif")
    (yard / "chips" / "chip.txt").write_text("0 0.5 0.5 0.1 0.1")
    scene = Scene(np.moveaxis(field(date, 400), 2, 0)).save(yard / "scene.tif")
    plan = Plan(read_experiment(yard / "e.toml", {"test": yard / "chips", "backgrounds": scene, "synth.count": 1}))
    with pytest.raises(OverlensError, match=r"chip\.tif is scene\.tif") if date == 20 else nullcontext():
        Graph(plan.checks[1:], Cache(yard / "c")).run()


def test_a_test_image_among_the_backgrounds_stops_the_run(yard):
    cv2.imwrite(str(yard / "ground" / "other.jpg"), cv2.imread(str(yard / "check" / "7.png")))
    with pytest.raises(OverlensError, match=r"7\.png is other\.jpg.*backgrounds\.exclude"):
        overlens.run(yard / "e.toml", set={"synth.count": 2})
    assert not list(yard.glob(".overlens-cache/outputs/train*"))


def test_a_real_experiment_runs_once(yard):
    arms = '[arms]\n"<real>" = {}\npaste.synth = { count = 2, method = "paste" }\n'
    (file := yard / "e.toml").write_text(EXPERIMENT + arms)
    summary = overlens.run(file, report=yard / "e.html")
    real, pasted = summary["results"][0]["arms"]
    assert (real["budget"]["real_labels"], pasted["budget"]["synthetic_images"], pasted["budget"]["steps"]) == (8, 2, 2)
    assert (
        pasted["figures"]["ap25"]["gain"]["mean"] == pasted["figures"]["ap25"]["mean"] - real["figures"]["ap25"]["mean"]
    )
    assert len(pasted["precision_at_recall"]) == 101
    assert "&lt;real&gt;" in (yard / "e.html").read_text()
    evaluated = overlens.evaluate(summary["runs"][0]["models"][0], yard / "check")
    assert evaluated["ap25"] == real["figures"]["ap25"]["mean"]

    script = "import sys, overlens; print(overlens.run(sys.argv[1], report=sys.argv[2])['ran'], 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, file, yard / "e.html"]).strip() == b"[] False"
    (yard / "check" / "7.txt").write_text("")
    with pytest.raises(OverlensError, match="already exists"):
        overlens.run(file, report=yard / "e.html")
    pending = overlens.run(file, dry_run=True)["pending"]
    assert pending[0]["why"] == f"{yard / 'check'} changed"
    assert not {"train", "synthesise"} & {each["step"] for each in pending}


def test_buildings_run_too_and_an_interrupted_training_is_not_kept(town, tmp_path, monkeypatch):
    from overlens.api.steps import train
    from overlens.synthesis.sample import write_town

    (tmp_path / "other").mkdir()
    write_town(tmp_path / "other" / "town.tif", tmp_path / "other" / "truth.gpkg", side=120, seed=4)
    (file := tmp_path / "e.toml").write_text(
        f"task = 'buildings'\nreal = 'other'\ntest = '{town}'\n"
        "train = { from = 'starter', steps = 1, config.training = { batch = 2, crop = 64 } }"
    )
    with monkeypatch.context() as patch:
        patch.setattr(train, "train_model", lambda *_, **__: {"interrupted": True, "steps": 0})
        with pytest.raises(KeyboardInterrupt):
            overlens.run(file)
    summary = overlens.run(file)
    assert summary["ran"] == ["train (seed 0)", "predict and score (seed 0)", "report"]
    assert summary["results"][0]["arms"][0]["figures"]["f1"]["mean"] > 0.6
