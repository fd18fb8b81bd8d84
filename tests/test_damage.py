import gc
import json
from collections import Counter

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Scene, agreement, command, read_layer, write_brightness_model, write_vectors

import overlens
from overlens.errors import ImageryError, LabelError, ModelError, OutputError
from overlens.imagery.alignment import find_edges, measure_shift
from overlens.imagery.handles import Handles
from overlens.imagery.reader import Image

CLOUD = (238, 238, 242)


def half(scene, side):
    west, south, east, north = rasterio.transform.array_bounds(*scene.pixels.shape[1:], scene.transform)
    middle = (west + east) / 2
    return (
        shapely.box(west - 99, south - 99, middle, north + 99)
        if side == "west"
        else shapely.box(middle, south - 99, east + 99, north + 99)
    )


def well_inside(area, shapes):
    return shapely.contains(area.buffer(-10), shapes)


def test_supplied_footprints_are_graded_where_they_lie(assess, disaster):
    summary, shapes, columns = assess()
    assert columns["damage"].tolist() == disaster.grades
    assert shapely.equals_exact(shapes, disaster.shapes).all()
    assert summary["grades"] == dict.fromkeys(summary["grades"], 0) | Counter(disaster.grades)
    chances = [columns[f"p_{name}"] for name in ("no_damage", "minor_damage", "major_damage", "destroyed")]
    np.testing.assert_allclose(np.sum(chances, axis=0), 1, atol=1e-3)
    np.testing.assert_array_equal(columns["score"], np.max(chances, axis=0))
    np.testing.assert_allclose(columns["area_m2"], shapely.area(shapes), rtol=0.01)


def test_buildings_are_found_on_the_before_image(assess, disaster, tmp_path):
    summary, shapes, columns = assess(footprints=None, post=disaster.after.moved(7, -9).save(tmp_path / "a.tif"))
    assert agreement(disaster.shapes, shapes) > 0.8
    assert agreement(disaster.shapes[::3], shapes[columns["damage"] == "destroyed"]) > 0.7
    assert not summary["notes"]


def test_the_localisers_filter_drops_no_building(assess, disaster, tmp_path):
    doubting = {"features": ["body"], "asked": [0] * 7, "cuts": [0] * 7, "leaves": [-9] * 8}
    model = write_brightness_model(tmp_path / "m.onnx", format=2, offsets=False, filter=doubting)
    dark = disaster.before.but(pixels=disaster.before.pixels // 3).coloured(disaster.shapes[:1], (250, 250, 250))
    assert assess(pre=dark.save(tmp_path / "b.tif"), footprints=None, localiser=model)[0]["buildings"]


def test_the_localiser_can_be_any_buildings_model(assess, disaster, bright, tmp_path):
    dark = disaster.before.but(pixels=disaster.before.pixels // 3).coloured(disaster.shapes[:1], (250, 250, 250))
    _, shapes, columns = assess(pre=dark.save(tmp_path / "b.tif"), footprints=None, localiser=bright)
    assert agreement(disaster.shapes[:1], shapes) == 1
    assert columns["damage"].tolist() == ["destroyed"]


def test_without_a_before_image(assess, disaster):
    summary, _, columns = assess(pre=None)
    assert columns["damage"].tolist() == disaster.grades
    assert set(columns["pre_image"]) == {None}
    assert not summary["notes"]
    assert "flattened ones are missed" in assess(pre=None, footprints=None)[0]["notes"][0]


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_scenes_may_differ_in_crs_pixel_size_and_depth(assess, disaster, tmp_path, crs):
    before = disaster.before.warped(transform=disaster.before.transform @ Affine.scale(1.5), shape=(400, 400))
    deep = before.but(pixels=before.pixels[:3].astype(np.uint16) * 9).save(tmp_path / "b.tif")
    summary, _, columns = assess(pre=deep, post=disaster.after.moved(6, 5).warped(crs).save(tmp_path / "a.tif"))
    assert np.mean(columns["damage"] == disaster.grades) > 0.97
    np.testing.assert_allclose(summary["post"][0]["shift_m"], (6, 5), atol=0.6)


@settings(max_examples=15)
@given(right=st.integers(-30, 30), down=st.integers(-30, 30), inverted=st.booleans())
def test_a_shift_is_measured_whichever_side_of_an_edge_is_darker(town_scene, right, down, inverted):
    grey = town_scene.pixels[1]
    first, second = grey[30:430, 30:430], grey[30 - down : 430 - down, 30 - right : 430 - right]
    edges = (find_edges(picture, None, 0.5) for picture in (first, ~second if inverted else second))
    np.testing.assert_allclose(measure_shift(*edges), (right, down), atol=0.5)


def test_no_shift_is_found_in_unrelated_or_blank_pictures(town_scene):
    grey = town_scene.pixels[1]
    noise = np.random.default_rng(0).integers(256, size=grey.shape, dtype=np.uint8)
    for other in (noise, np.zeros_like(grey)):
        assert measure_shift(find_edges(grey, None, 0.5), find_edges(other, None, 0.5)) is None


def test_the_after_image_and_the_footprints_are_each_aligned(assess, disaster, tmp_path):
    moved = shapely.transform(disaster.shapes, lambda points: points + np.array([-5, 6]))
    inputs = {
        "post": disaster.after.moved(9, 12).save(tmp_path / "a.tif"),
        "footprints": write_vectors(tmp_path / "f.gpkg", moved, disaster.crs),
    }
    summary, shapes, columns = assess(**inputs)
    seen = columns["damage"] != "not-observed"
    assert seen.mean() > 0.9
    assert (columns["damage"] == disaster.grades)[seen].all()
    assert shapely.equals_exact(shapes, moved).all()
    np.testing.assert_allclose(summary["post"][0]["shift_m"], (9, 12), atol=0.5)
    np.testing.assert_allclose(summary["post"][0]["offset_m"], (14, 6), atol=1)

    summary, _, columns = assess(**inputs, align=False)
    assert summary["post"][0]["shift_m"] is None
    assert summary["grades"]["destroyed"] < disaster.grades.count("destroyed") / 2


def test_featureless_ground_borrows_its_neighbours_shift(assess, disaster, tmp_path):
    pixels = np.random.default_rng(0).integers(20, 140, (3, 480, 2200), dtype=np.uint8)
    pixels[:, :, :480] = disaster.after.pixels[:, :480, :480]
    scene = disaster.after.but(pixels=pixels)
    lone = shapely.Point(scene.transform @ (2000, 200)).buffer(4)
    after = scene.moved(10, 0)
    footprints = write_vectors(tmp_path / "f.gpkg", [*disaster.shapes, lone], disaster.crs)
    _, _, columns = assess(pre=None, post=after.save(tmp_path / "a.tif"), footprints=footprints)
    assert columns["offset_x_m"][-1] == pytest.approx(10, abs=1)


@pytest.mark.parametrize("cause", ["nodata", "collar", "outside", "cloud", "smoke", "polygons", "raster"])
def test_hidden_buildings_are_not_observed(assess, disaster, tmp_path, cause):
    after, west = disaster.after, half(disaster.after, "west")
    colour = {"nodata": (9, 9, 9), "collar": (0, 0, 0), "cloud": CLOUD, "smoke": (150, 148, 145)}.get(cause)
    inputs = {}
    if colour:
        inputs["post"] = after.coloured([west], colour).save(
            tmp_path / "a.tif", nodata=9 if cause == "nodata" else None
        )
    elif cause == "outside":
        inputs["post"] = after.crop(after.pixels.shape[2] // 2, 0, 9999, 9999).save(tmp_path / "a.tif")
    elif cause == "polygons":
        inputs["mask"] = write_vectors(tmp_path / "mask.gpkg", [west], disaster.crs)
    else:
        coarse = Scene(np.zeros((1, 30, 30), np.uint8), after.transform @ Affine.scale(20), after.crs)
        inputs["mask"] = coarse.coloured([west], (1,)).save(tmp_path / "mask.tif")
    summary, _, columns = assess(**inputs)

    hidden, clear = (well_inside(half(after, side), disaster.shapes) for side in ("west", "east"))
    reason = {"cloud": "cloud", "smoke": "cloud", "polygons": "mask", "raster": "mask"}.get(cause, "no-imagery")
    assert set(columns["damage"][hidden]) == {"not-observed"}
    assert set(columns["hidden_by"][hidden]) == {reason}
    assert np.isnan([columns[name][hidden] for name in ("score", "p_no_damage", "p_destroyed")]).all()
    assert (columns["damage"] == disaster.grades)[clear].all()
    assert sum(summary["hidden_by"].values()) == summary["grades"]["not-observed"]


def test_a_hidden_before_view_falls_back_to_the_after_image(assess, disaster, tmp_path):
    west = half(disaster.before, "west")
    pre = disaster.before.coloured([west], CLOUD).save(tmp_path / "b.tif")
    summary, _, columns = assess(pre=pre)
    assert columns["damage"].tolist() == disaster.grades
    assert set(columns["pre_image"][well_inside(west, disaster.shapes)]) == {None}
    assert 0 < summary["without_pre"] < len(disaster.shapes)
    clouded, clear = (assess(pre=each, post=disaster.pre, footprints=None)[1] for each in (pre, disaster.pre))
    assert agreement(clear, clouded) > 0.85


def test_each_building_uses_its_latest_clear_strip_aligned_by_itself(assess, disaster, tmp_path):
    west = half(disaster.after, "west")
    disaster.before.moved(-8, 0).save(tmp_path / "strips" / "z_2024-10-30.tif")
    disaster.after.coloured([west], CLOUD).moved(6, 0).save(tmp_path / "strips" / "a_2024-11-02.tif")
    summary, _, columns = assess(post=tmp_path / "strips")
    early, late = (well_inside(half(disaster.after, side), disaster.shapes) for side in ("west", "east"))
    assert set(columns["date"][early]) == {"2024-10-30"}
    assert set(columns["damage"][early]) == {"no-damage"}
    assert set(columns["image"][late]) == {"a_2024-11-02.tif"}
    assert (columns["damage"] == disaster.grades)[late].all()
    np.testing.assert_allclose([strip["shift_m"] for strip in summary["post"]], [(6, 0), (-8, 0)], atol=0.5)


def test_buildings_under_two_before_strips_come_out_once(assess, disaster, tmp_path):
    strips = [
        disaster.before.crop(0, 0, 330, 999).save(tmp_path / "2020-01-01.tif"),
        disaster.before.crop(150, 0, 999, 999).moved(1, 1).save(tmp_path / "2021-01-01.tif"),
    ]
    whole, split = (assess(pre=pre, footprints=None)[1] for pre in (disaster.pre, strips))
    assert agreement(whole, split, iou=0.3) > 0.9


def test_abutting_tiles_are_one_strip(assess, disaster, tmp_path):
    for i, left in enumerate((0, 250)):
        disaster.after.crop(left, 0, left + 250 + 999 * i, 999).save(tmp_path / "tiles" / f"{i}.tif")
    summary, _, columns = assess(post=tmp_path / "tiles")
    assert (len(summary["post"]), set(columns["image"])) == (1, {"0.tif", "1.tif"})
    assert columns["damage"].tolist() == disaster.grades


@pytest.mark.parametrize("told_by", ["name", "metadata", "TIFF date tag", "STAC item", "folder's name"])
def test_swapped_dates_are_an_error(assess, disaster, tmp_path, told_by):
    def dated(stem, date):
        tags = {
            "metadata": {"ACQUISITION_DATE": date},
            "TIFF date tag": {"TIFFTAG_DATETIME": date.replace("-", ":") + " 10:00:00"},
        }
        path = tmp_path / {"name": f"{stem}_{date}.tif", "folder's name": f"{date}/{stem}.tif"}.get(
            told_by, f"{stem}.tif"
        )
        if told_by == "STAC item":
            path.with_suffix(".json").write_text(json.dumps({"properties": {"datetime": f"{date}T10:00:00Z"}}))
        return disaster.after.save(path, tags=tags.get(told_by))

    early, late = dated("a", "2023-02-01"), dated("b", "2023-02-09")
    assert set(assess(pre=early, post=late)[2]["date"]) == {"2023-02-09"}
    with pytest.raises(ImageryError, match=f"by its {told_by}.*swapped"):
        assess(pre=late, post=early)


def test_a_before_image_is_not_taken_for_an_after_image(assess, disaster, tmp_path):
    with pytest.raises(ImageryError, match="By their names"):
        assess(pre=disaster.post, post=disaster.pre)
    morning, evening = (disaster.after.save(tmp_path / f"20241031_{time}.tif") for time in ("090000", "150000"))
    with pytest.raises(ImageryError, match="swapped"):
        assess(pre=evening, post=morning)
    with pytest.raises(ImageryError, match="among both"):
        assess(pre=tmp_path, post=tmp_path)
    folder = disaster.before.save(tmp_path / "both" / "TownPre.tif").parent
    disaster.after.save(folder / "TownPost.tif")
    assert assess(pre=folder, post=folder)[2]["damage"].tolist() == disaster.grades


def test_the_undated_strip_given_last_is_the_latest_and_coarse_ones_are_left_out(assess, disaster, tmp_path):
    strips = [disaster.after.save(tmp_path / name) for name in ("x/1.tif", "y/2.tif", "x/3.tif")]
    coarse = disaster.after.but(transform=disaster.after.transform @ Affine.scale(25)).save(tmp_path / "4.tif")
    summary, _, columns = assess(post=[*strips, coarse])
    assert set(columns["image"]) == {"3.tif"}
    assert "too coarse" in summary["notes"][0]


def test_a_building_on_the_seam_of_two_strips_comes_out_once(assess, disaster, tmp_path):
    disaster.before.crop(0, 0, 300, 999).save(tmp_path / "strips" / "2024-10-30.tif")
    disaster.before.crop(300, 0, 999, 999).save(tmp_path / "strips" / "2024-10-31.tif")
    whole, split = (assess(pre=None, post=post, footprints=None)[1] for post in (disaster.pre, tmp_path / "strips"))
    assert agreement(whole, split) > 0.93


def test_a_speck_of_cloud_does_not_darken_sixteen_bit_ground(assess, disaster, tmp_path):
    pixels = disaster.after.pixels.astype(np.uint16) + 150
    pixels[:, :50, :50] = 4000
    post = disaster.after.but(pixels=pixels).save(tmp_path / "a.tif")
    assert max(overlens.inspect(post)["scenes"][0]["stretch"]["uint16"]["high"]) < 1000


def test_bands_chosen_for_one_side_leave_plain_colour_on_the_other(assess, disaster, tmp_path):
    post = disaster.after.but(pixels=np.tile(disaster.after.pixels, (2, 1, 1))).save(tmp_path / "a.tif")
    assert assess(post=post, bands=[4, 5, 6])[2]["damage"].tolist() == disaster.grades


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_mask_that_cannot_be_placed_is_refused(assess, tmp_path):
    with pytest.raises(LabelError, match="has no CRS"):
        assess(mask=write_vectors(tmp_path / "m.geojson", [shapely.box(200, 200, 400, 400)], None))


def test_inputs_that_do_not_belong_together_are_errors(assess, disaster, tmp_path, bright):
    with pytest.raises(ImageryError, match="do not overlap"):
        assess(post=disaster.after.moved(5000, 0).save(tmp_path / "far.tif"))
    with pytest.raises(ImageryError, match="Georeference both"):
        assess(post=disaster.after.but(transform=None, crs=None).save(tmp_path / "plain.png"))
    with pytest.raises(LabelError, match="No footprint of"):
        assess(footprints=write_vectors(tmp_path / "f.gpkg", [shapely.box(0, 0, 9, 9)], disaster.crs))
    with pytest.raises(ModelError, match="is a model for buildings"):
        assess(model=bright)
    with pytest.raises(OutputError, match="part of the input"):
        assess(output=disaster.footprints)
    assert not (tmp_path / "out.gpkg").exists()


def test_each_block_is_read_once_and_workers_change_nothing(assess, monkeypatch):
    reads, read = [], Handles.read
    monkeypatch.setattr(
        Handles, "read", lambda self, source, window: reads.append(source.name) or read(self, source, window)
    )
    one = assess(workers=1)[2]
    assert sorted(reads) == ["post.tif", "pre.tif"]
    np.testing.assert_equal(assess(workers=3)[2], one)


def test_a_blocks_pixels_are_freed_without_waiting_for_the_collector(assess):
    gc.collect()
    gc.disable()
    try:
        assess(footprints=None)
        assert not [each for each in gc.get_objects() if type(each) is Image]
    finally:
        gc.enable()


def test_zones_and_the_picture(disaster, tmp_path):
    west = half(disaster.after, "west")
    names = {"code": ["x", "x"], "ADM2_EN": ["Río <West>", "Far"]}
    zones = write_vectors(tmp_path / "z.gpkg", [west, shapely.box(0, 0, 1, 1)], disaster.crs, names)
    inputs = ["--post", disaster.post, "--footprints", disaster.footprints, "--model", disaster.model, "--zones", zones]
    result = command("damage", *inputs, "-o", tmp_path / "d.csv", "--picture", tmp_path / "d.png", "--json")
    inside = shapely.intersects(west, shapely.point_on_surface(disaster.shapes))
    rows = json.loads(result.stdout)["zones"]
    assert [(row["zone"], row["buildings"]) for row in rows] == [
        ("Río <West>", inside.sum()),
        ("Far", 0),
        (None, (~inside).sum()),
    ]
    assert rows[0]["grades"]["destroyed"] == inside[::3].sum()
    assert (cv2.imread(str(tmp_path / "d.png")) == (0, 94, 213)).all(axis=2).sum() > 100
    assert "(in no zone)" in command("damage", *inputs, "-o", tmp_path / "e.csv").stdout


def test_an_area_of_interest_limits_the_footprints(assess, disaster, tmp_path):
    west = half(disaster.after, "west")
    _, shapes, _ = assess(aoi=write_vectors(tmp_path / "aoi.gpkg", [west], disaster.crs))
    assert len(shapes) == shapely.intersects(west, shapely.point_on_surface(disaster.shapes)).sum()


def test_a_folder_of_plain_images_gives_an_xview2_submission(assess, disaster, tmp_path):
    (tmp_path / "targets").mkdir()
    for number, after in enumerate((disaster.after, disaster.before)):
        for phase, scene in (("pre", disaster.before), ("post", after)):
            scene.but(transform=None, crs=None).save(tmp_path / "images" / f"test_{phase}_{number:05}.png")
        blank = after.but(pixels=np.zeros_like(after.pixels[:1])).coloured(disaster.shapes, (1,))
        graded = blank if number else blank.coloured(disaster.shapes[::3], (4,))
        for kind, mask in (("localization", blank), ("damage", graded)):
            cv2.imwrite(str(tmp_path / "targets" / f"test_{kind}_{number:05}_target.png"), mask.pixels[0])
    _, _, columns = assess(
        pre=tmp_path / "images", post=tmp_path / "images", footprints=None, xview2=tmp_path / "masks"
    )
    assert set(columns["image"][columns["damage"] == "destroyed"]) == {"test_post_00000.png"}
    scores = overlens.score("xview2", tmp_path / "targets", tmp_path / "masks")
    assert min(scores[key] for key in ("localization_f1", "damage_f1_no_damage", "damage_f1_destroyed")) > 0.75


def test_evaluate_gives_a_confusion_matrix_and_each_disaster(disaster, tmp_path):
    summary = overlens.evaluate(disaster.model, disaster.folder, complete=True, report=tmp_path / "r.html")
    counts = Counter(disaster.grades)
    assert np.diagonal(summary["confusion"]).tolist() == [counts["no-damage"], 0, 0, counts["destroyed"]]
    assert summary["disasters"][0]["class_f1_by_area"]["destroyed"] == 1
    assert summary["xview2"]["localization_f1"] > 0.75
    assert "data:image/jpeg" in (tmp_path / "r.html").read_text()
    assert overlens.evaluate(disaster.model, disaster.folder)["xview2"] is None
    assert "harmonic, by area" in command("evaluate", disaster.model, disaster.folder).stdout


def test_the_starter_sees_no_damage_where_nothing_changed(disaster, tmp_path):
    overlens.damage(disaster.pre, tmp_path / "d.gpkg", pre=disaster.pre, footprints=disaster.footprints)
    assert np.mean(read_layer(tmp_path / "d.gpkg")[1]["damage"] == "no-damage") > 0.8
