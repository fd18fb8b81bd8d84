import contextlib
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import command

import overlens
from overlens.errors import LabelError

COCO_FIGURES = [
    "AP",
    "AP50",
    "AP75",
    "AP_small",
    "AP_medium",
    "AP_large",
    "AR1",
    "AR10",
    "AR",
    "AR_small",
    "AR_medium",
    "AR_large",
]


def case(shared, challenge):
    folder = shared / "scoring" / challenge / "case-a"
    return folder, json.loads((folder / "expected.json").read_text())


def test_xview_equals_the_official_scorer(shared):
    folder, expected = case(shared, "xview")
    scores = overlens.score("xview", folder / "truth.geojson", folder / "predictions")
    summary = expected["scores"]["summary"]
    assert {key: scores[key] for key in summary} == pytest.approx(summary, abs=1e-9)
    assert scores["ap"] == pytest.approx({k: v for k, v in expected["scores"]["ap"].items() if v is not None}, abs=1e-9)
    assert [scores["map_counting_every_truth"]] == pytest.approx([*expected["derived_not_scorer_output"].values()])


def test_dota_equals_the_official_scorer(shared):
    folder, expected = case(shared, "dota")
    scores = overlens.score("dota", folder / "labelTxt", folder / "detections")
    assert scores["ap"] == pytest.approx(expected["scores"]["ap"], abs=1e-9)
    official = [expected["scores"]["map"], *(variant["map"] for variant in expected["variants"].values())]
    assert [scores[key] for key in ("score", "map_all_points", "map_counting_difficult")] == pytest.approx(
        official, abs=1e-9
    )


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_coco_equals_the_official_scorer(shared, kind):
    folder, expected = case(shared, "coco")
    scores = overlens.score("coco", folder / "truth.json", folder / f"results_{kind}.json")
    assert [scores[key] for key in COCO_FIGURES] == pytest.approx(
        [*expected["scores"][kind]["stats"].values()], abs=1e-9
    )


def write_coco(folder, labels, results):
    truth = {
        "info": {},
        "images": [{"id": 2}, {"id": 1}],
        "categories": [{"id": 1, "name": "a"}, {"id": 5, "name": "b"}],
    }
    truth["annotations"] = [
        {"id": i, "area": a["bbox"][2] * a["bbox"][3], "iscrowd": 0} | a for i, a in enumerate(labels, 1)
    ]
    for name, content in (("truth.json", truth), ("results.json", results)):
        (folder / name).write_text(json.dumps(content))
    return folder / "truth.json", folder / "results.json"


places = {
    "image_id": st.sampled_from([1, 1, 2]),
    "category_id": st.sampled_from([1, 1, 5]),
    "bbox": st.tuples(*[st.sampled_from([0, 4, 8])] * 2, *[st.sampled_from([24, 32, 40, 96])] * 2).map(list),
}


@given(
    labels=st.lists(st.fixed_dictionaries(places | {"iscrowd": st.sampled_from([0, 0, 0, 1])}), max_size=12),
    results=st.lists(
        st.fixed_dictionaries(places | {"score": st.sampled_from([0.2, 0.5, 0.9])}), min_size=1, max_size=16
    ),
)
def test_coco_equals_pycocotools_on_crowded_boxes(tmp_path_factory, labels, results):
    files = write_coco(tmp_path_factory.mktemp("coco"), labels, results)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(files[0])
        reference = COCOeval(truth, truth.loadRes(str(files[1])), "bbox")
        for step in (reference.evaluate, reference.accumulate, reference.summarize):
            step()
    scores = overlens.score("coco", *files)
    np.testing.assert_allclose([scores[key] for key in COCO_FIGURES], reference.stats, atol=1e-9)


def test_cocos_limit_is_noted_and_can_be_raised(tmp_path):
    boxes = [{"image_id": 1, "category_id": 1, "bbox": [20 * i, 0, 9, 9], "score": 1} for i in range(200)]
    files = write_coco(tmp_path, boxes, boxes)
    result = command("score", "coco", *files)
    assert "100 detection(s) are past the limit" in result.stderr
    assert "Score: 0.50" in result.stdout
    assert overlens.score("coco", *files, max_detections=1000)["score"] == 1
    assert overlens.score("coco", *write_coco(tmp_path, boxes, []))["score"] == 0
    with pytest.raises(LabelError, match="not a list of COCO results"):
        overlens.score("coco", *files[::-1])


def test_xview_forgets_images_without_detections_and_says_the_true_figure(tmp_path):
    rows = [{"image_id": f"{i}.tif", "type_id": 18, "bounds_imcoords": "0,0,10,10"} for i in range(4)]
    (tmp_path / "t.geojson").write_text(json.dumps({"features": [{"properties": row} for row in rows]}))
    (tmp_path / "0.tif.txt").write_text("\ufeff0 0\t10 10 18 0.9 \r\n\r\n", encoding="utf-8")
    scores = overlens.score("xview", tmp_path / "t.geojson", tmp_path)
    assert (scores["score"], scores["map_counting_every_truth"]) == (1, 0.25)
    (tmp_path / "1.tif.txt").write_text("0 0 10 10 18 0.9\n0 0 10 10 car 0.9")
    with pytest.raises(LabelError, match="line 2"):
        overlens.score("xview", tmp_path / "t.geojson", tmp_path)


def test_dota_takes_other_classes_and_excuses_difficult_objects(tmp_path):
    for name, text in {
        "labelTxt/a.txt": "gsd:0.5\n0 5 5 0 10 5 5 10 pylon 0\n20 0 30 0 30 9 20 9 pylon 1",
        "found/Task1_pylon.txt": "a 0.9 20 0 30 0 30 9 20 9\na 0.8 5 10 10 5 5 0 0 5",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    assert overlens.score("dota", tmp_path, tmp_path / "found")["ap"] == {"pylon": 1}
    (tmp_path / "found" / "Task1_pylon.txt").write_text("")
    assert overlens.score("dota", tmp_path, tmp_path / "found")["score"] == 0
