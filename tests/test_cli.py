import json
import subprocess
import sys

import cv2
import pytest
from support import command, read_layer


def test_json_is_alone_on_stdout(tmp_path, town):
    result = command("buildings", town / "town.tif", "-o", tmp_path / "a.gpkg", "--json", "--bands", "1,2,3")
    assert json.loads(result.stdout)["buildings"] == len(read_layer(tmp_path / "a.gpkg")[0]) > 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["buildings", "missing.tif", "-o", "a.gpkg"], "missing.tif does not exist"),
        (["buildings", "missing.tif", "-o", "a.gpkg", "--gsd", "0"], "--gsd is 0"),
        (["train", "roads", ".", "-o", "a.onnx"], "no task named 'roads'"),
        (["evaluate", "starter", "."], "neither imagery nor labels"),
        (["score", "spacenet", "a.csv", "b.csv"], "a.csv cannot be read"),
    ],
)
def test_bad_input_exits_2_with_one_message(tmp_path, arguments, cause):
    result = command(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_demo_says_it_is_rendered_and_leaves_its_files(tmp_path):
    assert "is rendered" in command("demo", "-o", tmp_path).stdout
    score = json.loads((tmp_path / "town-score.json").read_text())
    assert score["f1"] > 0.8
    assert len(read_layer(tmp_path / "town-buildings.gpkg")[0]) == score["tp"] + score["fp"]
    assert cv2.imread(str(tmp_path / "town-buildings.png")).std() > 10


def test_demo_on_a_users_scene_claims_no_score(tmp_path, town):
    summary = json.loads(command("demo", town / "town.tif", "-o", tmp_path, "--json").stdout)
    assert (summary["rendered"], summary["score"]) == (False, None)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".gpkg", ".png"]


def test_train_then_evaluate(tmp_path, town):
    result = command("train", "buildings", town, "-o", tmp_path / "m.onnx", "--from", "starter", "--steps", 2)
    assert "broken shape(s) repaired" in result.stderr
    assert "Trained for 2 steps" in result.stdout
    assert "95% interval" in command("evaluate", tmp_path / "m.onnx", town).stdout


def test_inspect_tells_scenes_data_sets_and_models_apart(town):
    for path, expected in ((town / "town.tif", "crs: EPSG:32625"), (town, "kind: data set"), ("starter", "halo:")):
        assert expected in command("inspect", path).stdout


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import overlens.cli.commands", {"numpy", "rich", "pydantic"}),
        ("import overlens; overlens.demo, overlens.evaluate, overlens.inspect, overlens.train", {"torch"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())


def test_mapping_imports_neither_pandas_nor_onnx(tmp_path, town, bright):
    code = "import atexit, sys, overlens.cli; atexit.register(lambda: print(*sys.modules)); overlens.cli.main()"
    arguments = ["buildings", town / "town.tif", "-o", tmp_path / "a.gpkg", "--model", bright]
    loaded = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split()
    assert {"pyogrio", "pandas", "onnx"} & set(loaded) == {"pyogrio"}
