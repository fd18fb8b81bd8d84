"""Footprints against a map that the user already has."""

import numpy as np
import pytest
import shapely
from affine import Affine
from support import HALF_METRE, UTM, painted, read_layer, write_brightness_model, write_vectors

import overlens
from overlens.cli import summaries
from overlens.errors import LabelError, OutputError
from overlens.imagery.ground import apply_affine, reproject
from overlens.review.result import Result

HOUSES = shapely.box(
    *np.array([(x, y, x + 14 + x % 5, y + 12 + y % 7) for x in (20, 63, 111, 152) for y in (20, 57, 103)]).T
)
GONE = shapely.box(30, 170, 50, 190)


def on_map(shapes):
    return apply_affine(np.array(shapes), HALF_METRE)


@pytest.fixture
def compare(tmp_path, bright):
    """Return the summary, the shapes, and the status of each mapped building's name with the count of new ones."""

    def run(mapped, *, roofs=HOUSES, crs=UTM, name="map.gpkg", scene=None, columns=None, model=bright, **options):
        columns = {"name": np.arange(len(mapped)).astype(str), **(columns or {})}
        path = write_vectors(tmp_path / name, reproject(on_map(mapped), UTM, crs), crs, columns)
        scene = scene or painted(roofs).save(tmp_path / "a.tif")
        summary = overlens.buildings(
            scene, tmp_path / "out.gpkg", model=model, existing=path, overwrite=True, **options
        )
        return summary, *read_layer(tmp_path / "out.gpkg")

    return run


def by_name(columns):
    return {int(name): status for name, status in zip(columns["name"], columns["status"], strict=True) if name}


def counts(summary):
    return list(summary["existing"]["status"].values())


@pytest.mark.parametrize(("crs", "name"), [(UTM, "map.gpkg"), ("EPSG:4326", "map.geojson"), ("EPSG:3857", "map.fgb")])
def test_new_matched_and_missing_keep_the_users_columns(compare, crs, name):
    own = {"status": ["built"] * 11, "floors": list(range(11))}
    summary, shapes, columns = compare([*HOUSES[:10], GONE], crs=crs, name=name, columns=own)
    assert (counts(summary), summary["buildings"]) == ([2, 10, 1, 0], 12)
    assert by_name(columns) == dict(enumerate(["matched"] * 10 + ["missing"]))
    assert [columns[key][-1] for key in ("input_status", "floors", "image")] == ["built", 10, "a.tif"]
    assert np.isnan(columns["score"][-1])
    assert shapes[-1].hausdorff_distance(on_map([GONE])[0]) < 0.01
    assert "Found 10 of the 11" in summaries.buildings(summary)


def test_ground_that_was_not_seen_is_never_missing(compare, tmp_path):
    valid = np.ones((256, 256), dtype=bool)
    valid[200:, :100] = False
    unseen = shapely.box([20, 250, 5000, 200], [220, 20, 20, 200], [40, 270, 5020, 220], [240, 40, 40, 220])
    aoi = write_vectors(tmp_path / "aoi.gpkg", on_map([shapely.box(0, 0, 256, 256) - shapely.box(190, 190, 256, 256)]))
    summary, _, columns = compare([*unseen, GONE], scene=painted(HOUSES).save(tmp_path / "a.tif", mask=valid), aoi=aoi)
    assert by_name(columns) == dict(enumerate(["not-observed"] * 4 + ["missing"]))
    assert counts(summary) == [12, 0, 1, 4]


def test_a_building_under_cloud_is_not_missing(compare, tmp_path):
    scene = painted([shapely.box(0, 130, 256, 256)]).save(tmp_path / "a.tif")
    blind = write_brightness_model(tmp_path / "blind.onnx", mean=[2, 2, 2])
    assert by_name(compare([GONE], scene=scene, model=blind)[2]) == {0: "not-observed"}


def test_a_footprint_just_outside_the_area_still_accounts_for_its_building(compare, tmp_path):
    aoi = write_vectors(tmp_path / "aoi.gpkg", on_map([shapely.box(0, 0, 49, 256)]))
    summary = compare([shapely.box(38, 20, 58, 40)], roofs=[shapely.box(41, 20, 61, 40)], aoi=aoi)[0]
    assert (counts(summary), summary["existing"]["found"]) == ([0, 0, 0, 0], 1)


@pytest.mark.parametrize("tile", [64, None])
def test_mapped_buildings_outside_the_area_are_kept_whatever_was_searched(compare, tmp_path, tile):
    aoi = write_vectors(tmp_path / "aoi.gpkg", on_map([shapely.box(0, 0, 49, 256)]))
    summary, _, columns = compare(HOUSES, aoi=aoi, tile=tile)
    assert by_name(columns) == dict(enumerate(["matched"] * 3 + ["not-observed"] * 9))
    assert summary["existing"]["found"] == 3


def test_a_map_that_is_metres_off_still_matches(compare):
    summary, _, columns = compare(apply_affine(np.array([*HOUSES, GONE]), Affine.translation(-14, 10)))
    assert by_name(columns) == dict(enumerate(["matched"] * 12 + ["missing"]))
    assert summary["existing"]["shift_m"] == pytest.approx([7, 5], abs=0.5)


def test_a_row_of_like_houses_is_not_slid_along(compare):
    row = shapely.box(np.arange(10, 240, 24), 20, np.arange(24, 254, 24), 40)
    assert counts(compare(row[:-1], roofs=row[1:])[0]) == [1, 8, 1, 0]


def test_terraces_parts_points_and_broken_shapes(compare):
    terrace = shapely.box([20, 42, 64], 20, [40, 62, 84], 50)
    hall, depot = shapely.box(120, 20, 200, 60), shapely.box(120, 180, 220, 240)
    huts = shapely.box([20, 70, 120, 170], 100, [30, 80, 140, 178], [110, 110, 120, 108])
    mapped = [
        shapely.box(20, 20, 84, 50),
        *shapely.box([120, 165], 20, [165, 200], 60),
        *shapely.points([25, 84], 105),  # on a hut, and beside one
        shapely.Polygon([(120, 100), (140, 120), (140, 100), (120, 120)]),
        shapely.box(177, 100, 185, 108),  # drawn 3.5 m off
        shapely.box(130, 190, 140, 200),  # a shed where a depot now stands
        shapely.Point(40, 180),
        None,
    ]
    summary, shapes, columns = compare(mapped, roofs=[*terrace, hall, *huts, depot])
    assert (counts(summary), summary["existing"]["found"]) == ([1, 8, 1, 0], 8)
    assert by_name(columns) == dict.fromkeys([0, 1, 3, 4, 5, 6], "matched") | {8: "missing"}
    assert shapes[-1].area == pytest.approx(4, rel=0.01)
    assert np.isnan(columns["area_m2"][-1])
    assert "1 row(s)" in summary["notes"][-1]


def test_an_empty_map_and_an_empty_scene(compare):
    assert counts(compare([])[0]) == [12, 0, 0, 0]
    assert counts(compare([GONE], roofs=[])[0]) == [0, 0, 1, 0]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_layers_csv_points_and_pixels(tmp_path, bright):
    def run(scene, existing):
        return counts(overlens.buildings(scene, tmp_path / "o.csv", model=bright, existing=existing, overwrite=True))

    scene, project = painted(HOUSES).save(tmp_path / "a.tif"), tmp_path / "project.gpkg"
    for layer, shapes in (("old", HOUSES[:3]), ("plots", HOUSES)):
        write_vectors(project, on_map(shapes), layer=layer)
    assert run(scene, f"{project}:old") == [9, 3, 0, 0]
    with pytest.raises(LabelError, match=r"--existing .*:LAYER"):
        run(scene, project)
    with pytest.raises(OutputError, match="part of the input"):
        overlens.buildings(scene, project, model=bright, existing=f"{project}:old", overwrite=True)

    points = shapely.get_coordinates(reproject(shapely.centroid(on_map([HOUSES[0], GONE])), UTM, "EPSG:4326"))
    (tmp_path / "points.csv").write_text("lon,lat\n" + "".join(f"{x},{y}\n" for x, y in points))
    assert run(scene, tmp_path / "points.csv") == [11, 1, 1, 0]

    photo = painted(HOUSES).but(transform=None, crs=None).save(tmp_path / "photo.png")
    assert run(photo, write_vectors(tmp_path / "pixels.gpkg", [*HOUSES, GONE], None)) == [0, 12, 1, 0]
    with pytest.raises(LabelError, match="no CRS"):
        run(scene, tmp_path / "pixels.gpkg")


def test_reviewing_knows_what_was_not_observed(tmp_path):
    columns = {"status": ["new", "missing", "not-observed"], "score": [0.9, None, None], "class": ["building"] * 3}
    path = write_vectors(tmp_path / "a.gpkg", shapely.box([0, 20, 40], 0, [10, 30, 50], 10), columns=columns)
    assert Result(path).predictions.labels().tolist() == ["building", "building", "not-observed"]
