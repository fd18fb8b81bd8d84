import cv2
import numpy as np
import onnx
import pyproj
import pytest
import rasterio
import rasterio.features
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from support import CARD, UTM, Scene, _save_model, read_layer, write_vectors

from overlens.api.landcover import landcover
from overlens.cli.landcover import landcover_in_words
from overlens.errors import OverlensError
from overlens.imagery.ground import apply_affine, reproject
from overlens.tasks.landcover import polygons as outlining
from overlens.tasks.landcover.canvas import Canvas
from overlens.tasks.landcover.logits import class_ids

CLASSES = ["roof", "grass", "water"]
COLOURS = [[200, 0, 0], [0, 200, 0], [0, 0, 200]]
ORIGIN = Affine.translation(500_000, 5_000_000)
FINE = ORIGIN @ Affine.scale(0.05, -0.05)
GRIDS = {
    "native": (FINE, UTM),
    "finer": (ORIGIN @ Affine.scale(0.013, -0.013), UTM),
    "coarser": (ORIGIN @ Affine.scale(0.11, -0.11), UTM),
    "rotated": (ORIGIN @ Affine.rotation(25) @ Affine.scale(0.04, -0.04), UTM),
    "south-up": (ORIGIN @ Affine.scale(0.02, 0.02), UTM),
    "degrees": (Affine(4e-7, 0, 15, 0, -4e-7, 60), "EPSG:4326"),
    "photo": (None, None),
}


def write_colour_model(path, bands=("red", "green", "blue"), **changes):
    """Write a model whose logits are the last three bands, averaged over cells and blurred over their neighbours."""
    card = {key: value for key, value in CARD.items() if key != "thresholds"} | {
        "task": "landcover",
        "classes": CLASSES,
        "colours": COLOURS,
        "ids": [0, 1, 2],
        "measured": True,
        "bands": bands,
        "mean": [0] * len(bands),
        "std": [1] * len(bands),
        "gsd": {"finest": 0.03, "coarsest": 0.08, "assumed": 0.05},
        "output_stride": 4,
        "frame_px": 256,
    }
    card |= changes
    cell = [card["output_stride"]] * 2
    blur = np.float32([[0, 1, 0], [1, 8, 1], [0, 1, 0]])
    weights = np.eye(len(bands), dtype=np.float32)[-3:, :, None, None] * blur
    graph = helper.make_graph(
        [
            helper.make_node("AveragePool", ["image"], ["cells"], kernel_shape=cell, strides=cell),
            helper.make_node("Conv", ["cells", "w"], ["logits"], pads=[1] * 4),
        ],
        "colours",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", len(bands), "rows", "cols"])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 3, "r", "c"])],
        [numpy_helper.from_array(weights, "w")],
    )
    return _save_model(graph, card, path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_colour_model(tmp_path_factory.mktemp("model") / "colours.onnx")


def blobs(shape=(301, 363), size=60, seed=0):
    """Return class ids in rounded patches."""
    noise = np.random.default_rng(seed).normal(size=(shape[0] // size + 2, shape[1] // size + 2, 3))
    return cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC).argmax(axis=2).astype(np.uint8)


def scene_of(ids, transform=FINE, crs=UTM):
    return Scene(np.moveaxis(np.uint8(COLOURS)[ids], 2, 0), transform, crs)


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


@given(st.integers(0, 10**6), st.integers(1, 23), *[st.integers(1, 9)] * 2, *[st.integers(1, 40)] * 2)
def test_class_ids_is_the_argmax_of_interpolated_logits(seed, classes, rows, cols, height, width):
    logits = np.random.default_rng(seed).normal(size=(classes, rows, cols)).astype(np.float32)
    full = np.stack([cv2.resize(plane.astype(float), (width, height)) for plane in logits])
    chosen = np.take_along_axis(full, class_ids(logits, (height, width))[None].astype(int), axis=0)[0]
    np.testing.assert_allclose(chosen, full.max(axis=0), atol=1e-5)


def test_ties_go_to_the_lower_id():
    assert class_ids(np.float32([[[0, 0]], [[1, 0]], [[1, 2]]]), (1, 2)).tolist() == [[1, 2]]


@pytest.mark.parametrize("name", GRIDS)
def test_result_is_on_the_scenes_grid_whatever_the_tile(name, model, tmp_path):
    truth, valid = blobs(), np.ones((301, 363), dtype=bool)
    valid[40:170, 61:201] = valid[-31:, :90] = False
    scene = scene_of(truth, *GRIDS[name]).save(tmp_path / "scene.tif", mask=valid)
    summary = landcover(scene, tmp_path / "a.tif", model=model, workers=1)
    landcover(scene, tmp_path / "b.tif", model=model, tile=64, workers=3)
    with rasterio.open(scene) as given, rasterio.open(tmp_path / "a.tif") as result:
        assert (result.shape, result.transform, result.crs) == (given.shape, given.transform, given.crs)
        ids = result.read(1)
    for end in ("tif", "confidence.tiff"):
        np.testing.assert_array_equal(read(tmp_path / f"a.{end}"), read(tmp_path / f"b.{end}"))
        np.testing.assert_array_equal(read(tmp_path / f"a.{end}") != 255, valid)
    assert (ids == truth)[valid].mean() > 0.95
    assert [c["pixels"] for c in summary["classes"].values()] == np.bincount(ids[valid]).tolist()
    assert ("pixels" if name == "photo" else "square metres") in landcover_in_words(summary)


@pytest.mark.parametrize("changes", [{"output_stride": 1}, {"output_stride": 2}, {"window": 128}])
def test_other_networks(changes, tmp_path):
    model = write_colour_model(tmp_path / "m.onnx", **changes)
    landcover(scene_of(blobs()).save(tmp_path / "scene.tif"), tmp_path / "out.tif", model=model)
    assert (read(tmp_path / "out.tif") == blobs()).mean() > 0.98


def test_geotiff_has_colours_names_overviews_and_true_areas(model, tmp_path):
    transform = Affine(0.1, 0, 0, 0, -0.1, 8399738)  # Web Mercator at 60° north: 5 cm on the ground
    scene = scene_of(blobs((600, 1100)), transform, "EPSG:3857").save(tmp_path / "scene.tif")
    summary = landcover(scene, tmp_path / "out.tif", model=model)
    with rasterio.open(tmp_path / "out.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.nodata, file.overviews(1), file.colormap(1)[1]) == (255, [2, 4], (0, 200, 0, 255))
        assert file.tags(1)["CLASS_2"] == "water"
        outline = reproject(shapely.box(*file.bounds), "EPSG:3857", "EPSG:4326")
    true_area = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]
    assert sum(c["area_m2"] for c in summary["classes"].values()) == pytest.approx(true_area, rel=1e-4)
    assert np.median(read(tmp_path / "out.confidence.tiff")) == 100

    landcover(scene, tmp_path / "out.tif", model=model, confidence=False, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.tif", "out.tif.aux.xml", "scene.tif"]


def test_adjoining_files_are_seamless(model, tmp_path):
    whole = scene_of(blobs(), *GRIDS["finer"])
    whole.crop(0, 0, 151, 301).save(tmp_path / "in" / "west.tif")
    whole.crop(151, 0, 363, 301).save(tmp_path / "in" / "east.tif")
    landcover(whole.save(tmp_path / "whole.tif"), tmp_path / "one.tif", model=model)
    landcover(tmp_path / "in", tmp_path / "out", model=model)
    assert sorted(path.name for path in (tmp_path / "out").glob("*.tif")) == ["east.tif", "west.tif"]
    halves = np.hstack([read(tmp_path / "out" / name) for name in ("west.tif", "east.tif")])
    np.testing.assert_array_equal(halves, read(tmp_path / "one.tif"))
    counts = [landcover(tmp_path / n, tmp_path / f"{n}.gpkg", model=model)["polygons"] for n in ("in", "whole.tif")]
    assert counts[0] == counts[1]


def test_adjoining_files_in_two_crss(model, tmp_path):
    whole = scene_of(blobs())
    whole.crop(0, 0, 180, 301).save(tmp_path / "in" / "a.tif")
    other = whole.crop(170, 0, 363, 301).warped("EPSG:32632")
    other.save(tmp_path / "in" / "b.tif", alpha="yes", photometric="rgb")
    landcover(tmp_path / "in", tmp_path / "out", model=model, tile=64)
    ids, valid = read(tmp_path / "out" / "b.tif"), other.pixels[3] > 0
    np.testing.assert_array_equal(ids != 255, valid)
    assert (ids == other.pixels[:3].argmax(axis=0))[valid].mean() > 0.97


def test_a_large_photo_is_seen_as_one_frame(model, tmp_path):
    truth = blobs((1000, 1500), size=300)
    photo = scene_of(truth, None, None).save(tmp_path / "photo.jpg")
    summary = landcover(photo, tmp_path / "out.tif", model=model)
    assert summary["scenes"][0]["run_at_size"] == [256, 171]
    assert "whole photo" in summary["notes"][0]
    assert (read(tmp_path / "out.tif") == truth).mean() > 0.97
    stated = landcover(photo, tmp_path / "stated.tif", model=model, gsd=0.02)
    assert stated["scenes"][0]["run_at_size"] == [750, 500]
    assert sum(c["area_m2"] for c in stated["classes"].values()) == pytest.approx(600, abs=0.02)


def test_outside_the_aoi_is_no_data(model, tmp_path):
    scene, circle = scene_of(blobs()).save(tmp_path / "scene.tif"), shapely.Point(150, 140).buffer(70)
    aoi = write_vectors(tmp_path / "aoi.gpkg", [apply_affine(circle, FINE)])
    landcover(scene, tmp_path / "all.tif", model=model)
    landcover(scene, tmp_path / "part.tif", model=model, aoi=aoi, tile=64)
    inside = rasterio.features.rasterize([circle], (301, 363)) > 0
    np.testing.assert_array_equal(read(tmp_path / "part.tif"), np.where(inside, read(tmp_path / "all.tif"), 255))
    with pytest.raises(OverlensError, match="part of the input"):
        landcover(scene, aoi, model=model, aoi=aoi, overwrite=True)


@pytest.mark.parametrize(("name", "size", "block"), [("native", 2, 7), ("rotated", 9, 32), ("degrees", 20, 1024)])
def test_polygons_are_the_rasters_regions_and_share_their_borders(name, size, block, tmp_path, monkeypatch):
    monkeypatch.setattr(outlining, "BLOCK_PX", block)
    model = write_colour_model(tmp_path / "m.onnx", output_stride=1)
    shape, (transform, crs) = (60, 75), GRIDS[name]
    truth = np.where(blobs(shape, size, seed=1) > 0, blobs(shape, size), 1)
    scene = scene_of(truth, transform, crs).save(tmp_path / "scene.tif", mask=blobs(shape, 20, seed=2) > 0)
    summary = landcover(scene, tmp_path / "out.gpkg", model=model)
    landcover(scene, tmp_path / "out.tif", model=model)
    shapes, columns = read_layer(tmp_path / "out.gpkg")
    ids = read(tmp_path / "out.tif")

    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
    assert shapely.coverage_union_all(shapes).area == pytest.approx(shapely.area(shapes).sum())
    assert len(shapes) == len(list(rasterio.features.shapes(ids, ids != 255)))
    burnt = zip(shapes, map(CLASSES.index, columns["class"]), strict=True)
    np.testing.assert_array_equal(rasterio.features.rasterize(burnt, shape, fill=255, transform=transform), ids)
    assert columns["area_m2"].sum() == pytest.approx(sum(c["area_m2"] for c in summary["classes"].values()), abs=0.02)
    assert set(columns["image"]) == {"scene.tif"}
    assert ((columns["score"] > 0.3) & (columns["score"] <= 1)).all()


def test_height_is_needed_by_just_the_models_that_have_it(model, tmp_path):
    tall = write_colour_model(tmp_path / "tall.onnx", bands=("red", "green", "blue", "height"))
    scene = Scene(np.full((3, 400, 400), 40, dtype=np.uint8), FINE).save(tmp_path / "scene.tif")
    metres = np.full((1, 400, 400), 300, dtype=np.float32)
    metres[:, 160:240, 160:240] += 6
    dsm = Scene(metres, FINE).save(tmp_path / "dsm.tif")
    for wrong in ({"model": tall}, {"model": model, "dsm": dsm}):
        with pytest.raises(OverlensError, match="--dsm"):
            landcover(scene, tmp_path / "out.tif", **wrong)
    landcover(scene, tmp_path / "out.tif", model=tall, dsm=dsm)
    assert ((read(tmp_path / "out.tif") == 2) == (metres[0] > 300)).mean() > 0.99


def test_refusals_leave_nothing_behind(model, bright, tmp_path):
    scene = scene_of(blobs()).save(tmp_path / "in" / "a.tif")
    twin = scene_of(blobs(), None, None).save(tmp_path / "in" / "a.png")
    empty = scene_of(blobs()).save(tmp_path / "in" / "empty.tif", mask=np.zeros((301, 363), dtype=bool))
    before = sorted(tmp_path.rglob("*"))
    for scenes, output, message in (
        (scene, "in", "part of the input"),
        ([scene, empty], "out.tif", "folder"),
        ([scene, twin], "out", "both"),
        (empty, "out", "no valid pixel"),
        (empty, "out.gpkg", "no valid pixel"),
        (scene, "out.png", r"\.tif"),
    ):
        with pytest.raises(OverlensError, match=message):
            landcover(scenes, tmp_path / output, model=model, overwrite=True)
    with pytest.raises(OverlensError, match="for buildings"):
        landcover(scene, tmp_path / "out.tif", model=bright)
    assert sorted(tmp_path.rglob("*")) == before


def test_an_interrupted_run_keeps_the_old_result(model, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    scene = scene_of(blobs()).save(tmp_path / "scene.tif")
    landcover(scene, tmp_path / "out.tif", model=model)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(Canvas, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        landcover(scene, tmp_path / "out.tif", model=model, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.name != ".out.tif.overlens"} == before
