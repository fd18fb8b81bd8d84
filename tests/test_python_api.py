"""Arrays, open data sets and GeoDataFrames as inputs, and results that read themselves back."""

import base64
import copy
import gc
import json
import pickle
import re
import tempfile
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.vrt import WarpedVRT
from support import HALF_METRE, UTM, agreement, painted, write_vectors
from test_landcover import FINE, blobs, scene_of, write_colour_model

import overlens
from overlens import OverlensError
from overlens.api import preview
from overlens.imagery.ground import apply_affine
from overlens.imagery.held_arrays import save_array

HOUSES = np.array([shapely.box(20, 20, 60, 50), shapely.box(100, 70, 140, 110)])
SCENE = painted(HOUSES, (128, 160))
PLACE = {"transform": HALF_METRE, "crs": UTM}
STORED = Path(__file__).with_name("stored")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def found(bright):
    return lambda scene, *output, **options: overlens.buildings(scene, *output, model=bright, workers=1, **options)


def assert_same(result, expected):
    first, second = (each.to_geopandas().drop(columns="image") for each in (result, expected))
    assert len(first)
    assert first.crs == second.crs
    assert first.equals(second)


def picture_in(result):
    encoded = re.search(r'base64,([^"]+)', result._repr_html_())[1]
    return cv2.imdecode(np.frombuffer(base64.b64decode(encoded), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


@given(
    count=st.integers(1, 5),
    rows=st.sampled_from([17, 300]),
    dtype=st.sampled_from(["u1", "i1", ">u2", "i8", "f2", "f8", "?"]),
    last=st.booleans(),
)
def test_an_array_is_saved_as_it_is(tmp_path_factory, count, rows, dtype, last):
    pixels = np.random.default_rng(0).integers(0, 100, (count, rows, 19)).astype(dtype)
    save_array(pixels.transpose(1, 2, 0) if last else pixels, path := tmp_path_factory.getbasetemp() / "array.tif")
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read(), pixels)


@pytest.mark.parametrize("kind", ["rgb", "grey", "16-bit", "rgba", "nodata", "unplaced"])
def test_an_array_gives_what_its_file_does(kind, found, tmp_path):
    left = np.arange(160) < 80
    scene, options = {
        "grey": (SCENE.but(pixels=SCENE.pixels[:1]), {}),
        "16-bit": (SCENE.but(pixels=SCENE.pixels.astype("uint16") * 40), {}),
        "rgba": (SCENE.but(pixels=np.uint8([*SCENE.pixels, np.tile(255 * left, (128, 1))])), {}),
        "nodata": (SCENE.but(pixels=np.where(left, SCENE.pixels, 250)), {"nodata": 250}),
        "unplaced": (SCENE.but(transform=None, crs=None), {}),
    }.get(kind, (SCENE, {}))
    with rasterio.open(scene.save(tmp_path / "scene.tif", **options)) as file:
        array = file.read(masked=True)
    expected = found(tmp_path / "scene.tif")
    assert expected["buildings"] == (1 if kind in ("rgba", "nodata") else 2)
    for layout in (array, array.transpose(1, 2, 0).squeeze()):
        assert_same(found(layout, transform=scene.transform, crs=scene.crs), expected)


def test_a_fourth_band_that_is_not_alpha_hides_nothing(found):
    infrared = np.where(SCENE.pixels[:1] > 100, 0, 90).astype(np.uint8)
    assert found(np.concatenate([SCENE.pixels, infrared]))["buildings"] == 2


def test_a_data_array_brings_its_place_and_band_names(found, tmp_path):
    rioxarray = pytest.importorskip("rioxarray")
    scene, names = SCENE.but(pixels=np.pad(SCENE.pixels, ((2, 0), (0, 0), (0, 0)))), ["a", "b", "blue", "green", "red"]
    with rioxarray.open_rasterio(scene.save(tmp_path / "scene.tif", names=names)) as array:
        assert_same(found(array.transpose("x", "y", "band")), found(tmp_path / "scene.tif"))
        halved = found(array[:, ::2, ::2]).to_geopandas().geometry.to_numpy()
    assert agreement(apply_affine(HOUSES, HALF_METRE), halved, 0.8) == 1


def test_a_data_set_gives_what_it_shows_and_stays_open(found, tmp_path, scratch):
    path = SCENE.save(tmp_path / "scène 1.tif", overviews=[2])
    with rasterio.open(path) as file:
        assert found(file)["scenes"][0]["name"] == str(path)  # read in place
        views = [WarpedVRT(file, crs="EPSG:3857"), rasterio.open(path, overview_level=0)]
        with rasterio.MemoryFile(path.read_bytes()) as memory, memory.open() as held:
            assert_same(found(held), found(path))
        for view in views:
            shown = SCENE.but(pixels=view.read(), transform=view.transform, crs=view.crs)
            assert_same(result := found(view), found(shown.save(tmp_path / "shown.tif")))
            assert set(result.to_geopandas()["image"]) == {path.name}
            assert not view.closed
            view.close()
    with rasterio.open(path, "r+") as file:
        file.write(np.full((3, 60, 80), 30, np.uint8), window=((0, 60), (0, 80)))
        file.transform = moved = Affine.translation(1000, 0) @ HALF_METRE
        assert agreement(apply_affine(HOUSES[1:], moved), found(file).to_geopandas().geometry.to_numpy()) == 1
    with pytest.raises(OverlensError, match="is closed"):
        found(file)


def test_a_data_set_is_not_confused_with_another_file_of_its_name(found, tmp_path, monkeypatch):
    SCENE.save(tmp_path / "a" / "scene.tif")
    painted([], (128, 160)).save(tmp_path / "b" / "scene.tif")
    monkeypatch.chdir(tmp_path / "a")
    with rasterio.open("scene.tif") as file:
        monkeypatch.chdir(tmp_path / "b")
        assert found(file)["buildings"] == 2


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        (np.zeros((3, 50, 3)), {}, "first or last"),
        (np.zeros((50, 50, 50)), {}, "first or last"),
        (np.zeros((2, 3, 50, 50)), {}, "a list of them"),
        (np.zeros((50, 50), complex), {}, "real numbers"),
        (np.zeros((0, 50)), {}, "holds 0 values"),
        (np.zeros((5, 50, 50)), {}, r"^array\.tif has 5 bands"),
        (SCENE.pixels, {"crs": UTM}, "give an Affine"),
        (SCENE.pixels, {"transform": HALF_METRE.to_gdal()}, "give an Affine"),
        (SCENE.pixels, PLACE | {"crs": "UTM"}, "not a CRS"),
        (SCENE.pixels, {"aoi": [0, 0, 9, 9]}, "of type list"),
        ("scene.tif", PLACE, "no scene is one"),
        (None, {}, "of type NoneType"),
        (SCENE.pixels, {"aoi": pd.DataFrame({"x": [1]})}, "aoi is of type DataFrame"),
    ],
)
def test_refusals_leave_nothing_behind(scene, options, message, found, scratch):
    with pytest.raises(OverlensError, match=message):
        found(scene, **options)
    assert not any(scratch.iterdir())


def test_temporary_files_last_as_long_as_the_result(found, scratch):
    gc.disable()
    try:
        result = copy.deepcopy(found(SCENE.pixels, gsd=0.5, min_score=np.float32(0.5)))
        assert json.loads(json.dumps(result)) == result == pickle.loads(pickle.dumps(result))
        assert result.to_geopandas()["area_m2"].sum() == pytest.approx(700, rel=0.05)
        unpickled = pickle.loads(pickle.dumps(result))
        del result
        assert not any(scratch.iterdir())
    finally:
        gc.enable()
    with pytest.raises(OverlensError, match="is gone"):
        unpickled.to_geopandas()
    assert "no picture" in unpickled._repr_html_()


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "fgb", "parquet", "shp", "csv"])
def test_every_format_reads_back_in_the_scenes_crs(suffix, found, tmp_path):
    for name, place in (("map", PLACE), ("pixels", {})):
        frame = found(SCENE.pixels, tmp_path / f"{name}.{suffix}", **place).to_geopandas()
        assert frame.crs == place.get("crs")
        assert set(frame) == {"score", "image", "class", "geometry", *(["area_m2"] if place else [])}
        assert frame["score"].dtype.kind in "fi"
        expected = apply_affine(HOUSES, HALF_METRE) if place else HOUSES
        assert agreement(expected, frame.geometry.to_numpy(), 0.9) == 1
    nothing = found(painted([], (64, 64)).pixels, tmp_path / f"empty.{suffix}", **PLACE)
    assert nothing.to_geopandas().empty
    assert nothing.to_geopandas().crs == UTM
    assert picture_in(nothing).max() < 50


def test_frames_keep_their_order_and_columns(disaster):
    columns = {"levels": [1, "2;3", None], 7: ["=a", "007", "c"], "centre": geopandas.GeoSeries(disaster.shapes[:3])}
    frame = geopandas.GeoDataFrame(columns, geometry=disaster.shapes[:3], crs=disaster.crs).to_crs(4326)
    frame["bin"], frame["month"] = pd.cut([1, 5, 9], [0, 4, 10]), pd.Period("2024-05")
    frame["h3"], frame["s2"] = np.uint64(2**59 + 1), np.uint64(2**63 + 1)
    frame.index = frame.index.rename("osmid") + 10
    before, place = frame.copy(), {"transform": disaster.before.transform, "crs": disaster.crs}
    result = overlens.damage(
        disaster.after.pixels, pre=disaster.before.pixels, footprints=frame, model=disaster.model, **place
    )
    graded = result.to_geopandas()
    assert graded["damage"].tolist() == disaster.grades[:3]
    assert graded[["osmid", "levels", "7", "bin", "month"]].iloc[1].tolist() == [11, "2;3", "007", "(4, 10]", "2024-05"]
    assert (graded["h3"][0].item(), graded["s2"][0]) == (2**59 + 1, str(2**63 + 1))
    assert frame.equals(before)
    assert "<b>1</b> destroyed" in result._repr_html_()

    options = {"sites": frame, "aoi": frame.geometry[1:], "model": STORED / "format-1-classify.onnx"}
    named = overlens.classify(disaster.post, disaster.folder / "named.csv", **options).to_geopandas()
    assert named[["osmid", "7"]].to_numpy().tolist() == [[11, "007"], [12, "c"]]


def test_land_cover_gives_its_array_its_polygons_and_its_spots(tmp_path):
    model = write_colour_model(tmp_path / "colours.onnx", classes=["<i>roof</i>", "grass", "water"], ids=[9, 4, 2])
    scene, place = scene_of(ids := blobs((120, 150))), {"transform": FINE, "crs": UTM}
    cover = overlens.landcover(scene.pixels, model=model, **place)
    assert (cover.to_numpy() == np.array([9, 4, 2])[ids]).mean() > 0.95
    direct = overlens.landcover(scene.pixels, tmp_path / "cover.parquet", model=model, **place)
    first, second = (each.to_geopandas().sort_values("area_m2", ignore_index=True) for each in (cover, direct))
    assert first.equals(second)
    for result in (cover, direct):
        assert "&lt;i&gt;roof" in result._repr_html_()
        assert "<i>" not in result._repr_html_()
    assert (picture_in(cover)[::2, ::2].argmax(axis=2) == ids).mean() > 0.9

    spots = overlens.landing(cover, radius=0.3, clear=["grass"], min_confidence=0)
    del cover
    assert len(spots.to_geopandas()) == spots["spots"] > 0
    assert "<img" in spots._repr_html_()

    two = overlens.landcover([scene.pixels, scene.pixels[:, :50]], model=model, confidence=False)
    assert two.to_numpy(1).shape == (50, 150)
    assert set(two.to_geopandas()) == {"class", "image", "geometry"}
    with pytest.raises(OverlensError, match="Choose one"):
        two.to_numpy()
    with (
        rasterio.open(scene.save(tmp_path / "a.tif"), "r+") as file,
        pytest.raises(OverlensError, match="would replace"),
    ):
        overlens.landcover(file, tmp_path, model=model, overwrite=True)


def test_a_large_scene_is_previewed_where_it_has_results(found, monkeypatch):
    monkeypatch.setattr(preview, "_VIEW_PX", 100)
    result = found(painted([shapely.box(330, 20, 370, 50)], (128, 400)).pixels, **PLACE)
    picture = picture_in(result).astype(int)
    assert picture.shape == (200, 200, 3)
    assert (picture[..., 0] - picture[..., 2] > 80).sum() > 200  # a yellow outline
    assert "a part of array.tif" in result._repr_html_()


def test_a_result_is_a_layer_for_another_run(found):
    mapped = found(SCENE.pixels[:, :60], **PLACE)
    compared = found(SCENE.pixels, existing=mapped, aoi=geopandas.GeoSeries([HOUSES[0].buffer(1e7)], crs=UTM), **PLACE)
    assert sorted(compared.to_geopandas()["status"]) == ["matched", "new"]
    assert "<b>1</b> new" in compared._repr_html_()


def test_objects_are_found_in_an_array_as_in_its_file(tmp_path):
    options = {"model": STORED / "format-1-objects.onnx", "min_score": 0, "workers": 1}
    result = overlens.objects(SCENE.pixels, **PLACE, **options)
    assert_same(result, overlens.objects(SCENE.save(tmp_path / "scene.tif"), **options))
    assert "<img" in result._repr_html_()


def test_a_result_is_evaluated_and_its_frame_is_refused(found, tmp_path):
    data = [SCENE.save(tmp_path / "a.tif"), write_vectors(tmp_path / "a.gpkg", apply_affine(HOUSES, HALF_METRE))]
    result = found(data[0])
    assert overlens.evaluate(result, data)["f1"] == 1
    frame = result.to_geopandas()
    for function, *arguments in (
        (overlens.evaluate, frame, data),
        (overlens.train, "buildings", [data[0], frame], tmp_path / "m.onnx"),
        (overlens.view, frame),
    ):
        with pytest.raises(OverlensError, match="of type GeoDataFrame"):
            function(*arguments)


def test_inspect_takes_an_array_or_a_frame(scratch):
    assert overlens.inspect(geopandas.GeoDataFrame(geometry=HOUSES, crs=UTM))["polygons"] == 2
    assert overlens.inspect(SCENE.pixels, **PLACE)["scenes"][0]["run_at_size"] == [160, 128]
    assert not any(scratch.iterdir())
