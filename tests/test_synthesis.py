"""Synthetic training images."""

import errno
import json
import subprocess
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import HALF_METRE, Scene, command, write_vectors
from test_objects import detector

import overlens
from overlens.api.labelled import Labelled
from overlens.api.synth import open_recipe
from overlens.errors import OverlensError
from overlens.imagery.ground import apply_affine
from overlens.models.detector import Detector
from overlens.synthesis.composing.synthesiser import Synthesiser
from overlens.synthesis.cutouts.layers import shadow_direction
from overlens.synthesis.solids.obj import read_obj

GRASS, SAND, WHITE = (70, 110, 60), (170, 150, 120), (250, 250, 250)
ELSEWHERE = Affine.translation(9000, 0) @ HALF_METRE
CUBE = "\n".join(
    [
        "mtllib red paint.mtl\nusemtl red",
        *(f"v {x} {y} {z}" for x in (0, 4) for y in (0, 1) for z in (0, 2)),
        "f 3/1/1 4/1/1 8/1/1 7/1/1\nf 1 2 4 3\nf -4 -3 -1 -2\nf 1 5 7 3\nf 2 6 8 4  # a wall\n",
    ]
)


def ground(colour, rows=128, cols=128):
    return (np.random.default_rng(0).integers(-3, 4, (rows, cols, 1)) + colour).astype(np.uint8)


def with_bar(image, x, y, shadow=(0, 1)):
    """Add a white bar of 24 x 6 px and a shadow of 22 px, and return the bar's box."""
    streak = cv2.line(np.zeros(image.shape[:2], np.uint8), (x, y), (x + 22 * shadow[0], y + 22 * shadow[1]), 1, 3)
    image[streak > 0] //= 3
    image[y - 3 : y + 3, x - 12 : x + 12] = WHITE
    return shapely.box(x - 12, y - 3, x + 12, y + 3)


def save(path, pixels, transform=None, **options):
    if transform:
        return Scene(np.moveaxis(pixels, 2, 0), transform).save(path, **options)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())
    return path


def tiles(folder, name="bar", shadows=((0, 1), (0, -1), (1, 1), (-1, 1))):
    (folder / "labels").mkdir(parents=True)
    (folder / "classes.txt").write_text(name)
    for number, shadow in enumerate(shadows):
        with_bar(image := ground(GRASS, 96, 96), 48, 48, shadow)
        save(folder / "images" / f"{number}.png", image)
        (folder / "labels" / f"{number}.txt").write_text("0 0.5 0.5 0.25 0.0625")
    return folder


def mapped(folder, places=((40, 40), (100, 40), (40, 100), (100, 100))):
    image = ground(GRASS, 144, 144)
    boxes = np.array([with_bar(image, *place) for place in places])
    save(folder / "scene.tif", image, HALF_METRE)
    write_vectors(folder / "bars.gpkg", apply_affine(boxes, HALF_METRE), columns={"class": ["bar"] * len(boxes)})
    return folder


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    return tiles(tmp_path_factory.mktemp("bars"))


@pytest.fixture(scope="module")
def sand(tmp_path_factory):
    return save(tmp_path_factory.mktemp("sand") / "plain é.PNG", ground(SAND, 128, 160)).parent


@pytest.fixture(scope="module")
def synthesiser(bars, sand):
    datasets = Labelled([str(bars)], gsd=1).open("objects", "train")
    with closing(Synthesiser(datasets, open_recipe(sand, "matte", None, None, None, None, 1))) as synthesiser:
        yield synthesiser


def synth(data, output, backgrounds, count=3, **options):
    summary = overlens.synth(data, output, backgrounds=backgrounds, count=count, **{"workers": 1} | options)
    return summary, [json.loads(line) for line in (output / "provenance.jsonl").read_text().splitlines()]


def boxes_of(record):
    return shapely.box(*np.array([each["box"] for each in record["objects"]]).T)


def pixels_of(folder, record):
    with rasterio.open(folder / "images" / record["image"]) as file:
        return np.moveaxis(file.read(), 0, 2)


@settings(max_examples=20, deadline=None)
@given(seed=st.integers(0, 10_000))
def test_boxes_are_tight_and_apart_and_shadows_fall_one_way(synthesiser, seed):
    image = synthesiser.make(0, np.random.default_rng(seed))
    _, parts, figures, _ = cv2.connectedComponentsWithStats((image.pixels[..., 2] > 165).view(np.uint8))
    assert len(figures) - 1 == len(image.labels)
    shade = (1 - image.pixels[..., 0] / SAND[0]).clip(0).astype(np.float32)
    _, shadows = cv2.connectedComponents(cv2.dilate((shade > 0.1).view(np.uint8), np.ones((5, 5), np.uint8)))
    sun = np.radians(image.origin["shadows_towards"])
    for label in image.labels:
        x, y = (round(value) for value in label.outline.centroid.coords[0])
        left, top, width, height, _ = figures[parts[y, x]]
        assert label.outline.bounds == pytest.approx((left, top, left + width, top + height), abs=2)
        assert sum(label.outline.intersects(other.outline) for other in image.labels) == 1
        if shade.max() > 0.3 and 30 < x < 130 and 30 < y < 98:
            own = shade * (shadows == shadows[y - 6 : y + 7, x - 6 : x + 7].max())
            falls = shadow_direction(own / own.max(), np.array([x, y]), 24)
            assert falls @ (np.sin(sun), -np.cos(sun)) > 0.9 * np.hypot(*falls) > 0
    assert (image.pixels[..., 1].astype(int) - image.pixels[..., 0]).max() < 25  # no grass came along


@pytest.mark.parametrize("method", ["auto", "paste", "poisson", "gp-gan", "render"])
def test_every_method_writes_what_train_reads(tmp_path, bars, sand, method):
    summary, records = synth(bars, tmp_path / "out", sand, method=method, mesh="pylon" if method == "render" else None)
    (data,) = Labelled([str(tmp_path / "out")]).open("objects", "train")
    assert (len(data.scenes), data.counts, data.oriented, data.notes) == (3, {"bar": summary["labels"]}, False, [])
    assert cv2.imread(summary["contact_sheet"]).any()
    for scene, record in zip(data.scenes, records, strict=True):
        assert (record["background"], record["method"]) == ("plain é.PNG", method.replace("auto", "matte"))
        assert shapely.bounds(scene.boxes) == pytest.approx(shapely.bounds(boxes_of(record)), abs=0.3)
        change = np.abs(pixels_of(tmp_path / "out", record) - np.array(SAND)).max(axis=2)
        for left, top, right, bottom in shapely.bounds(scene.boxes).astype(int):
            assert change[top:bottom, left:right].max() > 15


def test_images_depend_on_the_seed_and_not_on_the_count_or_the_workers(tmp_path, bars, sand):
    runs = {"a": {}, "b": {"workers": 2, "count": 5}, "c": {"seed": 1}}
    for name, options in runs.items():
        synth(bars, tmp_path / name, sand, **options)
    a, b, c = ([path.read_bytes() for path in sorted((tmp_path / name / "images").iterdir())] for name in runs)
    assert a == b[:3]
    assert not set(a) & set(c)


def test_an_unknown_scale_varies_widely(tmp_path, bars, sand):
    summary, records = synth(bars, tmp_path / "out", sand, count=12)
    zooms = [record["zoom"] for record in records]
    assert max(zooms) > 2.5 * min(zooms)
    assert "--background-gsd" in summary["notes"][0]


@pytest.mark.parametrize("gsd", [0.25, 1])
def test_a_large_scene_gives_true_sizes_and_nothing_lands_on_no_data(tmp_path, gsd):
    valid = np.ones((400, 400), dtype=bool)
    valid[:, 100:190] = False
    scene = save(tmp_path / "new.tif", ground(SAND, 400, 400), ELSEWHERE @ Affine.scale(2 * gsd), mask=valid)
    _, records = synth(mapped(tmp_path / "data"), tmp_path / "out", scene, count=4, size=200)
    assert len({tuple(record["window"]) for record in records}) == 4
    (data,) = Labelled([str(tmp_path / "out")]).open("objects", "train")
    for scene, record in zip(data.scenes, records, strict=True):
        assert scene.mosaic.gsd == pytest.approx(gsd, rel=0.01)
        assert 2 * shapely.minimum_bounding_radius(scene.outlines) == pytest.approx(12.4, rel=0.13)
        if record["window"][0] == 0:
            assert not shapely.intersects(boxes_of(record), shapely.box(101, 0, 189, 200)).any()
            assert not pixels_of(tmp_path / "out", record)[:, 100:190].any()


def test_objects_on_labelled_backgrounds_keep_their_labels_and_their_pixels(tmp_path, bars):
    _, records = synth(bars, tmp_path / "out", tiles(tmp_path / "labelled", "Bar"), count=6)
    for record in records:
        (real, *added), first = boxes_of(record), record["objects"][0]
        assert first == {"class": "bar", "box": [36, 45, 60, 51], "real": True}
        assert not shapely.intersects(real, added).any()
        assert pixels_of(tmp_path / "out", record)[46:50, 38:58].min() > 225


def test_other_imagery_of_labelled_ground_is_blacked_out_there(tmp_path):
    later = save(tmp_path / "later.tif", ground(SAND, 144, 144), HALF_METRE)
    _, (record,) = synth(mapped(tmp_path / "data", [(40, 40)]), tmp_path / "out", later, count=1)
    assert not pixels_of(tmp_path / "out", record)[37:43, 28:52].any()
    assert not any("real" in each for each in record["objects"])


def test_data_can_be_its_own_background_and_only_its_area_of_interest_is_used(tmp_path):
    data = mapped(tmp_path / "data")
    aoi = write_vectors(tmp_path / "west.gpkg", apply_affine(np.array([shapely.box(0, 0, 70, 144)]), HALF_METRE))
    _, (record,) = synth(data, tmp_path / "out", data / "scene.tif", count=1, aoi=aoi)
    assert [each["box"][0] for each in record["objects"] if "real" in each] == pytest.approx([28, 28], abs=0.5)
    assert not pixels_of(tmp_path / "out", record)[38:42, 90:110].any()


def test_a_screen_leaves_out_backgrounds_with_objects(tmp_path, bars, monkeypatch):
    monkeypatch.setattr(Detector, "run", lambda _, pixels: np.array([(60, 60, 24, 6, 0, pixels.max() / 255, 0)]))
    with_bar(taken := ground((30, 30, 30)), 60, 60)
    save(tmp_path / "new" / "taken.png", taken)
    save(tmp_path / "new" / "empty.png", ground((30, 30, 30)))
    summary, records = synth(bars, tmp_path / "out", tmp_path / "new", screen=detector(tmp_path))
    assert {record["background"] for record in records} == {"empty.png"}
    assert "taken.png" in summary["notes"][-1]


def test_the_starter_finds_the_turbines_on_a_real_background(tmp_path, shared):
    with pytest.raises(OverlensError, match="objects without labels"):
        synth(
            tiles(tmp_path / "data", "Wind turbine"), tmp_path / "out", shared / "turbines/dryland/backgrounds/004.jpg"
        )


def test_oriented_labels_stay_oriented(tmp_path, sand):
    for label in (tiles(tmp_path / "data") / "labels").iterdir():
        label.write_text("0 0.375 0.46875 0.625 0.46875 0.625 0.53125 0.375 0.53125")
    synth(tmp_path / "data", tmp_path / "out", sand, gsd=1, background_gsd=1)
    (data,) = Labelled([str(tmp_path / "out")]).open("objects", "train")
    assert data.oriented
    assert shapely.area(np.concatenate([scene.boxes for scene in data.scenes])) == pytest.approx(144, rel=0.22)


def test_masks_and_a_test_split_are_no_backgrounds(tmp_path, bars):
    for name in ("train/a.png", "test/b.png", "masks/c.png"):
        save(tmp_path / "new" / name, ground(SAND))
    summary, records = synth(bars, tmp_path / "out", tmp_path / "new")
    assert {record["background"] for record in records} == {"a.png"}
    assert "Its test split is left out." in summary["notes"]


def test_a_bare_box_is_not_passed_off_as_an_outline(tmp_path, bars):
    """Training turns outlines to any angle, which would loosen a box."""
    _, (record,) = synth(bars, tmp_path / "out", tiles(tmp_path / "labelled", shadows=[(0, 1)]), count=1, seed=1)
    ((scene,),) = (data.scenes for data in Labelled([str(tmp_path / "out")]).open("objects", "train"))
    assert shapely.is_missing(scene.outlines).all()
    assert shapely.bounds(scene.boxes) == pytest.approx(shapely.bounds(boxes_of(record)), abs=0.3)


@pytest.mark.parametrize("options", [{"method": "matte"}, {"method": "render", "mesh": "pylon"}])
def test_points_keep_their_size_and_bring_no_disc_of_ground(tmp_path, sand, options):
    with_bar(image := ground(GRASS), 64, 64)
    scene = save(tmp_path / "scene.tif", image, HALF_METRE)
    point = write_vectors(tmp_path / "p.gpkg", apply_affine(shapely.points([(64, 64)]), HALF_METRE))
    _, (record,) = synth([scene, point], tmp_path / "out", sand, 1, object_size=16, background_gsd=0.5, **options)
    bounds, pixels = shapely.bounds(boxes_of(record)), pixels_of(tmp_path / "out", record).astype(int)
    assert bounds[:, 2:] - bounds[:, :2] == pytest.approx(32 * record["zoom"], abs=1)
    assert (pixels[..., 1] - pixels[..., 0]).max() < 25


def test_an_obj_is_read_as_modelling_programs_save_it(tmp_path, caplog):
    faces = "usemtl Material #1\nf 1 2 \\\n 3\nusemtl Material #2\nf 1 2 3\n"
    (model := tmp_path / "a.obj").write_text("mtllib C:\\hut\\One.mtl two.mtl\nv 0 0 0\nv 1 0 0\nv 0 0 1\n" + faces)
    assert np.isnan(read_obj(model)[1]).all()
    assert "grey" in caplog.text
    (tmp_path / "ONE.MTL").write_text("newmtl Material #1\nKd 1 0 0")
    (tmp_path / "two.mtl").write_text("newmtl Material #2\nKd 0 0 1")
    assert read_obj(model)[1].tolist() == [[255, 0, 0], [0, 0, 255]]


def test_an_obj_may_name_things_before_they_are_defined(tmp_path):
    lines = ["usemtl a", "f 1 2 3", "usemtl b", "f 1 2 3", "v 0 0 0", "v 1 0 0", "v 0 0 1", "mtllib one.mtl two.mtl"]
    (model := tmp_path / "a.obj").write_text("\n".join(lines))
    (tmp_path / "one.mtl").write_text("newmtl a\nKd 1\nnewmtl b\nKd spectral oak.rfl 1")
    (tmp_path / "two.mtl").write_text("newmtl a\nKd 0 0 1")
    np.testing.assert_equal(read_obj(model)[1], [[255] * 3, [np.nan] * 3])


@pytest.mark.parametrize("first", range(6))
def test_a_concave_face_keeps_its_outline(tmp_path, first):
    corners = np.roll([(0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4)], first, axis=0)
    (model := tmp_path / "a.obj").write_text("".join(f"v {x} 0 {z}\n" for x, z in corners) + "f 1 2 3 4 5 6")
    assert shapely.area(shapely.polygons(read_obj(model)[0][..., :2])).sum() == pytest.approx(7 / 16)


def test_turbines_are_both_rendered_and_cut_out_by_default(tmp_path, sand):
    summary, _ = synth(tiles(tmp_path / "data", "wind_turbine"), tmp_path / "out", sand, count=10, screen="none")
    assert set(summary["methods"]) == {"render", "matte"}


def test_an_obj_model_is_rendered_in_its_colours_at_the_real_size(tmp_path, bars, sand):
    (tmp_path / "red paint.mtl").write_text("newmtl red\nKd 1 0 0\n")
    (model := tmp_path / "Hut.OBJ").write_bytes(CUBE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert np.ptp(read_obj(model)[0], axis=(0, 1)).tolist() == [1, 0.5, 0.25]
    _, records = synth(bars, tmp_path / "out", sand, method="render", mesh=f"Bar={model}", gsd=1, background_gsd=1)
    for record in records:
        for box in boxes_of(record):
            red, green, _ = pixels_of(tmp_path / "out", record)[round(box.centroid.y), round(box.centroid.x)]
            assert red > 100 + int(green)
            assert 17 < np.ptp(np.reshape(box.bounds, (2, 2)), axis=0).max() < 32


@pytest.mark.parametrize("text", ["", "v 0 0 0\nf 1 2 3", "v 0 0\n", "v 0 0 nan\nv 1 0 0\nv 0 0 1\nf 1 2 3"])
def test_a_broken_obj_is_named(tmp_path, text):
    (tmp_path / "hut.obj").write_text(text)
    with pytest.raises(OverlensError, match=r"hut\.obj"):
        read_obj(tmp_path / "hut.obj")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "Choose from"),
        ({"method": "render"}, "no 3D model of bar"),
        ({"method": "paste", "mesh": "pylon"}, "--mesh is for"),
        ({"mesh": "ship=pylon"}, "names no class"),
        ({"blender": "b.onnx"}, "--blender is for"),
        ({"count": 0}, "--count"),
        ({"size": 5}, "--size"),
        ({"gsd": 1, "background_gsd": 0.05}, "no room"),
        ({"backgrounds": "nowhere"}, "does not exist"),
    ],
)
def test_bad_requests_are_refused_and_leave_nothing(tmp_path, bars, sand, options, message):
    with pytest.raises(OverlensError, match=message):
        synth(bars, tmp_path / "out", **{"backgrounds": sand} | options)
    assert not any(tmp_path.iterdir())


def test_a_killed_run_leaves_no_output_and_the_next_clears_up_and_keeps_others_off(tmp_path, bars, sand):
    script = (
        "import os, sys, overlens; data, out, ground = sys.argv[1:];"
        "overlens.synth(data, out, backgrounds=ground, count=3, workers=1, progress=lambda *_: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, bars, tmp_path / "out", sand]).returncode == 9
    assert not (tmp_path / "out").exists()
    assert list(tmp_path.rglob("*.jpg"))

    def intrude(*_):
        with pytest.raises(OverlensError, match="Another run is writing"):
            overlens.synth(bars, tmp_path / "out", backgrounds=sand, count=1, seed=1)

    assert overlens.synth(bars, tmp_path / "out", backgrounds=sand, count=1, progress=intrude)["images"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_full_disk_keeps_the_old_output(tmp_path, bars, sand):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    synth(bars, tmp_path / "out", sand, count=1)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(OverlensError, match="No space left"):
        overlens.synth(bars, tmp_path / "out", backgrounds=sand, count=3, overwrite=True, progress=fill)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_command_replaces_only_its_own_output(tmp_path, bars, sand):
    result = command("synth", bars, "--backgrounds", sand, "-o", tmp_path / "out", "--count", 2)
    assert result.stdout.startswith("Wrote 2 synthetic image(s)")
    with pytest.raises(OverlensError, match="--overwrite"):
        synth(bars, tmp_path / "out", sand)
    assert len(synth(bars, tmp_path / "out", sand, count=1, overwrite=True)[1]) == 1
    for output, message in ((sand, "not replaced"), (sand / "more", "is inside")):
        with pytest.raises(OverlensError, match=message):
            synth(bars, output, sand, overwrite=True)


def test_training_mixes_in_fresh_images_that_owe_nothing_to_the_held_out(tmp_path, sand, monkeypatch):
    from overlens.training.detectors import train

    data, seen = tiles(tmp_path / "data"), {"made": [], "given": [], "held": []}

    def watch(owner, name, record):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: record(given, result := original(*given)) or result)

    watch(Synthesiser, "make", lambda _, image: seen["made"].append(image))
    watch(train.BoxCropper, "draw", lambda given, _: seen["given"].append(len(given[-1])))
    watch(train, "hold_out", lambda _, parts: seen["held"].extend(parts[1]))
    (config := tmp_path / "c.toml").write_text("network.pretrained = false\n[training]\ncrop = 64\nbatch = 7")
    options = {"backgrounds": sand, "steps": 3, "config": config, "workers": 1}
    summary = overlens.train("objects", data, tmp_path / "a.onnx", **options)

    assert set(seen["given"]) == {3}  # of seven crops
    assert summary["synthetic"]["images"] == len(seen["made"]) - 1
    (held,) = {example.mosaic.sources[0].name.replace("png", "txt") for example in seen["held"]}
    assert not any(held in label.origin["from"] for image in seen["made"][1:9] for label in image.labels)
    credit = Detector(str(tmp_path / "a.onnx")).card.training_data[-1]
    assert credit.name.startswith(f"{sand.name}, under synthetic objects")
    overlens.train("objects", data, tmp_path / "b.onnx", **options)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("objects", {"synthetic_ratio": 1}, "Give --backgrounds"),
        ("objects", {"backgrounds": "b", "synthetic_ratio": -1}, "from 0 to"),
        ("buildings", {"backgrounds": "b"}, "is for objects"),
        ("blender", {"aoi": "a.gpkg"}, "--aoi is not for the blender"),
    ],
)
def test_training_refuses_options_that_do_not_apply(tmp_path, bars, task, options, message):
    with pytest.raises(OverlensError, match=message):
        overlens.train(task, bars, tmp_path / "m.onnx", **options)
