import io
import json
import re
import shutil
import threading
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import HALF_METRE, MAGENTA, UTM, Scene, painted, read_layer, write_vectors
from web import EVERYWHERE, corners, counts, serving

import overlens
from overlens.app import mvt
from overlens.app.catalogue import id_of
from overlens.app.tiling import TILE_PX, window_over
from overlens.imagery.ground import WGS84, apply_affine, reproject
from overlens.imagery.tile_names import WEB_MERCATOR
from overlens.labels.names import GRADES
from overlens.review.store import Reviews

ROOFS = shapely.box(*np.array([(20, 20, 50, 44), (100, 60, 130, 90), (180, 170, 220, 200)]).T)


def pixel_of(point, crs, zoom):
    """Return the tile that holds a point, and the point's row and column in it."""
    x, y = window_over(reproject(point, crs, WEB_MERCATOR).bounds, zoom)[:2]
    return f"{zoom}/{x // TILE_PX}/{y // TILE_PX}", (y % TILE_PX, x % TILE_PX)


def colour_at(site, url, point, crs, zoom):
    tile, place = pixel_of(point, crs, zoom)
    picture = cv2.imdecode(np.frombuffer(site.get(f"{url}/{tile}").content, np.uint8), cv2.IMREAD_UNCHANGED)
    return picture[place][[2, 1, 0]].astype(int), picture.shape[2] == 3 or picture[place][3] > 0


def decoded(tile, folder, layer):
    """Read a vector tile with GDAL, which counts y upwards."""
    (path := folder / "tile.pbf").write_bytes(tile)
    meta, _, wkb, fields = pyogrio.raw.read(path, layer=layer, CLIP="NO")
    shapes = apply_affine(shapely.from_wkb(wkb), Affine(1, 0, 0, 0, -1, mvt.EXTENT))
    return shapes, dict(zip(meta["fields"], fields, strict=True))


@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.integers(-200, 4200)] * 2, st.integers(4, 900), st.integers(0, 2**31)), min_size=1))
def test_gdal_reads_back_our_vector_tiles(tmp_path_factory, rows):
    x, y, side, ids = np.array(rows).T
    holed = shapely.box(x, y, x + side, y + side) - shapely.box(x + 1, y + 1, x + 3, y + 3)
    shapes = np.where(ids % 2, holed, holed | shapely.box(x - 9, y - 9, x - 5, y - 5))
    speck = shapely.box(5, 5, 5.2, 5.2)
    tile = mvt.polygons("a", np.array([speck, *shapes]), np.array([7, *ids]), {"kind": np.array([0, *side])})
    tile += mvt.points("b", np.column_stack([x, y]), ids, {"kind": side})
    for layer, expected in (("a", shapes), ("b", shapely.points(x, y))):
        found, columns = decoded(tile, tmp_path_factory.getbasetemp(), layer)
        assert shapely.equals(found, expected).all()
        assert (columns["mvt_id"].tolist(), columns["kind"].tolist()) == (ids.tolist(), side.tolist())


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_mosaic_looks_the_same_at_every_zoom_and_is_clear_where_it_has_no_data(tmp_path, dtype):
    scene = painted([shapely.box(300, 100, 460, 260)], (512, 640))
    scene = scene.but(pixels=scene.pixels.astype(dtype) * (1 if dtype == "uint8" else 9))
    scene.pixels[:, 400:, :200] = 0
    for name, left, right in (("west", 0, 380), ("east", 380, 640)):
        scene.crop(left, 0, right, 512).save(tmp_path / "in" / f"{name}.tif", nodata=0)
    bright, dark, missing = (shapely.Point(HALF_METRE @ xy) for xy in ((380, 180), (100, 100), (80, 470)))
    with serving([tmp_path / "in"], tmp_path / "out") as site:
        url = f"{site.place()}/imagery/after"
        for zoom in (12, 15, 16, 17):
            levels = [colour_at(site, url, point, UTM, zoom)[0] for point in (bright, dark)]
            assert np.abs(np.array(levels) - ([[230], [30]] if dtype == "uint8" else [[255], [0]])).max() < 6
            assert not colour_at(site, url, missing, UTM, zoom)[1]
        assert site.get(f"{url}/17/0/0").status_code == 204
        assert site.get(f"{site.place()}/thumbnail").headers["content-type"] == "image/jpeg"
    assert not (tmp_path / "out").exists()


def test_a_crowd_becomes_dots_and_is_still_counted_exactly(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 3000, (2, 8000)) + np.array([[500_000], [5_000_000]])
    grades, scores = rng.choice(GRADES, 8000, p=(0.7, 0.1, 0.1, 0.1)), rng.uniform(size=8000).round(2)
    path = write_vectors(
        tmp_path / "a.gpkg", shapely.box(x - 5, y - 5, x + 5, y + 5), UTM, {"damage": grades, "score": scores}
    )
    area = shapely.Polygon([(500_100, 5_000_100), (502_900, 5_000_400), (501_000, 5_002_500)]).segmentize(100)
    with serving([path], tmp_path / "out") as site:
        url, _ = site.layer()
        inside = shapely.contains_xy(area, x, y) & (scores >= 0.35)
        assert counts(site, url, corners(area, UTM), score=0.35) == {g: (grades[inside] == g).sum() for g in GRADES}

        far, _ = pixel_of(shapely.Point(x[0], y[0]), UTM, 11)
        _, dots = decoded(site.get(f"{url}/tiles/{far}").content, tmp_path, "dots")
        assert 100 < len(dots["kind"]) < 2000
        assert 0.6 < (dots["kind"] == 0).mean() < 0.8
        _, dots = decoded(filtered := site.get(f"{url}/tiles/{far}?hide=0&score=0.5").content, tmp_path, "dots")
        assert scores[dots["mvt_id"]].min() >= 0.5
        monkeypatch.setattr("overlens.app.shown._AT_ONCE", 900)
        assert site.get(f"{url}/tiles/{far}?hide=0&score=0.5").content == filtered
        assert sum(counts(site, url, score=0.1).values()) == (scores >= 0.1).sum()
        assert GRADES[0] not in grades[dots["mvt_id"]]

        near, (row, col) = pixel_of(shapely.Point(x[0], y[0]), UTM, 17)
        shapes, columns = decoded(site.get(f"{url}/tiles/{near}").content, tmp_path, "outlines")
        assert shapes[columns["mvt_id"] == 0][0].centroid.distance(shapely.Point(8 * col + 4, 8 * row + 4)) < 8


def test_a_folder_is_a_list_of_places_with_their_results(tmp_path):
    scene, folder = painted(ROOFS), tmp_path / "Évora scenes"
    for name in ("fire_pre.tif", "fire_post.TIF"):
        scene.save(folder / name, driver="GTiff")
    for name in ("b_2021-05-01.tif", "a_2023-01-01.tif"):
        scene.moved(9000, 0).save(folder / "quake" / name)
    scene.but(transform=None, crs=None).save(folder / "photos" / "one.png")
    write_vectors(folder / "found.geojson", reproject(apply_affine(ROOFS, HALF_METRE), UTM, WGS84), WGS84)
    (folder / "broken.tif").write_text("no")
    with serving([folder], tmp_path / "out") as site:
        listing = site.ask("/api/places")
        assert [(p["name"], p["results"]) for p in listing["places"]] == [("fire", 1), ("one", 0), ("quake", 0)]
        assert "broken.tif cannot be opened" in listing["notes"][0]
        sides = site.ask(site.place(2))["sides"]
        assert [sides[side]["scenes"][0]["date"] for side in ("before", "after")] == ["2021-05-01", "2023-01-01"]
    for bad, cause in ((folder / "broken.tif", "cannot be opened"), (tmp_path / "absent", "does not exist")):
        with pytest.raises(overlens.OverlensError, match=cause):
            overlens.view(bad, port=0, browser=False)


def test_xbd_is_a_list_of_disasters_whose_images_lie_side_by_side(tmp_path, disaster):
    before = painted(ROOFS).but(transform=Affine.identity(), crs=None)
    features = [{"wkt": roof.wkt, "properties": {"subtype": "destroyed"}} for roof in ROOFS]
    (labels := tmp_path / "xbd" / "labels").mkdir(parents=True)
    for i, name in enumerate(("big-fire_00000001", "big-fire_00000002", "flood_00000001")):
        for phase, scene in (("pre", before), ("post", before.coloured(ROOFS[: i + 1], MAGENTA))):
            scene.but(transform=None).save(tmp_path / "xbd" / "images" / f"{name}_{phase}_disaster.png")
            (labels / f"{name}_{phase}_disaster.json").write_text(json.dumps({"features": {"xy": features}}))
    with serving([tmp_path / "xbd", disaster.model], tmp_path / "out") as site:
        assert [(p["name"], p["images"]) for p in site.ask("/api/places")["places"]] == [("big-fire", 4), ("flood", 2)]
        truth, info = site.layer()
        assert counts(site, truth) == {"destroyed": 6}
        refused = site.post(
            f"{truth}/edits", json={"action": "reject", "feature": 0, "tab": "", "layout": info["layout"]}
        )
        assert "cannot be changed" in refused.json()["detail"]

        assert site.run(id_of(disaster.model), shapes=truth.rpartition("/")[2]).get("error") is None
        url, info = site.layer()
        assert counts(site, url) == {"no-damage": 3, "destroyed": 3}
        roof = shapely.geometry.shape(site.ask(f"{url}/features/4")["geometry"])
        colour, _ = colour_at(site, f"{site.place()}/imagery/after", roof.centroid, WGS84, 17)
        assert np.abs(colour - MAGENTA).max() < 10
        added = site.ask(
            f"{url}/edits", {"action": "add", "corners": corners(roof), "tab": "", "layout": info["layout"]}
        )
        review = Reviews(info["path"]).current()[added["feature"]]
        assert review.image == "big-fire_00000002_post_disaster.png"
        assert review.shape.hausdorff_distance(ROOFS[1]) < 0.01


@pytest.mark.parametrize(
    ("transform", "crs"),
    [(HALF_METRE, UTM), (HALF_METRE, None), (None, None), (Affine(0.5, 0, 100, 0, -0.5, 100), "EPSG:3031")],
)
def test_a_run_keeps_to_its_area_and_lies_on_its_imagery(tmp_path, bright, transform, crs):
    scene = painted(ROOFS).but(transform=transform, crs=crs).save(tmp_path / "scene.tif")
    with serving([scene, bright], tmp_path / "out") as site:
        west, south, east, north = site.ask(site.place())["bounds"]
        job = site.run(id_of(bright), area=corners(shapely.box(west, (south + north) / 2, east, north)))
        assert job.get("output", "").endswith("buildings-1.gpkg"), job["error"]
        url, _ = site.layer()
        assert counts(site, url) == {"building": 2}
        roof = shapely.geometry.shape(site.ask(f"{url}/features/0")["geometry"])
        assert colour_at(site, f"{site.place()}/imagery/after", roof.centroid, WGS84, 17)[0].min() > 220


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (Affine(0.5, 0, 819_390, 0, -0.5, 8_118_060), "EPSG:32760"),
        (Affine(4.5e-6, 0, 179.99942, 0, -4.5e-6, -17), WGS84),
        (Affine(4.5e-6, 0, -180.00058, 0, -4.5e-6, -17), WGS84),
    ],
)
def test_a_place_across_the_antimeridian_is_in_one_piece(tmp_path, bright, transform, crs):
    roofs = shapely.box(*np.array([(20, 20, 50, 50), (105, 60, 150, 90), (200, 170, 230, 200)]).T)
    scene = painted(roofs).but(transform=transform, crs=crs).save(tmp_path / "in" / "scene.tif")
    overlens.buildings(scene, result := tmp_path / "in" / "found.geojson", model=bright, workers=1)
    assert np.ptp(shapely.get_coordinates(read_layer(result)[0])[:, 0]) > 359
    with serving([tmp_path / "in", bright], tmp_path / "out") as site:
        assert [(place["images"], place["results"]) for place in site.ask("/api/places")["places"]] == [(1, 1)]
        (url, info), (west, south, east, north) = site.layer(), site.ask(site.place())["bounds"]
        assert east - west < 0.002
        for feature in range(3):
            roof = shapely.geometry.shape(site.ask(f"{url}/features/{feature}")["geometry"])
            assert colour_at(site, f"{site.place()}/imagery/after", roof.centroid, WGS84, 17)[0].min() > 220
            assert counts(site, url, corners(roof.centroid.buffer(1e-5))) == {"building": 1}
        northern = corners(shapely.box(west, (south + north) / 2, east, north))
        site.ask(f"{url}/edits", {"action": "add", "corners": northern, "tab": "", "layout": info["layout"]})
        assert np.ptp(Reviews(result).current()[-1].shape.bounds[::2]) < 0.002
        width, height = map(int, re.search(r'"Map" viewBox="0 0 (\d+) (\d+)', site.get(f"{url}/report").text).groups())
        assert 0.5 < width / height < 2
        assert site.run(id_of(bright), area=northern).get("error") is None
        assert counts(site, site.layer()[0]) == {"building": 2}
    with serving([result], tmp_path / "out") as site:
        assert np.ptp(site.ask(site.place())["bounds"][::2]) < 0.002


def test_tiles_and_dates_on_both_sides_of_the_antimeridian_are_one_place(tmp_path):
    scene = painted(ROOFS).but(transform=Affine(0.5, 0, 819_390, 0, -0.5, 8_118_060), crs="EPSG:32760")
    for left, right in ((0, 60), (60, 200), (200, 256)):
        scene.crop(left, 0, right, 256).save(tmp_path / "in" / f"post-{left}.tif")
    scene.but(transform=Affine(4.5e-6, 0, 179.99942, 0, -4.5e-6, -17), crs=WGS84).save(tmp_path / "in" / "pre.tif")
    with serving([tmp_path / "in"], tmp_path / "out") as site:
        assert [place["images"] for place in site.ask("/api/places")["places"]] == [4]
        assert list(site.ask(site.place())["sides"]) == ["before", "after"]


def test_results_are_kept_downloaded_and_found_again(tmp_path, bright):
    scene = painted(ROOFS).save(tmp_path / "scène 1.tif")
    with serving([scene, bright], tmp_path / "out") as site:
        first = site.run(id_of(bright))
        url, info = site.layer()
        site.ask(f"{url}/edits", {"action": "reject", "feature": 0, "tab": "", "layout": info["layout"]})
        for format in ("gpkg", "geojson", "fgb", "parquet", "csv", "shp"):
            (path := tmp_path / f"got.{format}{'.zip' * (format == 'shp')}").write_bytes(
                site.get(f"{url}/download/{format}").content
            )
            assert len(Reviews(path).result) == 2
        stale = site.post(f"{url}/edits", json={"action": "reject", "feature": 1, "tab": "", "layout": "another"})
        assert stale.status_code == 409
    with serving([scene, bright], tmp_path / "out") as site:
        assert counts(site, site.layer()[0]) == {"building": 2, "rejected": 1}
        assert site.run(id_of(bright))["output"] == first["output"].replace("buildings-1", "buildings-2")
        assert "has 0.5 m pixels" in site.run("landcover")["error"]


def test_sites_and_objects_run_too(tmp_path, disaster):
    model = Path(__file__).with_name("stored") / "format-1-classify.onnx"
    with serving([disaster.post, disaster.footprints, model], tmp_path / "out") as site:
        sites = id_of(disaster.footprints)
        assert site.run(id_of(model), shapes=sites).get("error") is None
        url, info = site.layer()
        assert (info["task"], info["refittable"], info["model_known"]) == ("classify", True, True)
        assert sum(counts(site, url).values()) == len(disaster.shapes)
        assert site.run("objects").get("error") is None
        assert site.layer()[1]["task"] == "objects"


def test_a_cancelled_run_leaves_nothing(tmp_path, bright, monkeypatch):
    cancelled, real = threading.Event(), overlens.buildings

    def held(*arguments, progress, **options):
        return real(*arguments, progress=lambda *step: cancelled.wait() and progress(*step), **options)

    monkeypatch.setattr(overlens, "buildings", held, raising=False)
    scene = painted(ROOFS).save(tmp_path / "scene.tif")
    with serving([scene, bright], tmp_path / "out") as site:
        place, run = site.place(), {"model": id_of(bright), "scenes": [id_of(scene)]}
        job = site.ask(f"{place}/runs", run)
        second = site.post(f"{place}/runs", json=run)
        site.ask(f"{place}/jobs/{job['id']}/cancel", {})
        cancelled.set()
        assert "under way" in second.json()["detail"]
        assert site.last_job(place)["state"] == "cancelled"
    assert not list((tmp_path / "out").glob("*/*"))


@pytest.mark.parametrize("task", ["buildings", "landcover"])
def test_a_run_that_was_cut_short_is_carried_on(tmp_path, bright, monkeypatch, caplog, task):
    real, stops = getattr(overlens, task), [overlens.OverlensError("The power failed.")]

    def stop(stage, done, total):
        if done and stops:
            raise stops.pop()

    monkeypatch.setattr(overlens, task, lambda *a, progress, **k: real(*a, progress=stop, tile=128, **k), raising=False)
    scene = painted(ROOFS).but(transform=HALF_METRE @ Affine.scale(1 if task == "buildings" else 0.06))
    model = id_of(bright) if task == "buildings" else task
    with serving([scene.save(tmp_path / "scene.tif"), bright], tmp_path / "out") as site, caplog.at_level("INFO"):
        assert site.run(model)["error"] == "The power failed."
        assert Path(site.run(model)["output"]).stem == f"{task}-1"
    assert "reusing" in caplog.text
    assert not list((tmp_path / "out").rglob(".*"))


def test_land_cover_is_drawn_and_added_up(tmp_path, town_scene):
    transform = Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000)
    scene = Scene(town_scene.pixels[:, :256, :256], transform).save(tmp_path / "in" / "ortho.tif")
    summary = overlens.landcover(scene, tmp_path / "in" / "cover.tif", workers=1)
    with serving([tmp_path / "in"], tmp_path / "out") as site:
        place = site.place()
        assert [s["name"] for s in site.ask(place)["sides"]["after"]["scenes"]] == ["ortho.tif"]
        (cover,) = site.ask(f"{place}/contents")["covers"]
        url, names = f"{place}/covers/{cover['id']}", {each["id"]: each["name"] for each in cover["classes"]}
        for found in site.ask(f"{url}/counts", {"area": EVERYWHERE})["classes"]:
            expected = summary["classes"][names[found["id"]]]
            assert (found["count"], found["area_m2"]) == (
                expected["pixels"],
                pytest.approx(expected["area_m2"], abs=0.02),
            )
        part = corners(apply_affine(shapely.box(10, 20, 110, 70), transform), UTM)
        assert sum(each["count"] for each in site.ask(f"{url}/counts", {"area": part})["classes"]) == 5000

        point = reproject(shapely.Point(transform @ (128.5, 128.5)), UTM, WGS84)
        name = site.ask(f"{url}/at", lng=point.x, lat=point.y)["name"]
        colour, _ = colour_at(site, f"{url}/tiles", point, WGS84, 22)
        assert "#" + bytes(colour.tolist()).hex() == next(c["colour"] for c in cover["classes"] if c["name"] == name)
        assert "cover.tif" in zipfile.ZipFile(io.BytesIO(site.get(f"{url}/download").content)).namelist()


def test_an_empty_result_can_be_drawn_on(tmp_path, bright):
    scene = painted([]).save(tmp_path / "scene.tif")
    overlens.buildings(scene, tmp_path / "none.gpkg", model=bright, workers=1)
    with serving([scene, tmp_path / "none.gpkg"], tmp_path / "out") as site:
        (url, info), roof = site.layer(), apply_affine(ROOFS[0], HALF_METRE)
        tile = f"{url}/tiles/{pixel_of(roof.centroid, UTM, 17)[0]}"
        assert (counts(site, url), site.get(tile).content, site.ask(f"{url}/queue", {"skipped": []})) == ({}, b"", [])
        site.ask(f"{url}/edits", {"action": "add", "corners": corners(roof, UTM), "tab": "", "layout": info["layout"]})
        assert counts(site, url) == {"building": 1}
        assert decoded(site.get(tile).content, tmp_path, "outlines")[1]["mvt_id"].tolist() == [2**32 - 1]


def test_reshaping_keeps_a_courtyard_and_the_result_itself(tmp_path):
    block = apply_affine(shapely.box(0, 0, 60, 60) - shapely.box(20, 20, 40, 40), HALF_METRE)
    path = write_vectors(tmp_path / "a.gpkg", np.array([block]), UTM, {"class": ["building"]})
    copy = shutil.copy(path, tmp_path / "copy.gpkg")
    with serving([path], tmp_path / "out") as site:
        url, info = site.layer()
        edit = {"action": "reshape", "feature": 0, "tab": "", "layout": info["layout"]}
        site.ask(f"{url}/edits", edit | {"corners": corners(apply_affine(shapely.box(0, 0, 80, 60), HALF_METRE), UTM)})
        for wrong in ({"corners": [[15, 45]] * 3}, {"feature": 9}, {"action": "paint"}, {"feature": "x"}):
            assert site.post(f"{url}/edits", json=edit | wrong).status_code == 422
        (tmp_path / "got.gpkg").write_bytes(site.get(f"{url}/download/gpkg").content)
    assert read_layer(tmp_path / "got.gpkg")[0][0].area == pytest.approx((80 * 60 - 400) / 4)
    assert path.read_bytes() == copy.read_bytes()
