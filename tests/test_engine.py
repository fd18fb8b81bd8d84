"""Neither the blocks nor the workers change the answer."""

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from support import HALF_METRE, agreement, find, painted, write_brightness_model, write_vectors

import overlens
from overlens.engine.settling import Settler
from overlens.engine.workers import map_in_order
from overlens.errors import LabelError, ModelError
from overlens.imagery.ground import apply_affine, reproject
from overlens.models.dense import Model

places, sides = st.integers(0, 250), st.integers(3, 160)
boxes = st.builds(lambda x, y, w, h: shapely.box(x, y, x + w, y + h), places, places, sides, st.integers(3, 30))
turned_boxes = st.builds(shapely.affinity.rotate, boxes, st.sampled_from([0, 90, 20, 45]))


def canonical(shapes):
    return sorted(shapely.to_wkt(shapely.normalize(shapes)))


@given(shapes=st.lists(turned_boxes, max_size=8), tile=st.integers(64, 160), workers=st.integers(1, 3))
def test_tiling_does_not_change_footprints(tmp_path_factory, bright, shapes, tile, workers):
    folder = tmp_path_factory.mktemp("tiling")
    path = painted(shapes).save(folder / "a.tif")
    tiled, whole = (find(path, folder, model=bright, tile=side, workers=workers)[0] for side in (tile, 512))
    assert canonical(tiled) == canonical(whole)
    assert shapely.is_valid(tiled).all()
    assert shapely.coverage_is_valid(tiled)


@pytest.mark.parametrize("outlines", ["regular", "plain"])
def test_bases_never_overlap_however_far_they_move(tmp_path, monkeypatch, outlines):
    rng = np.random.default_rng(0)
    scene = painted([], (320, 320))
    for y in range(4, 300, 24):
        for x in range(4, 300, 24):
            roof = shapely.affinity.rotate(shapely.box(x, y, x + 18, y + rng.integers(8, 16)), rng.integers(90))
            scene = scene.coloured([apply_affine(roof, HALF_METRE)], (255, *rng.integers(0, 256, 2)))

    def red_is_roof_and_the_rest_its_offset(self, batch):
        red, green, blue = batch[0] + 0.5
        return np.array([[red > 0.5, 0 * red, 0 * red, green, blue]], dtype=np.float32)

    monkeypatch.setattr(Model, "run", red_is_roof_and_the_rest_its_offset)
    model = write_brightness_model(tmp_path / "m.onnx", format=2, offsets=True, filter=None)
    path = scene.save(tmp_path / "a.tif")
    tiled, whole = (
        find(path, tmp_path, model=model, tile=t, workers=w, outlines=outlines)[0] for t, w in ((64, 2), (512, 1))
    )
    assert canonical(tiled) == canonical(whole)
    assert shapely.is_valid(tiled).all()
    assert shapely.coverage_is_valid(tiled)
    assert len(shapely.get_parts(shapely.union_all(tiled))) < len(tiled) - 20  # many have met


def test_shapes_wait_only_for_neighbours_that_may_still_come():
    settler, held = Settler(lambda shapes: shapes, steps=3, reach=2), []
    for top in range(0, 300, 10):  # one unbroken terrace, beside an object that never ends
        settler.add(np.array([shapely.box(0, top, 10, top + 10)]), np.ones(1))
        pending = np.array([(0, top + 10, 100, 1000), (50, 0, 60, 1000)])
        held.append(1 - sum(len(shapes) for shapes, _ in settler.release(pending)))
    assert np.cumsum(held).max() == 3


def test_flips_min_score_and_look(tmp_path, bright, monkeypatch):
    calls, run = [], Model.run
    monkeypatch.setattr(Model, "run", lambda self, batch: calls.append(1) or 0.8 * run(self, batch))
    path = painted([shapely.box(20, 20, 100, 60)]).save(tmp_path / "a.tif")
    summary = overlens.buildings(path, tmp_path / "a.gpkg", model=bright, flips=True, look="30,120")
    assert (len(calls), summary["buildings"], summary["scenes"][0]["look"]) == (4, 1, {"angle": 30, "azimuth": 120})
    assert "--look changes nothing" in summary["notes"][-1]
    assert not len(find(path, tmp_path, model=bright, min_score=0.9)[0])
    for option, value in (("min_score", 2), ("outlines", "round")):
        with pytest.raises(overlens.OverlensError, match=f"--{option.replace('_', '-')} is"):
            find(path, tmp_path, model=bright, **{option: value})


def test_a_spacenet_submission_is_in_each_chips_pixels_and_scores(tmp_path, bright):
    court = shapely.box(10, 10, 70, 60) - shapely.box(30, 30, 50, 45)
    scene = painted([court, shapely.box(90, 20, 120, 50)], (100, 400))
    names = [f"AOI_2_Vegas_img{i}" for i in range(3)]
    for i, name in enumerate([*(f"RGB-PanSharpen_{name}" for name in names), "=1+1"]):
        scene.crop(100 * i, 0, 100 * i + 100, 100).save(tmp_path / "chips" / f"{name}.tif")
    submission, truth = tmp_path / "submission.csv", tmp_path / "truth.csv"
    find(tmp_path / "chips", tmp_path, model=bright, spacenet=submission)
    lines = submission.read_text().splitlines()
    assert {"AOI_2_Vegas_img2,-1,POLYGON EMPTY,1", "'=1+1,-1,POLYGON EMPTY,1"} < set(lines)
    assert "),(" in lines[1] + lines[2]

    rows = (0, court), (0, shapely.box(90, 20, 100, 50)), (1, shapely.box(0, 20, 20, 50))
    truth.write_text("ImageId,PolygonWKT_Pix\n" + "".join(f'{names[i]},"{shape}"\n' for i, shape in rows))
    score = overlens.score("spacenet", truth, submission)
    assert (score["tp"], score["fp"], score["fn"]) == (3, 0, 0)

    scene.save(tmp_path / "chips" / "MUL-PanSharpen_AOI_2_Vegas_img0.tif")
    with pytest.raises(overlens.OverlensError, match="would both be AOI_2_Vegas_img0"):
        find(tmp_path / "chips", tmp_path, model=bright, spacenet=submission)


def test_a_building_over_many_blocks_is_whole_and_keeps_its_courtyard(tmp_path, bright):
    ring = shapely.box(20, 20, 480, 480) - shapely.box(50, 50, 450, 450)
    (shape,), _ = find(painted([ring], (500, 500)).save(tmp_path / "a.tif"), tmp_path, model=bright, tile=64)
    assert len(shape.interiors) == 1
    assert shape.area == pytest.approx(ring.area / 4, rel=0.02)


def test_a_real_network_agrees_across_tiles(tmp_path, town):
    small, large = (find(town / "town.tif", tmp_path, tile=tile)[0] for tile in (192, 1024))
    assert agreement(small, large, 0.9) >= 0.95


def test_a_fixed_window_is_always_the_input(tmp_path, monkeypatch):
    seen, run = set(), Model.run
    monkeypatch.setattr(Model, "run", lambda self, batch: seen.add(batch.shape) or run(self, batch))
    model = write_brightness_model(tmp_path / "m.onnx", window=128)
    shapes, _ = find(
        painted([shapely.box(40, 40, 200, 90)], (250, 230)).save(tmp_path / "a.tif"), tmp_path, model=model
    )
    assert (len(shapes), seen) == (1, {(1, 3, 128, 128)})


def test_empty_blocks_never_reach_the_network(tmp_path, bright, monkeypatch):
    calls, run = [], Model.run
    monkeypatch.setattr(Model, "run", lambda self, batch: calls.append(1) or run(self, batch))
    valid = np.zeros((512, 512), dtype=bool)
    valid[130:250, 130:250] = True
    path = painted([], (512, 512)).save(tmp_path / "a.tif", mask=valid)
    summary = overlens.buildings(path, tmp_path / "a.gpkg", model=bright, tile=128)
    assert (len(calls), summary["scenes"][0]["valid_pixels"]) == (1, 120 * 120)


def test_progress_runs_from_nothing_to_all(tmp_path, bright):
    seen = []
    find(
        painted([]).save(tmp_path / "a.tif"),
        tmp_path,
        model=bright,
        tile=128,
        progress=lambda _, done, total: seen.append(done / total),
    )
    assert seen == [0, 0.25, 0.5, 0.75, 1]


def test_only_a_few_jobs_are_started_ahead():
    jobs = iter(range(1000))
    results = map_in_order(str, jobs, workers=2)
    assert next(results) == "0"
    assert next(jobs) < 20
    results.close()


def test_area_of_interest_keeps_whole_buildings_inside_it(tmp_path, bright):
    path = painted([shapely.box(20, 20, 100, 60), shapely.box(180, 180, 220, 220)]).save(tmp_path / "a.tif")
    area = reproject(apply_affine(shapely.box(0, 0, 64, 64), HALF_METRE), "EPSG:32633", "EPSG:4326")
    aoi = write_vectors(tmp_path / "aoi.geojson", [area], "EPSG:4326")
    assert find(path, tmp_path, model=bright, aoi=aoi, tile=64)[1]["area_m2"] == pytest.approx([800], rel=0.03)
    elsewhere = write_vectors(tmp_path / "far.geojson", [apply_affine(area, Affine.translation(1, 1))], "EPSG:4326")
    with pytest.raises(LabelError, match="does not overlap"):
        find(path, tmp_path, model=bright, aoi=elsewhere)


def test_an_ensemble_averages_its_models(tmp_path, bright):
    blind = write_brightness_model(tmp_path / "blind.onnx", mean=[2, 2, 2])
    path = painted([shapely.box(20, 20, 100, 60)]).save(tmp_path / "a.tif")
    assert find(path, tmp_path, model=[bright, bright, blind])[1]["score"] == pytest.approx([2 / 3], abs=0.001)
    with pytest.raises(ModelError, match="cannot form an ensemble"):
        find(path, tmp_path, model=[bright, write_brightness_model(tmp_path / "fixed.onnx", window=128)])


def test_fine_finds_a_shed_that_is_too_few_pixels_otherwise(tmp_path, bright):
    shed = np.array([shapely.box(100, 100, 104, 104)])
    scene = painted(shed).save(tmp_path / "a.tif")
    assert len(find(scene, tmp_path, model=bright)[0]) == 0
    assert agreement(apply_affine(shed, HALF_METRE), find(scene, tmp_path, model=bright, fine=True)[0], iou=0.7) == 1
