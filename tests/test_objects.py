"""The search for objects, with a stand-in network that boxes every coloured patch, so the right answer is known."""

import json

import cv2
import numpy as np
import onnx
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from support import (
    CARD,
    HALF_METRE,
    UTM,
    Scene,
    agreement,
    command,
    painted,
    read_layer,
    write_brightness_model,
    write_magenta_model,
    write_vectors,
)

import overlens
from overlens.boxes import Detections, corners_of, from_corners
from overlens.errors import OverlensError
from overlens.imagery.ground import apply_affine
from overlens.models.detector import Detector
from overlens.scoring.objects import Outcome, Truths
from overlens.tasks.objects.suppression import suppress

DETECTOR = CARD | {
    "task": "objects",
    "classes": ["car", "bus"],
    "gsd": {"finest": 0.45, "coarsest": 0.55, "assumed": 0.5},
    "measured": True,
    "output": "boxes",
    "oriented": False,
    "largest": 48,
    "passes": 1,
    "thresholds": {"score": 0.5, "overlap": 0.5},
    "families": {},
}
RED = (230, 30, 30)


@pytest.fixture(scope="module", autouse=True)
def _patch_finder():
    """White patches are cars and red ones buses."""

    def run(model, pixels):
        rows = []
        for outline in cv2.findContours(
            (pixels[..., 0] > 130).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
        )[0]:
            left, top, width, height = cv2.boundingRect(outline)
            box = (left + width / 2, top + height / 2, width, height, 0)
            if model.card.oriented:
                (x, y), (length, breadth), degrees = cv2.minAreaRect(outline)
                box = (x + 0.5, y + 0.5, length + 0.5, breadth + 0.5, np.radians(degrees))
            rows.append((*box, 0.9, pixels[int(box[1]), int(box[0]), 1] < 130))
        return np.reshape(rows, (-1, 7))

    real = Detector.run
    Detector.run = lambda model, pixels: (run if model.card.output == "boxes" else real)(model, pixels)
    yield
    Detector.run = real


def detector(folder, **changes):
    return write_brightness_model(folder / "detector.onnx", **DETECTOR | changes)


def search(folder, scene, card=None, **options):
    model = detector(folder, **card or {})
    overlens.objects(scene.save(folder / "scene.tif"), folder / "out.gpkg", model=model, overwrite=True, **options)
    return read_layer(folder / "out.gpkg")


def on_map(shapes):
    return apply_affine(np.array(shapes), HALF_METRE)


@settings(max_examples=15)
@given(st.integers(0, 63), st.integers(0, 63), st.sampled_from([64, 96, 160]), st.sampled_from([None, 128]))
def test_objects_on_borders_and_corners_come_out_once_and_whole(tmp_path_factory, x, y, tile, window):
    cars = [shapely.box(a, b, a + 20, b + 9) for a in range(x, 280, 22) for b in range(y, 280, 32)]
    scene = painted(cars, (300, 300))
    shapes, _ = search(tmp_path_factory.mktemp("run"), scene, {"window": window}, tile=tile, workers=2)
    assert agreement(on_map(cars), shapes, 0.99) == 1


@pytest.mark.parametrize("card", [{}, {"window": 128}, {"passes": 2}, {"passes": 3}])
def test_an_object_longer_than_a_block_comes_out_whole(tmp_path, card):
    things = [shapely.box(40, 40, 400, 88), shapely.box(100, 200, 340, 440), shapely.box(420, 300, 440, 312)]
    shapes, _ = search(tmp_path, painted(things, (480, 480)), card, tile=64)
    assert agreement(on_map(things), shapes, 0.6) == 1  # the stand-in is only as exact as its pixels


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_oriented_boxes_have_their_heading_and_size_on_the_ground(tmp_path, crs):
    # Two buses side by side, each 24 m by 6 m, pointing 30 degrees east of north.
    boxes = np.array([[100, 100, 48, 12, np.radians(-60)], [114, 108, 48, 12, np.radians(-60)]])
    scene = painted(shapely.polygons(corners_of(boxes)))
    _, columns = search(tmp_path, scene if crs == UTM else scene.warped(crs), {"oriented": True}, tile=96)
    np.testing.assert_allclose(columns["angle"], [30, 30], atol=2.5)
    np.testing.assert_allclose([columns["length_m"], columns["width_m"]], [[24, 24], [6, 6]], atol=0.8)
    np.testing.assert_allclose(columns["area_m2"], columns["length_m"] * columns["width_m"], rtol=0.02)


def test_an_image_without_a_scale_gives_pixels(tmp_path):
    scene = painted([shapely.box(10, 20, 40, 30)]).but(transform=None, crs=None)
    shapes, columns = search(tmp_path, scene, {"gsd": {"finest": 1, "coarsest": 1, "assumed": 0.5}})
    assert shapes[0].bounds == (10, 20, 40, 30)
    assert (columns["length_px"][0], "area_m2" in columns) == (30, False)


def test_a_model_that_knows_no_metres_takes_imagery_as_it_comes(tmp_path):
    scene = painted([shapely.box(10, 20, 40, 30)]).but(transform=HALF_METRE @ Affine.scale(20))
    assert search(tmp_path, scene, {"measured": False})[1]["length_m"] == pytest.approx([300], rel=0.01)
    with pytest.raises(OverlensError, match="m pixels, but the model works at"):
        search(tmp_path, scene)


def test_the_area_of_interest_and_the_threshold_narrow_the_result(tmp_path):
    scene = painted([shapely.box(10, 20, 40, 30), shapely.box(200, 200, 230, 210)])
    aoi = write_vectors(tmp_path / "aoi.gpkg", on_map([shapely.box(0, 0, 100, 100)]))
    assert len(search(tmp_path, scene, aoi=aoi)[0]) == 1
    assert len(search(tmp_path, scene, min_score=0.95)[0]) == 0


@given(st.integers(0, 2**32), st.booleans(), st.floats(0.1, 0.7))
def test_suppression_equals_the_plain_greedy_rule(seed, oriented, max_iou):
    rng = np.random.default_rng(seed)
    rows = rng.random((60, 7)) * (40, 40, 20, 20, 3 * oriented, 1, 2) + (0, 0, 2, 2, 0, 0, 0)
    found = Detections.from_rows(rows[np.argsort(-rows[:, 5])])
    shapes, kept = shapely.polygons(corners_of(found.boxes)), []
    for i, shape in enumerate(shapes):
        rivals = shapes[[k for k in kept if found.classes[k] == found.classes[i]]]
        if not (shapely.area(rivals & shape) > max_iou * shapely.area(rivals | shape)).any():
            kept.append(i)
    np.testing.assert_array_equal(suppress(found, max_iou).scores, found.scores[kept])


@given(st.floats(1, 50), st.floats(1, 50), st.floats(-4, 4), st.integers(0, 3), st.booleans())
def test_a_box_is_found_again_from_its_corners_in_any_order(width, height, angle, first, backwards):
    corners = np.roll(corners_of(np.array([[3, 4, width, height, angle]])), first, axis=1)[:, :: -1 if backwards else 1]
    given, fitted = shapely.polygons([corners[0], corners_of(from_corners(corners))[0]])
    assert given.hausdorff_distance(fitted) < 1e-6


def test_average_precision_and_confusion():
    true = Truths(np.array([[x, 0, 10, 10, 0] for x in (0, 20, 40, 60)]), np.array([0, 0, 1, 0]), np.arange(4) == 3)
    calls = [(0, 0.9, 0), (60, 0.85, 0), (1, 0.8, 0), (20, 0.7, 0), (40, 0.6, 0)]  # hit, ignored, twice, hit, misnamed
    outcome = Outcome.of([(Detections.from_rows(np.array([[x, 0, 10, 10, 0, s, c] for x, s, c in calls])), true)])
    assert outcome.average_precision() == pytest.approx((0.5 + 0.5 * 2 / 3 + 0) / 2)
    assert outcome.confusion(2, 0.5).tolist() == [[2, 0, 0], [1, 0, 0], [1, 0, 0]]
    assert outcome.renamed(np.zeros(2, dtype=int)).counts(0.5).tp == 3


@pytest.fixture
def fleet(tmp_path):
    """Six cars and a bus. The first car is labelled a bus, the second twice, the third askew, and the fourth not."""
    things = np.array([shapely.box(x, 40, x + 20, 52) for x in range(10, 220, 30)])
    (tmp_path / "data").mkdir()
    painted(things).coloured(on_map(things[6:]), RED).but(transform=None, crs=None).save(tmp_path / "data" / "a.png")
    labels = [(1, 20, 46), (0, 50, 46), (0, 50, 46), (0, 80, 53), (0, 140, 46), (0, 170, 46), (1, 200, 46)]
    (tmp_path / "data" / "a.txt").write_text(
        "".join(f"{c} {x / 256} {y / 256} {20 / 256} {12 / 256}\n" for c, x, y in labels)
    )
    (tmp_path / "data" / "classes.txt").write_text("Car\nBus\n")
    (tmp_path / "kinds.toml").write_text('"<b>road</b>" = ["car", "bus"]')
    return tmp_path / "data"


def test_evaluate_splits_confusion_by_family_and_draws_a_report(tmp_path, fleet):
    report = tmp_path / "report.html"
    summary = overlens.evaluate(detector(tmp_path), fleet, hierarchy=tmp_path / "kinds.toml", report=report)
    assert summary["confusion"] == [[3, 0, 1], [1, 1, 0], [2, 0, 0]]
    assert [summary["families"][key] for key in ("right", "within", "between")] == [4, 1, 0]
    page = report.read_text()
    assert (page.count("<polyline"), page.count("<img"), "<b>" in page) == (2, 5, False)


def test_a_box_on_an_object_of_an_unknown_class_is_false(tmp_path, fleet):
    (fleet / "classes.txt").write_text("House\nBus\n")
    assert overlens.evaluate(detector(tmp_path), fleet)["fp"] == 6


def test_audit_finds_each_kind_of_error_and_leaves_the_original(tmp_path, fleet):
    before = (fleet / "a.txt").read_bytes()
    summary = overlens.audit(fleet, tmp_path / "clean", model=detector(tmp_path), findings=tmp_path / "list.gpkg")
    assert summary["counts"] == {"duplicate": 1, "wrong-class": 1, "misplaced": 1, "missing": 1}
    by_kind = {doubt["kind"]: doubt for doubt in summary["doubts"]}
    assert (by_kind["wrong-class"]["suggestion"], by_kind["missing"]["bounds"]) == ("car", [100, 40, 120, 52])
    assert by_kind["misplaced"]["where"].endswith("line 4")
    assert len(read_layer(tmp_path / "list.gpkg")[0]) == 4
    assert (fleet / "a.txt").read_bytes() == before
    assert overlens.audit(tmp_path / "clean")["counts"] == {}
    with pytest.raises(OverlensError):
        overlens.audit(fleet, fleet, overwrite=True)


def test_a_submission_scores_as_evaluate_does(tmp_path, fleet):
    overlens.convert(fleet, tmp_path / "dota", to="dota")
    model = detector(tmp_path, classes=["Car", "Bus"])
    overlens.objects(fleet, tmp_path / "out.gpkg", model=model, dota=tmp_path / "found")
    assert overlens.score("dota", tmp_path / "dota", tmp_path / "found")["ap"]["Bus"] == pytest.approx(6 / 11)


@pytest.mark.parametrize(
    ("families", "expected"), [({}, {"van", "taxi"}), ({"car": "a", "van": "a", "taxi": "b"}, {"van"})]
)
def test_a_second_look_renames_within_the_family(tmp_path, families, expected):
    cars = np.array([shapely.box(20, 20, 50, 40), shapely.box(120, 120, 150, 140)])
    scene = painted(cars).coloured(on_map(cars[1:]), (230, 230, 30))
    node, tensor = helper.make_node, helper.make_tensor_value_info
    graph = helper.make_graph(
        [
            node("ReduceMax", ["image"], ["peaks"], axes=[2, 3], keepdims=0),
            node("MatMul", ["peaks", "w"], ["odds"]),
            node("Softmax", ["odds"], ["probabilities"]),
        ],
        "yellow",
        [tensor("image", onnx.TensorProto.FLOAT, ["batch", 3, 64, 64])],
        [tensor("probabilities", onnx.TensorProto.FLOAT, ["batch", 2])],
        [numpy_helper.from_array(np.float32([[0, 5], [0, 0], [10, 0]]), "w")],
    )
    bands = {"bands": CARD["bands"], "mean": [0] * 3, "std": [1] * 3}
    path = write_magenta_model(
        tmp_path / "look.onnx", task="classify", classes=["van", "taxi"], class_weights=[1, 1], **bands
    )
    classifier = onnx.load(path)
    classifier.graph.CopyFrom(graph)
    onnx.save(classifier, path)
    assert set(search(tmp_path, scene, {"families": families}, second_look=path)[1]["class"]) == expected


def yolo(path, output, **metadata):
    """Write a model that gives the same output for any image."""
    tensor = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Identity", ["fixed"], ["output0"])],
        "yolo",
        [tensor("images", onnx.TensorProto.FLOAT, [1, 3, 320, 320])],
        [tensor("output0", onnx.TensorProto.FLOAT, output.shape)],
        [numpy_helper.from_array(output.astype(np.float32), "fixed")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def rows_of(*rows, count=2100):
    return np.pad(np.array(rows), ((0, count - len(rows)), (0, 0)))[None]


@pytest.mark.parametrize(
    ("output", "task", "layout"),
    [
        (rows_of([50, 60, 20, 10, 0.1, 0.8], [51, 60, 20, 10, 0.1, 0.7]).swapaxes(1, 2), "detect", "yolov8"),
        (rows_of([50, 60, 10, 20, 0.1, 0.8, np.pi / 2]).swapaxes(1, 2), "obb", "yolov8-obb"),
        (rows_of([50, 60, 20, 10, 0.8, 0.1, 1]), "detect", "yolov5"),
        (rows_of([50, 60, 10, 20, 0.8, 1, np.pi / 2], count=300), "obb", "yolo-nms-obb"),
        (rows_of([40, 55, 60, 65, 0.8, 1], count=300), "detect", "yolo-nms"),
    ],
)
def test_wrapped_yolo_models_run(tmp_path, output, task, layout):
    model = yolo(tmp_path / "yolo.onnx", output, names="{0: 'car', 1: 'bus'}", task=task)
    assert json.loads(command("wrap", model, "-o", tmp_path / "m.onnx", "--json").stdout)["layout"] == layout
    scene = Scene(painted([]).pixels, None, None).save(tmp_path / "a.png")
    overlens.objects(scene, tmp_path / "out.gpkg", model=tmp_path / "m.onnx")
    shapes, columns = read_layer(tmp_path / "out.gpkg")
    np.testing.assert_allclose(shapely.bounds(shapes), [[40, 55, 60, 65]], atol=1e-4)
    assert (columns["class"][0], columns["score"][0]) == ("bus", 0.8)


@pytest.mark.parametrize(("classes", "cause"), [(None, "does not name its classes"), (list("abcd"), "no usual layout")])
def test_wrap_refuses_to_guess_classes(tmp_path, classes, cause):
    with pytest.raises(OverlensError, match=cause):
        overlens.wrap(yolo(tmp_path / "yolo.onnx", np.zeros((1, 6, 2100))), tmp_path / "m.onnx", classes=classes)
    assert not (tmp_path / "m.onnx").exists()
