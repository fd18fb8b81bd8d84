import json

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from support import HALF_METRE, painted, write_vectors

import overlens
from overlens import OverlensError
from overlens.cli import scores as text
from overlens.imagery.ground import apply_affine
from overlens.imagery.source import RENDERED
from overlens.scoring.analysis import IOUS, Conditions, Outcome, agreement, analyse
from overlens.scoring.matching import compare, match

# Twelve houses in no regular pattern, so that only one shift fits. The first two are 25 m², and the rest over 100.
_CORNERS = np.mgrid[:3, :4].reshape(2, -1).T * (70, 55) + np.random.default_rng(0).integers(20, 40, (12, 2))
_SIDES = np.array([[10, 10]] * 2 + [[22 + i, 20] for i in range(10)])
HOUSES = shapely.box(*_CORNERS.T, *(_CORNERS + _SIDES).T)
ON_MAP = apply_affine(HOUSES, HALF_METRE)
NADIR, NORTH, SOUTH = (
    "nadir7_catid_1030010003D22F00",
    "nadir53_catid_1030010003193D00",
    "nadir32_catid_103001000392F600",
)


def moved(shapes, right, down):
    return shapely.transform(shapes, lambda points: np.add(points, (right, down)))


def counts(figures):
    return figures["tp"], figures["fp"], figures["fn"]


def outcome(proposals, scores=None, truths=HOUSES, **conditions):
    scores = np.ones(len(proposals)) if scores is None else np.array(scores)
    comparison = compare(truths, proposals, scores, region=shapely.box(-99, -99, 999, 999))
    return Outcome(comparison, shapely.area(comparison.truths) / 4, Conditions(**conditions))


def _whole(shapes):
    return compare(shapes, shapes, np.ones(len(shapes)), region=shapely.box(*shapely.total_bounds(shapes)).buffer(1))


def test_groups_by_angle_direction_and_sun():
    figures = analyse(
        [
            outcome(HOUSES, angle=25.4, azimuth=350, sun_azimuth=160),
            outcome(HOUSES[:6], angle=26, azimuth=10, sun_azimuth=160),
            outcome(HOUSES[:4], angle=41, azimuth=200, sun_azimuth=160),
            outcome(HOUSES[:1]),
        ]
    )
    assert {name: c["tp"] for name, c in figures["angle_bins"].items()} == {"0-25": 12, "26-40": 6, "over 40": 4}
    assert figures["angle_mean_f1"] == pytest.approx((1 + 2 / 3 + 1 / 2) / 3)
    assert counts(figures["over_25"]) == (10, 0, 14)
    assert list(figures["by_angle"]) == ["25", "26", "41"]
    assert {name: c["tp"] for name, c in figures["by_direction"].items()} == {"north": 18, "south": 4}
    assert list(figures["by_sun"]["against the sun"]["angle_bins"]) == ["over 40"]


def test_areas_corners_and_calibration():
    proposals = np.append(shapely.segmentize(HOUSES[1:4], 3), shapely.box(300, 300, 320, 320))
    figures = analyse([outcome(proposals, [0.95, 0.95, 0.35, 0.35])])
    assert figures["recall_by_area"]["under 40"] == {"labels": 2, "found": 1, "recall": 0.5}
    assert figures["median_corners"] == 4
    turned = apply_affine(shapely.segmentize(HOUSES, 7), HALF_METRE @ Affine.rotation(25))
    assert analyse([outcome(HOUSES)._replace(comparison=_whole(turned))])["median_corners"] == 4
    assert [(part["count"], part["right"]) for part in figures["calibration"]["bins"]] == [(2, 0.5), (2, 1)]
    assert figures["calibration"]["error"] == pytest.approx(0.1)
    assert analyse([outcome(proposals, [4, 3, 2, 1])])["calibration"] is None
    assert analyse([outcome(HOUSES[:0])])["median_corners"] is None


BOXES = st.lists(st.tuples(*[st.integers(0, 8)] * 2, *[st.integers(2, 8)] * 2), max_size=6).map(
    lambda boxes: np.array([shapely.box(x, y, x + w, y + h) for x, y, w, h in boxes], dtype=object)
)


@given(BOXES, BOXES)
def test_recall_at_each_iou_is_that_of_matching_at_it(truths, proposals):
    hits = [(match(truths, proposals, np.ones(len(proposals)), iou) >= 0).sum() for iou in IOUS]
    recalls = analyse([outcome(proposals, truths=truths)])["recall_by_iou"].values()
    assert list(recalls) == pytest.approx([n / max(1, len(truths)) for n in hits])


def test_agreement_counts_each_building_once():
    found = agreement([[outcome(shapes).comparison] for shapes in (HOUSES[:5], HOUSES[3:7], HOUSES[4:6])])
    assert found == {"none": 5, "some": 6, "all": 1, "found_by": [5, 4, 2, 1], "alone": [3, 1, 0]}


def write_xbd(folder, transform=None, crs=None):
    """Write a pair whose after-image lies 4 m off its labels, and lacks one badly damaged house and one sound one."""
    grades = ["no-damage"] * 8 + ["minor-damage", "major-damage", "major-damage", "destroyed"]
    views = (("pre", HOUSES, [None] * 12, 12), ("post", moved(np.delete(HOUSES, [0, 9]), 7, -4), grades, 43))
    (folder / "labels").mkdir(parents=True)
    for when, shown, subtypes, angle in views:
        name = f"flood_00000001_{when}_disaster"
        painted(shown).but(transform=transform, crs=crs).save(folder / "images" / f"{name}.tif")
        xy = [{"wkt": shape.wkt, "properties": {"subtype": g}} for shape, g in zip(HOUSES, subtypes, strict=True)]
        told = {"off_nadir_angle": angle, "target_azimuth": 90, "sun_azimuth": 150}
        (folder / "labels" / f"{name}.json").write_text(json.dumps({"features": {"xy": xy}, "metadata": told}))
    return folder


def test_after_images_are_aligned_and_leave_the_headline_alone(tmp_path, bright):
    data = write_xbd(tmp_path / "xbd")
    plain = overlens.evaluate(bright, data)
    both = overlens.evaluate(bright, data, views="both", report=tmp_path / "r.html")
    assert counts(plain) == counts(both) == (12, 0, 0)
    assert "after" not in plain
    assert counts(both["after"]) == counts(both["after"]["by_collect"]["flood"]["angle_bins"]["over 40"]) == (8, 0, 1)
    assert "flood" in text.evaluate(both)
    assert "after-images with the most errors" in (tmp_path / "r.html").read_text(encoding="utf-8")

    (data / "labels" / "flood_00000001_pre_disaster.json").unlink()
    alone = overlens.evaluate(bright, data, views="after", look="30,0", flips=True)
    assert counts(alone) == counts(alone["angle_bins"]["26-40"]) == (8, 0, 1)


@pytest.mark.parametrize(("name", "placed"), [("a.gpkg", False), ("a.csv", False), ("a.geojson", True)])
def test_a_file_of_footprints_scores_as_its_model_does(tmp_path, bright, name, placed):
    data = write_xbd(tmp_path / "xbd", *((HALF_METRE, "EPSG:32633") if placed else ()))
    overlens.buildings(data / "images", tmp_path / name, model=bright)
    summary = overlens.evaluate(tmp_path / name, data, views="both")
    assert (counts(summary), counts(summary["after"])) == ((12, 0, 0), (8, 0, 1))
    assert summary["calibration"]["error"] < 0.05


@pytest.fixture
def place(tmp_path):
    painted(HOUSES).save(tmp_path / "place" / "a.tif")
    return write_vectors(tmp_path / "place" / "labels.gpkg", ON_MAP).parent


def test_a_file_without_scores_is_compared_with_a_model(tmp_path, place, bright):
    theirs = write_vectors(tmp_path / "R&D.fgb", ON_MAP[:5])
    summary = overlens.evaluate(theirs, place, against=bright, complete=True, report=tmp_path / "r.html")
    assert (counts(summary), summary["calibration"], summary["angle_bins"]) == ((5, 0, 7), None, {})
    assert summary["agreement"]["found_by"] == [0, 7, 5]
    assert "only bright.onnx" in text.evaluate(summary)
    assert "R&D" not in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_footprints_find_their_image_whatever_it_is_called(tmp_path, bright, placed):
    scene = painted(HOUSES) if placed else painted(HOUSES).but(transform=None, crs=None)
    for name in ("-122_37", "two  spaces", "plain"):
        scene.save(tmp_path / "data" / f"{name}.tif")
        write_vectors(tmp_path / "data" / f"{name}.fgb", ON_MAP if placed else HOUSES, scene.crs)
    overlens.buildings(tmp_path / "data", tmp_path / "found.csv", model=bright)
    assert counts(overlens.evaluate(tmp_path / "found.csv", tmp_path / "data", complete=True)) == (36, 0, 0)


def test_buildings_copied_from_an_existing_map_are_not_found_ones(tmp_path, place):
    statuses = ["new", "matched", "missing", "not-observed"]
    marked = write_vectors(tmp_path / "marked.gpkg", ON_MAP[:4], columns={"status": statuses})
    assert counts(overlens.evaluate(marked, place, complete=True)) == (2, 0, 10)


def test_a_footprint_counts_in_both_chips_that_it_crosses(tmp_path, bright):
    scene, cut = painted(HOUSES), int(HOUSES[5].centroid.x)
    for number, (left, right) in enumerate(((0, cut), (cut, 256))):
        scene.crop(left, 0, right, 256).save(tmp_path / "sn" / "PS-RGB" / f"AOI_2_Vegas_img{number}.tif")
        write_vectors(tmp_path / "sn" / "geojson" / f"AOI_2_Vegas_img{number}.geojson", ON_MAP)
    overlens.buildings(tmp_path / "sn", tmp_path / "found.gpkg", model=bright)
    summary = overlens.evaluate(tmp_path / "found.gpkg", tmp_path / "sn")
    assert summary["tp"] > 12
    assert summary["f1"] == 1


def test_rendered_imagery_is_named(tmp_path, place, bright):
    assert not overlens.evaluate(bright, place)["rendered"]
    painted(HOUSES).save(place / "a.tif", tags={"TIFFTAG_IMAGEDESCRIPTION": RENDERED})
    summary = overlens.evaluate(bright, place, report=tmp_path / "r.html")
    assert summary["rendered"]
    assert "rendered" in text.evaluate(summary)
    assert "rendered" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_unsound_evaluations_are_refused(tmp_path, place, bright):
    far = write_vectors(tmp_path / "far.gpkg", moved(ON_MAP, 5000, 0))
    worded = write_vectors(tmp_path / "worded.gpkg", ON_MAP[:1], columns={"score": ["high"]})
    for model, options, message in (
        (far, {}, "No footprint of"),
        (worded, {}, "no number"),
        (far, {"flips": True}, "are for a model"),
        (place / "labels.gpkg", {}, "against itself"),
        (tmp_path / "none.gpkg", {}, "does not exist"),
        (bright, {"views": "after"}, "no after-images"),
        (bright, {"views": "post"}, "Choose from"),
    ):
        with pytest.raises(OverlensError, match=message):
            overlens.evaluate(model, place, **options)


def write_submission(path, shapes_by_collect):
    rows = [
        f'Atlanta_{collect}_743501_3728739,{i},"{shape.wkt}",0.9'
        for collect, shapes in shapes_by_collect.items()
        for i, shape in enumerate(shapes)
    ]
    path.write_text("\n".join(["ImageId,BuildingId,PolygonWKT_Pix,Confidence", *rows]))
    return path


def test_submissions_are_analysed_by_their_image_ids(tmp_path):
    truth = write_submission(tmp_path / "truth.csv", dict.fromkeys((NADIR, NORTH, SOUTH), HOUSES))
    first = write_submission(tmp_path / "a.csv", {NADIR: HOUSES, SOUTH: HOUSES[2:8], NORTH: HOUSES[2:6]})
    second = write_submission(tmp_path / "b.csv", {NADIR: HOUSES[:6], "nadir9_catid_" + "0" * 16: HOUSES[:1]})
    summary = overlens.score("spacenet", truth, [first, second], report=tmp_path / "r.html")
    assert summary["angle_mean_f1"] == pytest.approx(summary["score"])
    assert summary["score"] == overlens.score("spacenet", truth, first)["score"]
    assert counts(summary["by_direction"]["north"]) == counts(summary["by_sun"]["with the sun"]) == (4, 0, 8)
    assert summary["recall_by_area"]["under 40"]["recall"] == pytest.approx(1 / 3)
    assert summary["agreement"]["found_by"] == [14, 16, 6]
    assert "mean of the bins" in text.score(summary)
    assert "<svg" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with pytest.raises(OverlensError, match="already exists"):
        overlens.score("spacenet", truth, first, report=tmp_path / "r.html")
    with pytest.raises(OverlensError, match="Only spacenet"):
        overlens.score("coco", truth, [first, second])
