import json

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import overlens
from overlens.errors import LabelError
from overlens.scoring.counts import Counts
from overlens.scoring.matching import clip, match

numbers = st.integers(1, 6)
boxes = st.lists(st.builds(lambda x, y, w, h: shapely.box(x, y, x + w + 3, y + h + 3), *[numbers] * 4), max_size=8)

HEADER = "ImageId,BuildingId,PolygonWKT_Pix,Confidence"
SQUARE = '"POLYGON ((0 0, 10 0, 10 10, 0 10, 0 0))"'


@given(truths=boxes, proposals=boxes, ranks=st.lists(numbers, min_size=8, max_size=8))
def test_matching_equals_the_plain_procedure(truths, proposals, ranks):
    expected, free = [-1] * len(proposals), list(range(len(truths)))
    for i in sorted(range(len(proposals)), key=lambda i: -ranks[i]):
        ious = [(proposals[i] & truths[j]).area / (proposals[i] | truths[j]).area for j in free]
        if max(ious, default=0) > 0.5:
            expected[i] = free.pop(int(np.argmax(ious)))
    as_arrays = (np.array(shapes, dtype=object) for shapes in (truths, proposals))
    assert match(*as_arrays, np.array(ranks[: len(proposals)])).tolist() == expected


@pytest.mark.parametrize("case", ["case-a", "case-b"])
def test_spacenet_equals_the_official_scorer(shared, case):
    folder = shared / "scoring" / "spacenet" / case
    expected = json.loads((folder / "expected.json").read_text())
    summary = overlens.score("spacenet", folder / "truth.csv", folder / "proposals.csv")
    for level in ("groups", "images"):
        assert summary[level] == {name: pytest.approx(c, abs=1e-9) for name, c in expected["scores"][level].items()}
    assert summary["score"] == pytest.approx(expected["derived_not_scorer_output"]["mean_of_group_f1"], abs=1e-9)


def test_clipping_many_shapes_equals_cutting_each():
    x, y = np.random.default_rng(0).uniform(0, 300, (2, 400))
    shapes = shapely.box(x, y, x + 8, y + 8)
    region = shapely.box(0, 0, 250, 300) - shapely.union_all(shapely.box(x + 2, y + 2, x + 4, y + 9))
    np.testing.assert_allclose(shapely.area(clip(shapes, region)), shapely.area(shapes & region), atol=1e-9)


def score_text(folder, proposals):
    (folder / "truth.csv").write_text(f"{HEADER}\nA_1,0,{SQUARE},1\nB_1,0,{SQUARE},1\nB_2,-1,POLYGON EMPTY,1\n")
    (folder / "proposals.csv").write_bytes(proposals.encode())
    return overlens.score("spacenet", folder / "truth.csv", folder / "proposals.csv")


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\nA_1,0,{SQUARE},0.5\n",
        f"\ufeff{HEADER}\r\n\r\nA_1, 0, {SQUARE}, 0.5 \r\n,,,\r\n",
        f"My results\n{HEADER.replace(',', ';').upper()}\nA_1;0;{SQUARE};0,5",
    ],
)
def test_the_score_is_the_mean_over_groups_however_the_file_was_saved(tmp_path, text):
    assert score_text(tmp_path, text)["score"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "column named ImageId"),
        (f"ImageId,PolygonWKT_Pix\nA_1,{SQUARE}", "column named Confidence"),
        (f"{HEADER}\nA_1,0,{SQUARE},high", "line 2: found 'high'"),
        (f"{HEADER}\n\nA_1,0,POLYGON ((0 0,1", "line 3: found 'POLYGON"),
        (f"{HEADER}\nA_1,0,{SQUARE[1:-1]},1", "in quotes"),
    ],
)
def test_a_bad_submission_names_its_fault(tmp_path, text, message):
    with pytest.raises(LabelError, match=message):
        score_text(tmp_path, text)


def test_the_interval_holds_the_truth_about_19_times_in_20():
    draws = np.random.default_rng(0).multinomial(80, [0.6, 0.2, 0.2], size=1000)
    held = [low <= 0.75 <= high for low, high in (Counts(*draw).f1_interval for draw in draws)]
    assert 0.92 < np.mean(held) < 0.98


@pytest.mark.parametrize("case", ["case-a", "case-b"])
def test_xview2_equals_the_official_scorer(shared, case):
    folder = shared / "scoring" / "xview2" / case
    expected = json.loads((folder / "expected.json").read_text())["scores"]
    scores = overlens.score("xview2", folder / "targets", folder / "predictions")
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-12)


def test_xview2_gates_damage_by_localisation_and_refuses_bad_masks(tmp_path):
    def write(name, row):
        cv2.imwrite(str(tmp_path / f"test_{name}.png"), np.array([row], dtype=np.uint8))

    write("localization_0_target", [0, 1, 1, 1, 1, 1])
    write("damage_0_target", [0, 1, 2, 3, 4, 4])
    write("localization_0_prediction", [1, 1, 1, 1, 1, 0])
    with pytest.raises(LabelError, match=r"damage_0_prediction\.png does not exist"):
        overlens.score("xview2", tmp_path, tmp_path)
    write("damage_0_prediction", [2, 1, 2, 3, 4, 4])
    assert overlens.score("xview2", tmp_path, tmp_path)["score"] == pytest.approx(0.3 * 0.8 + 0.7 * 4 / 4.5, abs=1e-5)
    write("damage_0_prediction", [255] * 6)
    with pytest.raises(LabelError, match="values are 0 to 4"):
        overlens.score("xview2", tmp_path, tmp_path)
