import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from support import UTM, painted, read_layer, write_vectors

import overlens
from overlens.api.labelled import Labelled
from overlens.imagery.ground import reproject
from overlens.labels.names import GRADES
from overlens.labels.output import Features, VectorOutput
from overlens.models.head import HeadFile
from overlens.models.int8 import write_int8
from overlens.review.embeddings import read_embeddings
from overlens.review.fitting import probabilities_of
from overlens.review.origin import Origin
from overlens.review.queue import most_informative, next_to_review
from overlens.review.regrading import refit_scene
from overlens.review.store import Reviews
from overlens.review.surroundings import Surroundings
from overlens.synthesis.disasters import KINDS, write_disaster

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")

STORED = Path(__file__).with_name("stored")
HOUSES = np.array([shapely.box(500_010 + 20 * i, 4_999_950, 500_022 + 20 * i, 4_999_960) for i in range(5)])
SHED = shapely.box(500_010, 4_999_900, 500_018, 4_999_908)


def graded(path, shapes=HOUSES, crs=UTM):
    count = len(shapes)
    columns = {
        "name": ["=1+1"] * count,
        "damage": ["no-damage"] * (count - 1) + ["not-observed"],
        "score": np.linspace(0.9, 0.5, count),
        "offset_x_m": [-1.5] * count,
        "area_m2": [120.0] * count,
    }
    types = dict.fromkeys(columns, "float64") | {"name": "string", "damage": "string"}
    VectorOutput(path, overwrite=True).write([Features(shapes, columns)], types, crs, keep_order=True)
    return Reviews(path)


def standing(reviews):
    return {feature: "rejected" if r.rejected else r.label for feature, r in reviews.current().items()}


def edit_some(reviews):
    reviews.record("accept", 0)
    reviews.record("regrade", 1, label="destroyed")
    reviews.record("reject", 2)
    reviews.record("reshape", 3, shape=HOUSES[3].buffer(-1))
    reviews.record("add", shape=SHED, label="major-damage")
    reviews.record("reject", 0)
    reviews.undo()


EDITED = {0: "no-damage", 1: "destroyed", 2: "rejected", 3: None, -5: "major-damage"}


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "fgb", "parquet", "shp", "csv"])
def test_edits_are_kept_beside_any_format_and_exported(tmp_path, suffix):
    path = tmp_path / f"Schäden 1.{suffix}"
    reviews, written = (
        graded(path, *((reproject(HOUSES, UTM, "EPSG:4326"), "EPSG:4326") if suffix == "geojson" else ())),
        path.read_bytes(),
    )
    assert (reviews.current(), reviews.undo(), reviews.log.path.exists()) == ({}, None, False)
    shed = reproject(SHED, UTM, reviews.result.store.crs)
    for action, feature, details in [
        ("accept", 0, {}),
        ("regrade", 1, {"label": "destroyed"}),
        ("reject", 2, {}),
        ("add", None, {"shape": shed, "label": "major-damage"}),
    ]:
        reviews.record(action, feature, **details)
    overlens.export(path, tmp_path / "corrected.gpkg")
    shapes, columns = read_layer(tmp_path / "corrected.gpkg", UTM)
    assert path.read_bytes() == written
    assert columns["damage"].tolist() == ["no-damage", "destroyed", "no-damage", "not-observed", "major-damage"]
    assert columns["reviewed"].tolist() == ["accepted", "corrected", None, None, "added"]
    assert columns["area_m2"] == pytest.approx([120] * 4 + [64], rel=0.01)
    assert columns["offset_x_m"][0] == -1.5
    assert shapes[-1].symmetric_difference(SHED).area < 0.1
    assert Reviews(tmp_path / "corrected.gpkg").labels() == {0: "no-damage", 1: "destroyed", 4: "major-damage"}


def test_the_stored_format_still_opens(tmp_path):
    reviews = graded(tmp_path / "a.gpkg")
    shutil.copy(STORED / "format-1.reviews.sqlite", reviews.log.path)
    assert standing(reviews) == EDITED
    assert reviews.current()[3].shape.equals(HOUSES[3].buffer(-1))
    assert Path(reviews.origin().scenes[0]) == tmp_path.resolve() / "after.tif"


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.sampled_from([*GRADES, None])), max_size=8))
def test_each_tab_undoes_its_own_edits(tmp_path_factory, steps):
    path = graded(tmp_path_factory.mktemp("undo") / "a.parquet").path
    tabs, kept = {"a": Reviews(path), "b": Reviews(path)}, []
    for tab, feature, label in steps:
        if label:
            tabs[tab].record("regrade", feature, label=label, tab=tab)
            kept.append((tab, feature, label))
        elif tabs[tab].undo(tab):
            del kept[max(i for i, step in enumerate(kept) if step[0] == tab)]
    assert standing(tabs["a"]) == standing(tabs["b"]) == {feature: label for _, feature, label in kept}


def test_a_retry_is_harmless(tmp_path):
    reviews = graded(tmp_path / "a.gpkg")
    reviews.record("accept", 0)
    first, again = (each.record("add", shape=SHED, id="x") for each in (reviews, Reviews(reviews.path)))
    assert first == again
    assert reviews.undo(id="y") == reviews.undo(id="y")
    assert standing(reviews) == {0: "no-damage"}
    assert [edit.action for edit in reviews.since(1)] == ["add", "undo"]


def test_writers_lose_nothing_even_when_one_is_killed(tmp_path):
    path = graded(tmp_path / "a.gpkg").path
    script = "import sys; from overlens.review.store import Reviews; r = Reviews(sys.argv[1])\n"
    script += "while True: print(r.record('accept', 1).id, flush=True)"
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE, text=True) as other:
        with ThreadPoolExecutor(3) as pool:
            acknowledged = set(pool.map(lambda _: Reviews(path).record("accept", 0).id, range(9)))
        acknowledged |= {other.stdout.readline().strip() for _ in range(5)}
        other.kill()
        acknowledged |= set(other.stdout.read().split())
    assert acknowledged <= {edit.id for edit in Reviews(path).since()}


def test_reviews_follow_their_features_into_a_new_run(tmp_path):
    path = graded(tmp_path / "a.gpkg").path
    edit_some(Reviews(path))
    Reviews(path).remember(Origin.of("after.tif"))
    merged = (HOUSES[0] | HOUSES[1]).envelope
    found = shapely.buffer([SHED, HOUSES[3], HOUSES[2], merged, HOUSES[4]], 0.2)
    reviews = graded(path, reproject(found, UTM, "EPSG:3857"), "EPSG:3857")
    assert standing(reviews) == {0: "major-damage", 1: None, 2: "rejected", -1: "no-damage", -2: "destroyed"}
    assert reviews.origin() is None
    reviews.record("regrade", -2, label="minor-damage")
    assert standing(graded(path)) == EDITED | {1: "minor-damage"}


def test_an_undo_holds_in_every_run(tmp_path):
    graded(path := tmp_path / "a.gpkg").record("regrade", 1, label="destroyed")
    assert graded(path, HOUSES[::-1]).undo().feature == 3
    assert standing(graded(path, HOUSES[1:])) == standing(graded(path)) == {}


def test_buildings_stay_buildings_when_one_cannot_be_told(tmp_path):
    columns = {"score": [0.4] * 5, "class": ["building"] * 5, "status": ["found"] * 5}
    Reviews(path := write_vectors(tmp_path / "a.gpkg", HOUSES, UTM, columns)).record("regrade", 1, label="not-observed")
    overlens.export(path, tmp_path / "b.gpkg")
    summary = overlens.estimate(tmp_path / "b.gpkg")
    assert (summary["task"], summary["not_observed"]) == ("buildings", 1)


def test_the_same_pixels_of_another_image_are_another_feature(tmp_path):
    path, box = tmp_path / "a.geojson", shapely.box(10, 10, 30, 30)
    write_vectors(path, [box, box], None, {"image": ["a.png", "b.png"]})
    Reviews(path).record("reject", 0)
    with pytest.raises(overlens.OverlensError, match="several images"):
        Reviews(path).record("add", shape=box)
    path.unlink()
    write_vectors(path, [box, box], None, {"image": ["b.png", "a.png"]})
    assert standing(Reviews(path)) == {1: "rejected"}


@pytest.mark.parametrize(
    ("action", "feature", "details", "message"),
    [
        ("burn", 0, {}, "no way to edit"),
        ("accept", 5, {}, "no feature 5"),
        ("accept", -1, {}, "no feature -1"),
        ("regrade", 0, {}, "takes a class"),
        ("regrade", 0, {"label": "wet"}, "no label"),
        ("add", None, {"shape": shapely.Point(0, 0)}, "no area"),
    ],
)
def test_a_bad_edit_is_refused(tmp_path, action, feature, details, message):
    reviews = graded(tmp_path / "a.parquet")
    with pytest.raises(overlens.OverlensError, match=message):
        reviews.record(action, feature, **details)
    assert not reviews.since()


def test_a_log_that_cannot_be_used_is_left_alone(tmp_path):
    reviews = graded(tmp_path / "a.gpkg")
    reviews.record("accept", 0)
    with closing(sqlite3.connect(reviews.log.path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(overlens.OverlensError, match="Upgrade"):
        reviews.record("accept", 1)
    reviews.log.path.write_text("notes " * 100)
    with pytest.raises(overlens.OverlensError, match="not a readable"):
        reviews.record("accept", 1)
    assert reviews.log.path.read_text() == "notes " * 100


def test_without_embeddings_low_scores_come_first(tmp_path):
    reviews = graded(tmp_path / "a.gpkg")
    reviews.record("accept", 2)
    assert next_to_review(reviews, skipped=[0]) == [3, 1]


def test_the_queue_visits_each_kind_that_has_no_label():
    rng, kinds = np.random.default_rng(0), np.repeat(range(4), (200, 30, 30, 30))
    embeddings = np.eye(4)[kinds] + rng.normal(0, 0.01, (len(kinds), 4))
    picks = most_informative(embeddings, np.zeros((5, 2)), (1, 1), np.arange(1, 290), *np.zeros((2, 1), int), 3)
    assert sorted(kinds[picks]) == [1, 2, 3]


@pytest.mark.parametrize("patchy", [True, False])
def test_reviews_spread_to_neighbours_only_where_damage_comes_in_patches(patchy):
    rng, rows = np.random.default_rng(0), np.arange(400)
    places, embeddings = rng.uniform(0, 3000, (400, 2)), rng.normal(size=(400, 4))
    truth = (places[:, 0] > 1500 if patchy else embeddings[:, 0] > 0).astype(int)
    head, local = refit_scene(embeddings, np.zeros((5, 2)), Surroundings(places, rows), rows[:60], truth[:60], rows)
    assert (local is not None) == patchy
    assert ((local if patchy else probabilities_of(embeddings, head)).argmax(axis=1) == truth)[60:].mean() > 0.85


@pytest.mark.parametrize("count", [1, 2, 300])
def test_buildings_that_all_stand_in_one_spot_can_be_regraded(count):
    rows, embeddings = np.arange(count), np.ones((count, 3), dtype=np.float16)
    around, labels = Surroundings(np.ones((count, 2)), rows), np.ones(2, dtype=int)[:count]
    head, local = refit_scene(embeddings, np.zeros((4, 2)), around, rows[:2], labels, rows)
    assert (probabilities_of(embeddings, head)[:, 1] > 0.5).all()
    assert (local[:, 1] > 0.5).all()


@pytest.mark.parametrize("crs", [UTM, None])
def test_buildings_in_the_pixels_of_different_images_are_no_neighbours(tmp_path, crs):
    columns = {"damage": ["destroyed"] * 3, "image": ["a.png", "a.png", "b.png"]}
    shapes = [shapely.box(500_000 + x, 0, 500_015 + x, 15) for x in (0, 1000, 0)]
    rows, result = np.arange(3), Reviews(write_vectors(tmp_path / "a.gpkg", shapes, crs, columns)).result
    around = Surroundings.of(result, rows)
    expected = np.array([1, 1 / np.e, bool(crs)])
    assert around.closeness(rows[:1], rows)[0] == pytest.approx(expected, abs=0.01)
    assert around.mean(np.eye(3), rows[:1])[0] == pytest.approx(expected / expected.sum(), abs=0.01)


@pytest.fixture
def scene(disaster, tmp_path):
    """The starter's grades of a town whose ruins are magenta, which it has never seen. One house is masked."""
    mask = write_vectors(tmp_path / "mask.gpkg", disaster.shapes[-1:], disaster.crs)
    inputs = {"post": disaster.post, "pre": disaster.pre, "footprints": disaster.footprints, "mask": mask, "workers": 1}
    overlens.damage(output=tmp_path / "a.gpkg", embeddings=True, **inputs)
    return Reviews(tmp_path / "a.gpkg"), inputs


def test_a_refit_learns_from_corrections_and_is_a_model(scene, disaster, tmp_path):
    (reviews, inputs), truth = scene, np.array(disaster.grades)
    assert overlens.refit(reviews)["changed"] == 0
    picks = next_to_review(reviews, 12)
    reviews.record_all({"action": "regrade", "feature": row, "label": truth[row]} for row in picks)
    odd = next(row for row in range(len(truth)) if row not in picks)
    reviews.record("regrade", odd, label="minor-damage")
    overlens.refit(reviews.path, tmp_path / "m.onnx", regraded=tmp_path / "b.gpkg")

    before, after = (read_layer(tmp_path / name)[1]["damage"] for name in ("a.gpkg", "b.gpkg"))
    others = np.delete(np.arange(len(truth) - 1), [*picks, odd])
    assert (after != truth)[others].sum() < (before != truth)[others].sum() / 2
    assert (after[odd], after[-1]) == ("minor-damage", "not-observed")
    overlens.damage(output=tmp_path / "c.gpkg", model=tmp_path / "m.onnx", **inputs)
    alone = read_layer(tmp_path / "c.gpkg")[1]["damage"]
    assert (alone != truth)[others].sum() < (before != truth)[others].sum() / 2

    overlens.refit(tmp_path / "b.gpkg", regraded=tmp_path / "d.gpkg", workers=1)
    assert read_layer(tmp_path / "d.gpkg")[1]["damage"][[odd, -1]].tolist() == ["minor-damage", "not-observed"]
    overlens.export(reviews, training=tmp_path / "data")
    trained = overlens.train(
        "damage", tmp_path / "data", tmp_path / "t.onnx", from_model=tmp_path / "m.onnx", steps=1, workers=1
    )
    assert trained["cutouts"] == 13


def test_embeddings_made_later_are_those_of_the_run(scene, disaster, tmp_path):
    copy = Reviews(shutil.copy(scene[0].path, tmp_path / "copy.gpkg"))
    assert read_embeddings(copy) is None
    for options, message in (({}, "--post"), ({"scenes": disaster.post}, "--pre")):
        with pytest.raises(overlens.OverlensError, match=message):
            overlens.refit(copy, **options)
    overlens.refit(copy, scenes=disaster.post, pre=disaster.pre, workers=1)
    np.testing.assert_allclose(read_embeddings(copy), read_embeddings(scene[0]), atol=0.01)
    with pytest.raises(overlens.OverlensError, match="part of the input"):
        overlens.refit(copy, regraded=copy.path, overwrite=True)


def test_sites_are_refitted_and_exported(disaster, tmp_path):
    model, path = STORED / "format-1-classify.onnx", tmp_path / "a.shp"
    overlens.classify(disaster.post, path, sites=disaster.footprints, model=model, workers=1)
    reviews = Reviews(path)
    rare = reviews.predictions().classes[np.nanmean(reviews.predictions().probabilities, axis=0).argmin()]
    reviews.record_all({"action": "regrade", "feature": row, "label": rare} for row in range(10))
    reviews.record("reject", 10)
    summary = overlens.refit(path, scenes=disaster.post, model=model, workers=1)
    assert summary["after"][rare] - summary["before"][rare] > summary["corrections"]
    overlens.export(path, training=tmp_path / "data")
    assert Labelled([str(tmp_path / "data")]).open("classify", "train")[0].counts == {rare: 10, "false-detection": 1}


def test_a_quantised_model_is_refitted_and_stays_marked_as_one(disaster, tmp_path):
    card = (source := HeadFile(STORED / "format-1-classify.onnx")).card
    blank = np.zeros((1, len(card.bands), card.framing.side, card.framing.side), dtype=np.float32)
    source.save(tmp_path / "float.onnx", card.model_copy(update={"scores": {"int8": {"f1_lost": 0.0}}}))
    write_int8(tmp_path / "float.onnx", model := tmp_path / "m8.onnx", [blank - 2, blank + 2])
    path = tmp_path / "a.gpkg"
    overlens.classify(disaster.post, path, sites=disaster.footprints, model=model, embeddings=True, workers=1)
    Reviews(path).record("regrade", 0, label=card.classes[0])
    overlens.refit(path, tmp_path / "new.onnx")
    assert (HeadFile(tmp_path / "new.onnx").head != source.head).any()
    assert "int8" in HeadFile(tmp_path / "new.onnx").card.scores

    graph = onnx.load(model)
    next(node for node in graph.graph.node if node.op_type == "Gemm" and node.input[0] == "embedding").input.pop()
    onnx.save(graph, model)
    with pytest.raises(overlens.OverlensError, match="plain linear layer"):
        overlens.refit(path)


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize("task", ["buildings", "objects"])
def test_only_reviewed_ground_is_trained_on(tmp_path, task, placed):
    scene = painted([]) if placed else painted([]).but(crs=None, transform=None)
    images = [scene.save(tmp_path / name) for name in (["a.tif"] if placed else ["a.tif", "b.tif"])]
    west, south = (500_000, 4_999_900) if placed else (0, 0)
    boxes = [shapely.box(west + x, south + 20, west + x + 12, south + 32) for x in (10, 23, 60, 90)]
    columns = {"score": [0.8] * 3, "image": ["a.tif"] * 3, "class": ["building" if task == "buildings" else "car"] * 3}
    reviews = Reviews(write_vectors(tmp_path / "found.gpkg", boxes[:3], scene.crs, columns))
    reviews.record("accept", 0)
    reviews.record("reject", 2)
    reviews.record("add", shape=boxes[3])
    overlens.export(reviews, training=tmp_path / "data", scenes=images)

    [known] = Labelled([str(tmp_path / "data")]).open(task, "train")[0].scenes
    assert shapely.union_all(known.buildings if task == "buildings" else known.boxes).equals(boxes[0] | boxes[3])
    assert shapely.covers(known.region, boxes).tolist() == [True, False, True, True]
    assert not known.region.intersects(boxes[1])
    assert known.region.area < 6 * boxes[0].area
    with pytest.raises(overlens.OverlensError, match=f"reviews for {task}"):
        Labelled([str(tmp_path / "data")]).open("damage", "train")


@pytest.mark.parametrize("kind", KINDS)
def test_the_starter_sees_a_rendered_disaster(tmp_path, kind):
    files = write_disaster(kind, tmp_path, side=160)
    overlens.damage(files.post, tmp_path / "a.gpkg", pre=files.pre, footprints=files.truth, workers=1)
    true, called = (read_layer(path)[1]["damage"] != "no-damage" for path in (files.truth, tmp_path / "a.gpkg"))
    assert 0 < true.mean() < 1
    assert (true == called).mean() > 0.7
    with rasterio.open(files.post) as file:
        assert "Rendered" in file.tags()["TIFFTAG_IMAGEDESCRIPTION"]
