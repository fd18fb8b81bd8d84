"""Collars, band orders, the antimeridian, archives and typing slips give the right result, or a message that helps."""

import csv
import json
import zipfile

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.rpc import RPC
from support import UTM, Scene, find, painted, read_layer, write_vectors

import overlens
from overlens.errors import LabelError, ModelError
from overlens.imagery.grid import Scale, Window, plan_grid
from overlens.imagery.ground import WGS84, apply_affine, reproject
from overlens.imagery.mosaic import open_mosaics
from overlens.imagery.reader import Reader
from overlens.labels.output import Features, VectorOutput
from overlens.labels.tables import read_csv, read_table
from overlens.labels.vectors import read_vectors
from overlens.training.buildings.config import BuildingsConfig
from overlens.training.config import read_config
from overlens.training.landcover.config import CoverConfig

ROWS, COLS = np.indices((400, 400))
COLLAR = (ROWS + COLS < 330) | (ROWS > 396)
HOUSE = np.array([shapely.box(500_010, 4_999_900, 500_030, 4_999_920)])


def reader_of(path):
    (mosaic,) = open_mosaics([str(path)])
    return Reader(mosaic, plan_grid(mosaic, Scale(0.3, 0.6, 0.5)))


def valid_in(path):
    with reader_of(path) as reader:
        return reader.read(reader.grid.window).valid


def collared(value, dtype=np.uint8):
    """A collar, with two patches of the same value in the picture, one of them cut by the file's edge."""
    pixels = np.full((3, 400, 400), 90, dtype)
    pixels[:, COLLAR] = pixels[:, 250:275, 250:280] = pixels[:, 100:120, 380:] = value
    return Scene(pixels)


@pytest.mark.parametrize("tagged", [False, True])
@pytest.mark.parametrize("value", [0, 255])
def test_a_collar_is_no_data_and_roofs_and_shadows_are_not(tmp_path, value, tagged):
    path = collared(value).save(tmp_path / "a.tif", nodata=value if tagged else None)
    np.testing.assert_array_equal(valid_in(path), ~COLLAR)


def test_other_white_collars(tmp_path, bright):
    np.testing.assert_array_equal(valid_in(collared(65535, np.uint16).save(tmp_path / "a.tif")), ~COLLAR)
    lossy = collared(255).save(tmp_path / "b.tif", compress="jpeg", photometric="ycbcr")
    assert (valid_in(lossy) != ~COLLAR).mean() < 0.01
    assert len(find(collared(255).save(tmp_path / "c.tif", nodata=255), tmp_path, model=bright)[0]) == 2


@pytest.mark.parametrize(("gsd", "overviews"), [(0.4, ()), (0.1, ()), (0.1, [2, 4])])
def test_a_small_survey_has_a_white_collar_all_around(tmp_path, bright, gsd, overviews):
    survey = np.hypot(ROWS - 210, COLS - 190) < 225
    pixels = np.where(survey, 30, 255).astype(np.uint8)
    pixels[160:240, 160:240] = 255
    scene = Scene(np.array([pixels] * 3), Affine(gsd, 0, 500_000, 0, -gsd, 5_000_000))
    shapes, _ = find(scene.save(tmp_path / "a.tif", overviews=overviews), tmp_path, model=bright)
    assert shapely.area(shapes).tolist() == [pytest.approx((80 * gsd) ** 2, rel=0.15)]


def test_a_plain_picture_has_no_collar(tmp_path):
    assert valid_in(collared(255).but(transform=None, crs=None).save(tmp_path / "a.png")).all()


@pytest.mark.parametrize("value", [0, 255])
def test_snow_and_deep_water_in_a_corner_are_ground(tmp_path, value):
    fading = np.abs(value - (ROWS + COLS - 330).clip(0, 150)).astype(np.uint8)
    assert valid_in(Scene(np.array([fading] * 3)).save(tmp_path / "a.tif")).all()


def test_large_white_roofs_are_ground(tmp_path):
    pixels = np.full((3, 400, 400), 90, np.uint8)
    pixels[:, :220, :120] = pixels[:, 330:380, 40:380] = 255  # 110 m in a corner, and 170 m
    assert valid_in(Scene(pixels).save(tmp_path / "a.tif")).all()
    pixels[:, :, :20] = pixels[:, :220, :120] = 255
    np.testing.assert_array_equal(valid_in(Scene(pixels).save(tmp_path / "b.tif"))[300:], COLS[300:] >= 20)


@pytest.mark.parametrize("collar", [False, True])
def test_small_tiles_tell_a_white_roof_from_a_collar_together(tmp_path, collar):
    pixels = np.full((3, 400, 400), 90, np.uint8)
    pixels[:, 200:330, 200:240] = 255  # from a tile's corner, and longer than its side
    missing = (ROWS + COLS < 330) & collar
    pixels[:, missing] = 255
    for top, left in np.ndindex(4, 4):
        Scene(pixels).crop(*np.multiply((left, top, left + 1, top + 1), 100)).save(tmp_path / f"{top}{left}.tif")
    np.testing.assert_array_equal(valid_in(tmp_path), ~missing)
    assert valid_in(tmp_path / "22.tif").all()


@pytest.fixture(scope="module", params=[(0, 0), (255, 255), (255, None)])
def blotched(request, tmp_path_factory):
    value, nodata = request.param
    scene = collared(value)
    scene.pixels[:, np.kron(np.random.default_rng(0).random((80, 80)) < 0.36, np.ones((5, 5), dtype=bool))] = value
    with reader_of(scene.save(tmp_path_factory.mktemp("blotched") / "a.tif", nodata=nodata)) as reader:
        yield reader, reader.read(reader.grid.window).valid


@given(left=st.integers(0, 340), top=st.integers(0, 340), side=st.integers(1, 60))
def test_no_data_does_not_depend_on_the_window(blotched, left, top, side):
    reader, whole = blotched
    image = reader.read(Window(left, top, left + side, top + side))
    np.testing.assert_array_equal(image.valid if image else False, whole[top : top + side, left : left + side])


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_four_unnamed_bands_are_told_by_their_pixels_and_a_mosaic_agrees(tmp_path, order):
    hazy = np.random.default_rng(0).random((64, 192)) * np.reshape([900, 800, 600], (3, 1, 1))
    hazy += np.reshape([200, 400, 700], (3, 1, 1))
    hazy[..., 128:] = 500
    scene = Scene(hazy[[*order, 1]].astype(np.uint16))
    for left in (0, 64, 128):
        scene.crop(left, 0, left + 64, 64).save(tmp_path / f"{left}.tif")
    (mosaic,) = open_mosaics([str(tmp_path)])
    assert {source.bands.indexes for source in mosaic.sources} == {tuple(band + 1 for band in order)}


@pytest.mark.parametrize("fourth", ["infrared", "alpha"])
def test_the_sea_does_not_turn_the_bands_round(tmp_path, fourth):
    depth = np.random.default_rng(0).random((64, 64))
    sea = np.array([200 + 100 * depth, 400 + 300 * depth, 500 + 500 * depth, 100 + 50 * depth])
    sea[:, :16] = np.reshape([400, 400, 300, 900], (4, 1, 1)) * (0.5 + depth[:16])  # the shore
    if fourth == "alpha":
        sea[3] = 65535
    (mosaic,) = open_mosaics([str(Scene(sea.astype(np.uint16)).save(tmp_path / "a.tif"))])
    assert mosaic.sources[0].bands.indexes == (1, 2, 3)


def test_planets_analytic_files_start_with_blue_whatever_their_tags(tmp_path):
    path = Scene(np.ones((4, 8, 8), np.uint16)).save(tmp_path / "1_3B_AnalyticMS_SR.tif", photometric="rgb")
    assert overlens.inspect(path)["scenes"][0]["bands"] == [3, 2, 1]


def test_rpcs_are_laid_at_the_height_of_their_ground(tmp_path):
    one, east, north, up = np.eye(20)[:4]
    rpcs = RPC(
        height_off=2000, height_scale=500, lat_off=10, lat_scale=1e-4, long_off=20, long_scale=1e-4,
        line_off=32, line_scale=32, line_num_coeff=list(-north), line_den_coeff=list(one),
        samp_off=32, samp_scale=32, samp_num_coeff=list(east + up), samp_den_coeff=list(one),
    )  # fmt: skip
    path = painted([], (64, 64)).but(transform=None, crs=None).save(tmp_path / "a.tif", rpcs=rpcs)
    with reader_of(path) as reader:
        assert reader.mosaic.bounds == pytest.approx((19.9999, 9.9999, 20.0001, 10.0001), abs=1e-5)
        assert reader.read(reader.grid.window).valid.mean() > 0.9


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32760", Affine(0.5, 0, 819_390, 0, -0.5, 8_118_060)),
        (WGS84, Affine(4.5e-6, 0, 179.99942, 0, -4.5e-6, -17)),
        (WGS84, Affine(4.5e-6, 0, -180.00058, 0, -4.5e-6, -17)),
    ],
)
def test_both_sides_of_the_antimeridian(tmp_path, bright, crs, transform):
    roofs = np.array([shapely.box(left, 100, left + 30, 130) for left in (20, 200)])
    scene = painted(roofs).but(crs=crs, transform=transform).save(tmp_path / "data" / "a.tif")
    labels = shapely.transform(reproject(apply_affine(roofs, transform), crs, WGS84), lambda p: (p + 180) % 360 - 180)
    assert np.sign(shapely.bounds(labels)[:, 0]).tolist() == [1, -1]
    file = write_vectors(tmp_path / "data" / "labels.gpkg", labels, WGS84)
    assert overlens.inspect(tmp_path / "data")["data"][0]["buildings"] == 2
    assert read_table(file).rows_on(open_mosaics([str(scene)]), alone=True).tolist() == [0, 1]

    aoi = write_vectors(tmp_path / "aoi.gpkg", shapely.buffer(labels, 5e-5), WGS84)
    overlens.buildings(scene, tmp_path / "a.geojson", model=bright, aoi=aoi)
    found, columns = read_layer(tmp_path / "a.geojson")
    assert shapely.intersects(found[:, None], labels).sum(axis=0).tolist() == [1, 1]
    assert columns["area_m2"] == pytest.approx([220, 220], rel=0.1)
    find(scene, tmp_path, model=bright)
    assert overlens.inspect(tmp_path / "found.gpkg")["crs"] == crs


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("crs", ["EPSG:32633+5773", "EPSG:4979", "EPSG:3857", None])
def test_labels_in_any_crs_or_none_find_their_scene(tmp_path, crs):
    painted([]).save(tmp_path / "scène 1.TIF", driver="GTiff")
    write_vectors(tmp_path / "bâtiments 1.gpkg", reproject(HOUSE, UTM, crs), crs)
    (tmp_path / "._bâtiments 1.gpkg").write_bytes(b"a macOS resource fork")
    assert overlens.inspect(tmp_path)["data"][0]["buildings"] == 1


def test_sidecars_in_upper_case(tmp_path):
    path = painted([]).but(transform=None, crs=None).save(tmp_path / "A.PNG", driver="PNG")
    (tmp_path / "A.PGW").write_bytes(b"0.5\r\n0\r\n0\r\n-0.5\r\n500000.25\r\n4999999.75\r\n")
    (tmp_path / "A.PRJ").write_text(rasterio.CRS.from_string(UTM).to_wkt(version="WKT1_ESRI"))
    assert overlens.inspect(path)["scenes"][0]["crs"] == UTM


@pytest.mark.parametrize(
    ("name", "folder"), [("a.zip", ""), ("A.ZIP", ""), ("é 1.zip", "export 1/"), ("a.shp.zip", "")]
)
def test_zipped_shapefiles(tmp_path, name, folder):
    write_vectors(tmp_path / "parts" / "a.shp", HOUSE, columns={"class": ["café"]})
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for part in (tmp_path / "parts").iterdir():
            archive.write(part, folder + part.name)
            archive.writestr(f"__MACOSX/{folder}._{part.name}", "a macOS resource fork")
    assert read_table(tmp_path / name, buildings=True).column("class", ()) == ["café"]
    assert overlens.inspect(tmp_path / name)["crs"] == UTM


@pytest.mark.parametrize("above", ["", "sep=;\r\n", "Survey of May;;\r\n;;\r\n", "Survey of May\r\n\r\n"])
def test_points_as_a_spreadsheet_saves_them(tmp_path, above):
    (tmp_path / "a.CSV").write_bytes(f"{above}Lat;Lon;Class\r\n45,25;15,5;café\r\n".encode("utf-8-sig"))
    table = read_csv(tmp_path / "a.CSV", [])
    assert (table.column("class", ()), table.store.bounds[0, :2].tolist()) == (["café"], [15.5, 45.25])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson", '{"type": "FeatureCollection", "features": []}'.encode("utf-16"), "not in UTF-8"),
        ("a.geojson", b'[{"id": 1}]', "bare JSON list"),
        ("a.zip", b"half a download", "not a zip file"),
    ],
)
def test_unreadable_vectors_say_why(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(LabelError, match=cause):
        read_vectors(tmp_path / name)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"Feature"', '"feature"', "feature 2 has the `type` 'feature'"),
        ('"type": "Feature",', "", "feature 2 has no `type`"),
        ('"Polygon"', '"Poligon"', "feature 2 .* Did you mean 'Polygon'"),
    ],
)
def test_no_feature_is_lost_to_a_misspelt_type(tmp_path, right, wrong, cause):
    feature = json.dumps({"type": "Feature", "properties": {"coordinates": 1}, "geometry": HOUSE[0].__geo_interface__})
    collection = '{"type": "FeatureCollection", "features": [%s, %s]}'
    (path := tmp_path / "a.geojson").write_text(collection % (feature, feature))
    assert len(read_vectors(path).shapes) == 2
    path.write_text(collection % (feature, feature.replace(right, wrong)), encoding="utf-8-sig")
    with pytest.raises(LabelError, match=cause):
        read_vectors(path)


@pytest.mark.parametrize(
    ("kind", "text", "hint"),
    [
        (BuildingsConfig, "[training]\r\nlearningrate = 0.1", "Did you mean `training.learning_rate`"),
        (BuildingsConfig, "[Trainig]\r\nbatch = 4", "Did you mean `training`"),
        (BuildingsConfig, "batch = 4", "Did you mean `training.batch`"),
        (BuildingsConfig, "[card]\r\nzzz = 4", "Choose from: licence, sources"),
        (CoverConfig, "[[training.phases]]\r\nepochs = 1\r\nlovaz = 1", "Did you mean `training.phases.lovasz`"),
    ],
)
def test_a_mistyped_config_key_gets_the_nearest(tmp_path, kind, text, hint):
    (tmp_path / "a.toml").write_bytes(text.encode("utf-8-sig"))
    with pytest.raises(ModelError, match=hint):
        read_config(tmp_path / "a.toml", kind)


@pytest.mark.filterwarnings("ignore:Invalid value type")
def test_a_dash_for_a_coordinate_is_no_point_and_not_zero(tmp_path):
    (tmp_path / "sites.csv").write_text("Lon,Lat\n-,10\n3,.\n0,4\n 1.5 ,0\n")
    points = shapely.from_wkb(read_table(tmp_path / "sites.csv", points=True).store.wkb.to_pylist())
    assert points.tolist() == [None, None, shapely.Point(0, 4), shapely.Point(1.5, 0)]


def test_csv_output_carries_no_formula(tmp_path):
    texts = ["=1+1", "+1", "-1", "@A1", "\t=1"]
    features = Features(np.repeat(HOUSE, len(texts)), {"=name": texts})
    VectorOutput(tmp_path / "a.csv", overwrite=False).write([features], {"=name": "string"}, UTM)
    with (tmp_path / "a.csv").open(newline="") as file:
        assert [row["'=name"] for row in csv.DictReader(file)] == [f"'{text}" for text in texts]
