"""The same labels give the same classes however they are saved, and unusable ones say why."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import PIL.Image
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import HALF_METRE, UTM, Scene, write_vectors

from overlens.errors import LabelError
from overlens.imagery.grid import Scale, Window, plan_grid
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.mosaic import shared_roles
from overlens.labels.cover.layouts import open_cover
from overlens.labels.cover.legend import Entry
from overlens.labels.cover.table import read_class_table

TRUTH = np.zeros((96, 128), dtype=np.uint8)
TRUTH[10:60, 20:70] = 1
cv2.circle(TRUTH, (80, 56), 26, 2, -1)
COLOURS = np.array([(0, 0, 200), (20, 180, 30), (240, 220, 0)], dtype=np.uint8)
NAMES = ("water", "grass", "sand")
TABLE = "name, r, g, b\nwater, 0, 0, 200\ngrass, 20, 180, 30\nsand, 240, 220, 0\n"
PHOTO = np.random.default_rng(0).integers(1, 255, (*TRUTH.shape, 3), dtype=np.uint8)
ORTHO = Scene(np.moveaxis(PHOTO, 2, 0))


def save(path, pixels, palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = PIL.Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(palette.ravel().tolist())
    image.save(path, **options)
    return path


def pair(folder, mask=TRUTH, name="masks/a.png", **options):
    save(folder / "images/a.png", PHOTO)
    save(folder / name, mask, **options)
    return folder


def grid_of(scene):
    return plan_grid(scene.mosaic, Scale(0.3, 0.6, 0.5))


def labels(data, i=0):
    grid = grid_of(data.scenes[i])
    return data.scenes[i].read(grid, grid.window)


def on_map(shapes):
    return apply_affine(np.array(shapes), HALF_METRE)


ID_MASKS = {
    "8 bits": (TRUTH, {}, (0, 1, 2)),
    "16 bits": (TRUTH.astype(np.uint16) * 300 + 10, {}, (10, 310, 610)),
    "floats": (TRUTH.astype(np.float32), {"name": "gt/a.tif"}, (0, 1, 2)),
    "grey as RGB": (np.dstack([TRUTH * 50] * 3), {"name": "label_images/a_mask.png"}, (0, 50, 100)),
    "palette": (TRUTH, {"palette": COLOURS, "name": "annotations/a.png"}, (0, 1, 2)),
    "larger": (TRUTH.repeat(3, 0).repeat(3, 1), {}, (0, 1, 2)),
    "colours": (COLOURS[TRUTH], {}, None),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("form", ID_MASKS)
def test_masks_give_the_same_classes_however_they_are_saved(form, named, tmp_path):
    mask, options, ids = ID_MASKS[form]
    if named:
        rows = zip(ids or range(3), NAMES, COLOURS.tolist(), strict=True)
        (tmp_path / "classes.json").write_text(json.dumps([{"id": i, "name": n, "color": c} for i, n, c in rows]))
    (data,) = open_cover(pair(tmp_path, mask, **options))
    np.testing.assert_array_equal(labels(data), TRUTH)
    assert data.ids == (ids or ((0, 1, 2) if named else None))
    assert (data.classes == NAMES) == named
    assert len(set(data.colours)) == 3
    assert np.array_equal(data.colours, COLOURS) == (named or form in ("palette", "colours"))
    assert "1 image(s)" in data.describe()


def smoothed(pixels):
    return cv2.GaussianBlur(pixels, (3, 3), 0.7)


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(("name", "spoil"), [("masks/a.jpg", np.array), ("masks/a.png", smoothed)])
def test_stray_colours_are_not_classes(name, spoil, table, tmp_path):
    if table:
        (tmp_path / "class_dict.csv").write_text(TABLE)
    (data,) = open_cover(pair(tmp_path, spoil(COLOURS[TRUTH]), name))
    found = labels(data)
    assert len(data.classes) == 3
    assert (found == TRUTH).mean() > 0.9
    assert ((found != TRUTH) & (found != 255)).mean() < 0.003


@pytest.mark.parametrize(("name", "spoil"), [("gt/a.png", np.array), ("gt/a.jpg", np.array), ("gt/a.png", smoothed)])
def test_black_and_white_masks_have_two_classes(name, spoil, tmp_path):
    (tmp_path / "classes.txt").write_text("pond\n")
    (data,) = open_cover(pair(tmp_path, spoil((TRUTH == 2) * np.uint8(255)), name))
    assert (data.classes, data.ids) == (("background", "pond"), (0, 255))
    assert (labels(data) == (TRUTH == 2)).mean() > 0.96


def test_palettes_in_different_orders_go_by_colour(tmp_path):
    save(pair(tmp_path, palette=COLOURS) / "images/b.png", PHOTO)
    save(tmp_path / "masks/b.png", 2 - TRUTH, COLOURS[::-1])
    (data,) = open_cover(tmp_path)
    np.testing.assert_array_equal([labels(data, 0), labels(data, 1)], [TRUTH, TRUTH])


def test_thin_scribbles_on_a_transparent_layer(tmp_path):
    layer = np.zeros((*TRUTH.shape, 4), dtype=np.uint8)
    layer[5, 10:90], layer[50, 10:90] = (255, 0, 0, 255), (0, 255, 0, 255)
    (data,) = open_cover(pair(tmp_path, layer))
    assert (data.classes, data.pixels) == (("#00ff00", "#ff0000"), (80, 80))
    assert (labels(data) != 255).sum() == 160


def test_rare_ids_are_kept(tmp_path):
    mask = TRUTH * 10
    mask[0, :4] = 40, 50, 60, 95
    assert open_cover(pair(tmp_path, mask))[0].ids == (0, 10, 20, 40, 50, 60, 95)


def test_a_corrected_result_names_its_own_classes(tmp_path):
    paths = ORTHO.save(tmp_path / "a.tif"), Scene(TRUTH[None]).save(tmp_path / "b.tif")
    with rasterio.open(paths[1], "r+") as file:
        file.update_tags(1, **{f"CLASS_{i}": name for i, name in enumerate(NAMES)})
    assert open_cover(paths)[0].classes == NAMES


def test_ignored_merged_and_unlisted_values(tmp_path):
    (tmp_path / "t.csv").write_text("id;name;ignore\n0;Unlabeled;\n1;tree;\n2;Tree;no\n3;cloud;yes\n4;car;\n9;dog;\n")
    mask = np.resize(np.uint8([0, 1, 2, 3, 4, 5, 255, 255]), TRUTH.shape)
    (data,) = open_cover(pair(tmp_path, mask), classes=tmp_path / "t.csv")
    assert (data.classes, data.ids) == (("tree", "car", "dog"), (1, 4, 9))
    assert labels(data)[0, :7].tolist() == [255, 0, 0, 255, 1, 255, 255]
    assert "does not list 5" in data.describe()
    assert "No pixel is labelled dog" in data.describe()


@pytest.mark.parametrize("drawn", ["upright", "as stored"])
def test_the_mask_of_a_turned_photo(drawn, tmp_path):
    exif = PIL.Image.Exif()
    exif[274] = 6
    upright = np.rot90(TRUTH, -1)
    paths = (
        save(tmp_path / "a.jpg", PHOTO, exif=exif),
        save(tmp_path / "b.png", upright if drawn == "upright" else TRUTH),
    )
    np.testing.assert_array_equal(labels(*open_cover(paths)), upright)


@pytest.mark.parametrize("form", ["{split}/{kind}/a.png", "{kind}/{split}/a.png", "{split}_{kind}/a.png"])
def test_splits_follow_the_purpose(form, tmp_path):
    for value, split in enumerate(("train", "valid", "test")):
        save(tmp_path / form.format(split=split, kind="images"), PHOTO)
        save(tmp_path / form.format(split=split, kind="masks"), TRUTH * 0 + value)
    for purpose, ids in (("train", (0, 1)), ("evaluate", (2,)), ("all", (0, 1, 2))):
        (data,) = open_cover(tmp_path, purpose=purpose)
        assert data.ids == ids
        assert all(f"{scene.split}" in scene.mosaic.name.removeprefix(str(tmp_path)) for scene in data.scenes)
        assert ("split" in " ".join(data.notes)) == (purpose != "all")


@pytest.mark.parametrize(
    ("image", "mask", "given"),
    [
        ("{}_sat.jpg", "{}_mask.png", ["."]),
        ("Tile {}/images/part.jpg", "Tile {}/masks/part.png", ["."]),
        ("x/img{}.jpg", "y/mask{}.png", ["x", "y"]),
        ("x/{}.jpg", "y/{}.png", ["x", "y"]),
        ("x/{}.jpg", "labels/{}_gt.png", ["labels", "x"]),
    ],
)
def test_masks_find_their_images(image, mask, given, tmp_path):
    for number in (1, 2, 12):
        save(tmp_path / image.format(number), PHOTO)
        save(tmp_path / mask.format(number), TRUTH * 0 + number)
    save(tmp_path / image.format(7), PHOTO)
    (data,) = open_cover([tmp_path / each for each in given])
    for i, scene in enumerate(data.scenes):
        assert scene.mosaic.name.endswith(image.format(data.ids[labels(data, i)[0, 0]]))
    assert len(data.scenes) == 3
    assert "1 image(s) have no mask" in data.describe()


def test_data_sets_share_classes_by_name(tmp_path):
    (pair(tmp_path / "a") / "classes.txt").write_text("water\ngrass\nbare sand\n")
    (pair(tmp_path / "b") / "classes.txt").write_text("Bare_Sand\nrock\nwater\n")
    first, second = open_cover([tmp_path / "a", tmp_path / "b"])
    assert first.classes == second.classes == ("water", "grass", "bare sand", "rock")
    assert first.ids is None
    np.testing.assert_array_equal(labels(second), np.array([2, 3, 0])[TRUTH])


def test_names_are_compared_as_in_other_tasks(tmp_path):
    (pair(tmp_path) / "classes.txt").write_text("sea bed\nseabed\nSea_Bed\nNo data\n")
    assert open_cover(tmp_path)[0].classes == ("sea bed", "seabed")


@pytest.mark.parametrize(("train", "ids"), [(TRUTH + 1, (1, 2, 3)), (TRUTH, (0, 1, 2))])
def test_all_splits_count_a_table_alike(train, ids, tmp_path):
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    pair(tmp_path / "train", train)
    pair(tmp_path / "test", TRUTH.clip(1))
    for purpose in ("train", "evaluate"):
        (data,) = open_cover(tmp_path, purpose=purpose)
        assert (data.classes, data.ids, sum(data.pixels)) == (NAMES, ids, TRUTH.size)
    with pytest.raises(LabelError, match="Add an `id` column"):
        open_cover(tmp_path / "test")
    (tmp_path / "classes.txt").write_text("void\ngrass\nsand")
    assert open_cover(tmp_path / "test")[0].ids == (1, 2)


def test_colours_take_their_row_numbers_for_ids(tmp_path):
    (pair(tmp_path, COLOURS[TRUTH]) / "classes.csv").write_text(TABLE.replace("water", "unlabeled"))
    assert open_cover(tmp_path)[0].ids == (1, 2)


def test_a_found_table_of_other_colours_is_set_aside(tmp_path):
    table = pair(tmp_path, COLOURS[TRUTH]) / "classes.txt"
    table.write_text("void #0000c8\nroof #ff0000\nroad #808080\n")
    (data,) = open_cover(tmp_path)
    assert data.classes == ("#0000c8", "#14b41e", "#f0dc00")
    assert "is not used" in data.describe()
    with pytest.raises(LabelError, match="#14b41e, #f0dc00, and"):
        open_cover(tmp_path, classes=table)
    table.write_text(TABLE + "".join(f"rare {i}, {i}, 90, 90\n" for i in range(9)))
    assert open_cover(tmp_path)[0].classes[:3] == NAMES


def test_a_note_says_when_black_and_white_override_ids(tmp_path):
    table = pair(tmp_path, (TRUTH == 2) * np.uint8(255)) / "classes.csv"
    table.write_text("id,name\n0,water\n1,land\n")
    assert "0 is taken for water and 255 for land" in open_cover(tmp_path)[0].describe()
    table.write_text("id,name\n0,water\n1,land\n255,void\n")
    assert open_cover(tmp_path)[0].ids == (0, 1)


def test_adjoining_16_bit_tiles_are_one_scene(tmp_path):
    deep = Scene(ORTHO.pixels.astype(np.uint16) * 40)
    for left in (0, 64):
        deep.crop(left, 0, left + 64, 96).save(tmp_path / f"images/{left}.tif")
        save(tmp_path / f"masks/{left}.png", TRUTH[:, left : left + 64])
    (data,) = open_cover(tmp_path)
    assert [len(scene.mosaic.sources) for scene in data.scenes] == [2]
    np.testing.assert_array_equal(labels(data), TRUTH)


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Two tiles under one finer label raster in degrees."""
    folder = tmp_path_factory.mktemp("elsewhere")
    for left in (0, 64):
        ORTHO.crop(left, 0, left + 64, 96).save(folder / f"images/{left}.tif")
    west, south, east, north = reproject(on_map([shapely.box(-9, -9, 140, 110)])[0], UTM, "EPSG:4326").bounds
    transform = Affine((east - west) / 900, 0, west, 0, (south - north) / 700, north)
    warped = np.full((700, 900), 99, dtype=np.uint8)
    where = {"src_transform": HALF_METRE, "src_crs": UTM, "dst_transform": transform, "dst_crs": "EPSG:4326"}
    rasterio.warp.reproject(TRUTH, warped, dst_nodata=99, **where)
    Scene(warped[None], transform, "EPSG:4326").save(folder / "labels/county.tif", nodata=99)
    return open_cover(folder)[0]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(left=st.integers(-50, 140), top=st.integers(-50, 110), side=st.integers(1, 60))
def test_any_window_of_a_raster_on_another_grid(elsewhere, left, top, side):
    (scene,) = elsewhere.scenes
    grid, window = grid_of(scene), Window(left, top, left + side, top + side)
    expected = np.pad(TRUTH, 100, constant_values=255)[window.within(grid.window.grown(100))]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(scene.read, [grid] * 3, [window] * 3)), [expected] * 3)


def test_the_region_keeps_to_scribbles(tmp_path):
    mask = np.full((1, 2000, 2000), 255, dtype=np.uint8)
    mask[0, 5, 5], mask[0, 1900, 1200:1300] = 3, 4
    Scene(mask * 0).save(tmp_path / "ortho.tif", compress="lzw")
    Scene(mask * np.float32(0)).save(tmp_path / "dsm.tif", compress="lzw")
    Scene(mask).save(tmp_path / "ortho_labels.tif", compress="lzw")
    ((scene,),) = (data.scenes for data in open_cover(tmp_path, dsm=tmp_path / "dsm.tif"))
    assert scene.region.area < 0.05 * scene.mosaic.outlines[0].area
    assert shapely.contains(scene.region, on_map(shapely.points([(5.5, 5.5), (1299.5, 1900.5)]))).all()
    assert shared_roles([scene.mosaic]) == ("height",)


DRAWN = [shapely.box(30, 30, 40, 40), shapely.box(10, 10, 60, 60), shapely.LineString([(70, 80.5), (120, 80.5)])]


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", UTM), ("b.geojson", "EPSG:4326"), ("c.fgb", "EPSG:3857")])
@pytest.mark.parametrize("values", [["grass", "Water", "sand", None, "void"], [1.0, 0.0, 2.0, None, 3.0]])
def test_polygons_and_lines(values, name, crs, tmp_path):
    ORTHO.save(tmp_path / "ortho.tif")
    (tmp_path / "classes.txt").write_text("water\ngrass\nsand\nvoid\n")
    shapes = reproject(on_map([*DRAWN, shapely.box(100, 0, 120, 20), shapely.box(50, 50, 55, 55)]), UTM, crs)
    write_vectors(tmp_path / name, shapes, crs, {"kind": values})
    (data,) = open_cover(tmp_path, column="kind")
    expected = np.full(TRUTH.shape, 255)
    expected[10:60, 10:60], expected[30:40, 30:40], expected[50:55, 50:55], expected[79:82, 70:120] = 0, 1, 255, 2
    assert data.classes == NAMES
    np.testing.assert_array_equal(labels(data), expected)
    with pytest.raises(LabelError, match="--class-column; it has: kind"):
        open_cover(tmp_path)


def test_polygons_in_pixels_for_each_photo(tmp_path):
    for name, shape in zip("ab", DRAWN, strict=False):
        save(tmp_path / f"{name}.png", PHOTO)
        write_vectors(tmp_path / f"{name}.geojson", [shape], "EPSG:4326", {"class": [name]})
    (data,) = open_cover(tmp_path)
    assert [(labels(data, i) == i).sum() for i in range(2)] == [100, 2500] == list(data.pixels)


def test_labels_outside_the_area_of_interest_are_ignored(tmp_path):
    paths = ORTHO.save(tmp_path / "a.tif"), save(tmp_path / "b.png", TRUTH)
    (data,) = open_cover(paths, aoi=write_vectors(tmp_path / "aoi.gpkg", on_map([shapely.box(0, 0, 50, 200)])))
    np.testing.assert_array_equal(labels(data), np.where(np.arange(128) < 50, TRUTH, 255))


def test_masks_need_no_vector_reader(tmp_path):
    code = "import sys; sys.modules['pyogrio'] = None; from overlens.labels.cover.layouts import open_cover as o; "
    subprocess.run([sys.executable, "-c", code + "o(sys.argv[1])", pair(tmp_path)], check=True)


BLUE, SOIL = Entry("water", 1, (0, 0, 200)), Entry("bare soil", 2, (90, 60, 0))
BY_ID, BY_COLOUR = ([entry._replace(**{field: None}) for entry in (BLUE, SOIL)] for field in ("colour", "id"))


@pytest.mark.parametrize(
    ("suffix", "text", "entries"),
    [
        ("csv", "\ufeffClasses\n\nID;Class Name;Color\r\n1;water;#0000C8\r\n2.0;bare soil;90,60,0\r\n;;", [BLUE, SOIL]),
        ("csv", "class,label\n1,water\n2,bare soil", BY_ID),
        ("csv", "1,water,0,0,200\n2,bare soil,90,60,0", [BLUE, SOIL]),
        ("txt", "1: water\n2 bare soil\n", BY_ID),
        ("txt", "water 0 0 200\nbare soil #5a3c00\n", BY_COLOUR),
        ("json", '{"1": "water", "2": "bare soil"}', BY_ID),
        ("json", '{"water": 1, "bare soil": {"id": 2}}', BY_ID),
        ("json", '{"water": [0, 0, 200], "bare soil": "#5a3c00"}', BY_COLOUR),
        ("json", '{"classes": ["water", "bare soil"]}', [Entry("water"), Entry("bare soil")]),
    ],
)
def test_class_tables(suffix, text, entries, tmp_path):
    (tmp_path / f"t.{suffix}").write_text(text, encoding="utf-8")
    assert read_class_table(tmp_path / f"t.{suffix}").entries == entries


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no class"),
        ("id,name\n1,a\n1,b", "line 3: 'a' and 'b' are both 1"),
        ("id,name\n1,a\n,b", "'b' has no id"),
        ("id,name\nx,a", "not a whole number"),
        ("name,r,g,b\na,0,0,300", "not a colour"),
        ("name,r,g,b\na,#DIV/0!,70,70", "not a colour"),
    ],
)
def test_a_bad_table_says_why(text, cause, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(LabelError, match=cause):
        read_class_table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda d: pair(d, TRUTH[:, :90]), "another shape"),
        (lambda d: pair(d, TRUTH, "masks/a.jpg"), "as PNG"),
        (lambda d: pair(d, TRUTH * 0 + 255), "no labelled pixel"),
        (lambda d: pair(d, PHOTO), "no areas of one value"),
        (
            lambda d: pair(d, np.arange(768, dtype=np.uint16).reshape(24, 32).repeat(4, 0).repeat(4, 1)),
            "not for each object",
        ),
        (lambda d: pair(pair(d), name="masks_12/a.png"), "both masks of"),
        (lambda d: pair(d) / "images", "no masks or polygons"),
        (lambda d: pair(d) / "masks", "no images"),
        (lambda d: pair(pair(d, name="gt/b.png"), name="gt/c.png"), "the name or the place"),
    ],
)
def test_unusable_masks_say_why(make, cause, tmp_path):
    with pytest.raises(LabelError, match=cause):
        open_cover(make(tmp_path))
