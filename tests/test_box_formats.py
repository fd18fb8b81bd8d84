"""Data sets of objects: reading, checking, converting and submitting."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import rasterio
import shapely
import shapely.affinity
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import HALF_METRE, UTM, Scene, write_vectors

import overlens
from overlens.api.convert import convert
from overlens.errors import LabelError, OutputError
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.source import open_source
from overlens.labels.boxes.families import families_of, read_hierarchy
from overlens.labels.boxes.faults import cleaned, find_faults
from overlens.labels.boxes.formats import format_of, formats
from overlens.labels.boxes.layouts import open_boxes
from overlens.labels.boxes.sheets import box_corners
from overlens.labels.boxes.submissions import Submission
from overlens.labels.tasks import open_classed
from overlens.pipeline.code import _read_module

FORMATS = (*formats(), "gis")  # every test that takes these is the contract of a new one
ROW = "0 0.5 0.5 0.2 0.25\n"  # the box below, on an image of 100 by 80
BOX = [40, 30, 60, 50]


def image(path, size=(100, 80), transform=None, crs=None):
    return Scene(np.full((3, size[1], size[0]), 90, dtype=np.uint8), transform, crs).save(path)


def lay_out(folder, files):
    """Write text files, and an image for each name that has None."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        image(path) if text is None else path.write_text(text, encoding="utf-8", newline="")
    return folder


def opened(*paths, **options):
    (dataset,) = open_boxes(list(map(str, paths)), **options)
    return dataset


def labels(dataset):
    """Return the classes and the pixel bounds on each image."""
    return {
        scene.mosaic.sources[0].name: sorted(
            zip(scene.classes, shapely.bounds(in_pixels(scene)).round(2).tolist(), strict=True)
        )
        for scene in dataset.scenes
    }


def in_pixels(scene):
    return apply_affine(scene.boxes, ~scene.mosaic.sources[0].transform)


def dota_rows(boxes):
    return "".join(f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} {name} 0\n" for name, x, y, w, h in boxes)


def coco(file_name="a.png", **label):
    label = {"id": 1, "image_id": 7, "category_id": 3, "bbox": [40, 30, 20, 20]} | label
    images, categories = [{"id": 7, "file_name": file_name}], [{"id": 3, "name": "car"}]
    return json.dumps({"images": images, "categories": categories, "annotations": [label]})


def voc(file_name="a.png", difficult=0, before=""):
    sides = "<xmin>40</xmin><ymin>30</ymin><xmax>60</xmax><ymax>50</ymax>"
    label = f"<object><name>car</name><difficult>{difficult}</difficult><bndbox>{sides}</bndbox></object>"
    return f"{before}<annotation><filename>{file_name}</filename>{label}</annotation>"


def xview(*rows):
    return json.dumps(
        [{"properties": {"image_id": i, "type_id": t, "bounds_imcoords": "40,30,60,50"}} for i, t in rows]
    )


@pytest.mark.parametrize(
    ("files", "given_as"),
    [
        ({"images/a.png": None, "labels/a.txt": ROW, "classes.txt": "car\n", "masks/a.png": None}, ""),
        ({"images/train/a.png": None, "labels/train/a.txt": ROW, "data.yaml": "names: {0: car}"}, "images/train"),
        ({"train/images/a.png": None, "train/labels/a.txt": ROW, "obj.names": "car"}, "train"),
        ({"train/images/a.png": None, "train/labels/a.txt": ROW, "obj.names": "car"}, "train/labels"),
        ({"a.png": None, "a.TXT": "\ufeff\r\n0\t.5  0.5 2e-1 0.25 \r\n", "._a.txt": "\0", "classes.txt": "car"}, ""),
        ({"t/images/a.png": None, "t/labels/a.txt": ROW, "d.yaml": "train: ../t/images\nnames: [car]"}, "d.yaml"),
        ({"photos/a.png": None, "x.json": coco("C:\\data\\a.png")}, "x.json"),
        ({"train2017/a.png": None, "annotations/x.json": coco()}, "annotations/x.json"),
        ({"JPEGImages/a.png": None, "Annotations/a.xml": voc("old name.jpg")}, ""),
        ({"a.png": None, "b.XML": voc("D:\\x\\a.png")}, "b.XML"),
        ({"a.png": None, "a.txt": dota_rows([("car", 40, 30, 20, 20)])}, ""),
    ],
)
def test_layouts(tmp_path, files, given_as):
    assert labels(opened(lay_out(tmp_path, files) / given_as)) == {"a.png": [("car", BOX)]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 50 40 20 20"}, "in pixels"),
        ({"a.txt": ROW + "0 0,5 0,5 0,2 0,2"}, "a.txt, line 2"),
        ({"a.txt": "1 .5 .5 .1 .1", "classes.txt": "car"}, "has class 1"),
        ({"a.txt": ROW, "a.jpg": None}, "could label"),
        ({"b.txt": ROW}, "none of their images"),
        ({"x.json": coco(), "y.json": coco()}, "both label a.png"),
        ({"x.json": coco(category_id=9)}, "category_id 9"),
        ({"x.json": coco()[:-9]}, "not a COCO"),
        ({"a.xml": voc("&x;", before='<!DOCTYPE a [<!ENTITY x "a.png">]>')}, "DOCTYPE"),
        ({"a.xml": voc().replace("<ymin>30</ymin>", "")}, "not a number"),
        ({}, "no labels"),
    ],
)
def test_bad_labels_are_explained(tmp_path, files, message):
    with pytest.raises(LabelError, match=message):
        opened(lay_out(tmp_path, {"a.png": None} | files))


def test_yolo_corners_are_oriented_boxes_and_longer_rows_are_outlines(tmp_path):
    diamond = "4 .5 .25 .7 .5 .5 .75 .3 .5\n"
    turned = opened(lay_out(tmp_path, {"a.png": None, "a.txt": diamond}))
    assert (turned.oriented, turned.classes, turned.scenes[0].boxes[0].area) == (True, ("4",), pytest.approx(800))
    traced = opened(lay_out(tmp_path, {"a.txt": diamond + "4 0 0 .1 0 0 .1"}))
    assert not traced.oriented
    assert shapely.area(traced.scenes[0].outlines) == pytest.approx([800, 40])


def test_negatives(tmp_path):
    lay_out(tmp_path, {"d/a.png": None, "d/a.txt": ROW, "d/b.png": None, "empty/a.png": None})
    data, empty = open_boxes([str(tmp_path / "d"), str(tmp_path / "empty")])
    assert "1 image(s) have no label file" in data.describe()
    assert labels(empty) == {"a.png": []}


def test_images_and_labels_given_apart_are_one_data_set(tmp_path):
    lay_out(tmp_path, {"d/images/a.png": None, "d/labels/a.txt": ROW, "json/x.json": coco()})
    for other in ("d/labels", "json/x.json"):
        assert opened(tmp_path / "d/images", tmp_path / other).counts.total() == 1


def test_xview_leaves_out_junk_and_absent_images(tmp_path):
    data = opened(lay_out(tmp_path, {"a.png": None, "x.geojson": xview(("a.png", 18), ("a.png", 75), ("b.tif", 18))}))
    assert labels(data) == {"a.png": [("Small Car", BOX)]}
    assert (len(data.classes), len(data.notes)) == (60, 2)


def test_dota_states_its_pixel_size_and_difficult_objects(tmp_path):
    text = "acquisition dates:2016-05-04\nimagesource:GF\ngsd:0.25\n"
    text += "0 0 9 0 9 9 0 9 Small_Car 1\n0 0 9 0 9 9 0 9 small-car\n"
    data = opened(lay_out(tmp_path, {"images/a.png": None, "labelTxt/a.txt": text}))
    assert (data.scenes[0].mosaic.gsd, data.scenes[0].ignored.tolist(), len(data.classes)) == (0.25, [True, False], 1)


@pytest.mark.parametrize("format", FORMATS)
def test_splits_stay_apart(tmp_path, format):
    for split in ("train", "valid", "test"):
        lay_out(tmp_path / "in" / split, {"images/a.png": None, "labels/a.txt": ROW})
    convert(tmp_path / "in", tmp_path / "out", to=format)
    for purpose, splits in {"all": ["test", "train", "val"], "train": ["train", "val"], "evaluate": ["test"]}.items():
        data = opened(tmp_path / "out", purpose=purpose)
        assert sorted(scene.split for scene in data.scenes) == splits
        assert (data.counts.total(), format_of(data)) == (len(splits), format)


def test_a_steps_key_covers_formats_that_nothing_imports_by_name():
    _, imported = _read_module("overlens.labels.boxes.formats")
    assert {f"overlens.labels.boxes.formats.{name}" for name in formats()} <= set(imported)


def test_voc_lists_its_splits(tmp_path):
    files = {"a.png": None, "a.xml": voc(), "b.png": None, "b.xml": voc(), "ImageSets/Main/test.txt": "b\n"}
    assert list(labels(opened(lay_out(tmp_path, files), purpose="train"))) == ["a.png"]


def test_pixel_formats_do_without_pyogrio(tmp_path):
    lay_out(tmp_path, {"d/a.png": None, "d/a.txt": ROW, "e/a.png": None})
    code = "import sys; sys.modules['pyogrio'] = None; from overlens.labels.boxes import layouts, faults, families; "
    subprocess.run([sys.executable, "-c", code + "layouts.open_boxes(['d', 'e'])"], cwd=tmp_path, check=True)


def test_points_become_squares_on_the_ground(tmp_path):
    image(tmp_path / "a.tif", (400, 400), Affine(1e-5, 0, 10, 0, -1e-5, 60), "EPSG:4326")
    points = [shapely.Point(10.001, 59.999), shapely.MultiPoint([(10.002, 59.999), (10.002, 59.998)])]
    write_vectors(tmp_path / "a.gpkg", points, "EPSG:4326")
    with pytest.raises(LabelError, match="--object-size"):
        opened(tmp_path)
    data = opened(tmp_path, object_size=10)
    (scene,) = data.scenes
    assert (data.counts, data.oriented) == ({"object": 3}, False)
    assert np.ptp(box_corners(scene.boxes), axis=1) * scene.mosaic.unit_metres == pytest.approx(10)
    assert scene.mosaic.areas_m2(scene.outlines) == pytest.approx(25 * np.pi, rel=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "lon,lat,class\n{lon},{lat},pylon\n,,pylon\n",
        "\ufeffXLong;id;YLAT;Class\r\n{lon};a;{lat};pylon\r\n",
        "Latitude;Longitude;class\n{lat_comma};{lon_comma};pylon\n",
        'WKT,class\n"POINT ({lon} {lat})",pylon\n',
        'WKT,score,image,class\n"{box}",0.9,a.tif,pylon\n',
    ],
)
def test_csv_labels(tmp_path, text):
    raster = image(tmp_path / "a.tif", transform=HALF_METRE, crs=UTM)
    box = apply_affine(shapely.box(*BOX), HALF_METRE)
    lon, lat = reproject(box.centroid, UTM, "EPSG:4326").coords[0]
    commas = {"lon_comma": str(lon).replace(".", ","), "lat_comma": str(lat).replace(".", ",")}
    lay_out(tmp_path, {"x.csv": text.format(lon=lon, lat=lat, box=box, **commas)})
    data = opened(raster, tmp_path / "x.csv", object_size=10)
    assert labels(data) == {"a.tif": [("pylon", pytest.approx(BOX, abs=0.05))]}
    assert bool(data.notes) == (",," in text)
    with pytest.raises(LabelError, match="no labels"):
        opened(tmp_path, object_size=10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n", "no coordinates"),
        ("lon,lat\nwest,north\n", "decimal degrees"),
        ("lon,lat\n5e5,4e6\n", "not degrees"),
        ("WKT,a\nPOINT (0 0),1\n", "both in"),
    ],
)
def test_unclear_csv_labels_are_refused(tmp_path, text, message):
    raster = image(tmp_path / "a.tif", transform=Affine(1, 0, -50, 0, -1, 40), crs="EPSG:3857")
    with pytest.raises(LabelError, match=message):
        opened(raster, lay_out(tmp_path, {"x.csv": text}) / "x.csv", object_size=10)


def test_a_coco_copy_keeps_its_ids(tmp_path):
    before = json.loads(coco())
    before["categories"] = [{"id": 9, "name": "unused"}, {"id": 3, "name": "car", "supercategory": "vehicle"}]
    folders = [lay_out(tmp_path / name, {"a.png": None, "x.json": json.dumps(before)}) for name in "ab"]
    assert "keypoints" in " ".join(overlens.audit(folders[0], tmp_path / "out")["notes"])
    after = json.loads((tmp_path / "out/annotations.json").read_text())
    assert after["categories"] == before["categories"]
    assert [after["images"][0]["id"], *map(after["annotations"][0].get, ("image_id", "category_id"))] == [7, 7, 3]
    assert "share an id" in " ".join(convert(folders, tmp_path / "both", to="coco")["notes"])


def test_a_gis_copy_says_that_points_become_polygons(tmp_path):
    image(tmp_path / "in/a.tif", transform=HALF_METRE, crs=UTM)
    write_vectors(tmp_path / "in/a.gpkg", [shapely.Point(HALF_METRE @ (50, 40))], UTM)
    assert "Points are" in " ".join(convert(tmp_path / "in", tmp_path / "out", to="gis", object_size=10)["notes"])


@pytest.mark.parametrize("angle", [1, 40, 90])
def test_upright_labels_on_a_turned_image(tmp_path, angle):
    image(tmp_path / "in/a.tif", transform=HALF_METRE @ Affine.rotation(angle), crs=UTM)
    data = cleaned(opened(lay_out(tmp_path / "in", {"a.txt": ROW + "0 1 0.5 0.2 0.25"})))
    assert data.oriented == (angle == 40)
    assert shapely.area(data.scenes[0].boxes) == pytest.approx([100, 50])
    convert(tmp_path / "in", tmp_path / "out", to="yolo")
    assert (tmp_path / "out/labels/a.txt").read_text().startswith(ROW)
    assert "no angles" not in " ".join(convert(tmp_path / "in", tmp_path / "voc", to="voc")["notes"])


@pytest.fixture
def corner(tmp_path):
    """A scene with two labels in one corner, turned by some angle."""

    def build(angle=0):
        image(tmp_path / "in/scene.tif", (600, 600), HALF_METRE, UTM)
        boxes = [shapely.affinity.rotate(shapely.box(x, 40, x + 20, 50), angle) for x in (40, 90)]
        write_vectors(tmp_path / "in/x.gpkg", apply_affine(np.array(boxes), HALF_METRE), UTM, {"class": ["a", "b"]})
        return tmp_path / "in"

    return build


@pytest.mark.parametrize("angle", [0, 30])
def test_gis_boxes_fit_their_labels_and_cover_only_their_neighbourhood(corner, angle):
    data = opened(folder := corner(angle))
    assert data.oriented == bool(angle)
    assert shapely.area(data.scenes[0].boxes) == pytest.approx([50, 50])
    assert 100 < data.scenes[0].region.area < 3000
    assert opened(folder, complete=True).scenes[0].region is None


def test_copies_are_as_other_trainers_expect(corner, tmp_path):
    folder = corner(30)
    for format in ("dota", "yolo"):
        convert(folder, tmp_path / format, to=format, complete=True)
    corners = np.loadtxt(tmp_path / "dota/labelTxt/scene.txt", skiprows=2, usecols=range(8)).reshape(-1, 4, 2)
    assert not shapely.is_ccw(shapely.linearrings(corners * (1, -1))).any()
    assert "val: images" in (tmp_path / "yolo/data.yaml").read_text()
    assert opened(tmp_path / "yolo/data.yaml").scenes[0].split == "train"


def test_unlabelled_ground_is_not_converted_to_background(corner, tmp_path):
    before = opened(folder := corner()).scenes[0]
    assert "cut down" in " ".join(convert(folder, tmp_path / "out", to="yolo")["notes"])
    (after,) = opened(tmp_path / "out").scenes
    assert shapely.bounds(after.boxes) == pytest.approx(shapely.bounds(before.boxes), abs=1e-3)
    with rasterio.open(after.mosaic.sources[0].path) as file:
        assert (file.dataset_mask() > 0).sum() / 4 == pytest.approx(before.region.area, rel=0.05)
    convert(folder, tmp_path / "out", to="yolo", complete=True, overwrite=True)
    assert labels(opened(tmp_path / "out")) == {"scene.tif": [("a", [40, 40, 60, 50]), ("b", [90, 40, 110, 50])]}


def test_faults_are_found_and_cleaned(tmp_path):
    good = [("car", 10 * i, 10, 5, 5) for i in range(9)]
    bad = [good[0], ("car", 5, 5, 0, 9), ("car", 200, 5, 5, 5), ("car", 97, 30, 6, 5), ("car", 0, 30, 50, 40)]
    data = opened(lay_out(tmp_path / "in", {"a.png": None, "a.txt": dota_rows([*good, *bad, ("bus", *good[0][1:])])}))
    kinds = ["duplicate", "empty", "out-of-image", "out-of-image", "outsized"]
    assert [(fault.label, fault.kind) for fault in find_faults(data)] == list(enumerate(kinds, 9))
    convert(tmp_path / "in", tmp_path / "upright", to="coco")
    clean = cleaned(opened(tmp_path / "upright"))
    assert clean.counts == {"car": 11, "bus": 1}
    assert ("car", [97, 30, 100, 35]) in labels(clean)["a.png"]
    assert [fault.kind for fault in find_faults(clean)] == ["outsized"]


_NAMES = st.sampled_from(["Bus", "no", "007", "é<&>", "../x", "a:b,#"])
_BOXES = st.tuples(_NAMES, st.integers(0, 70), st.integers(0, 50), st.integers(2, 30), st.integers(2, 30))


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=8)
@given(first=st.lists(_BOXES, min_size=1, max_size=4), second=st.lists(_BOXES, max_size=2), placed=st.booleans())
def test_round_trip(tmp_path_factory, format, first, second, placed):
    folder = tmp_path_factory.mktemp("trip")
    for name, boxes in (("a", first), ("b.1", second)):
        image(folder / f"in/images/{name}.png", **({"transform": HALF_METRE, "crs": UTM} if placed else {}))
        lay_out(folder, {f"in/labelTxt/{name}.txt": dota_rows(boxes)})
    summary = convert(folder / "in", folder / "out", to=format)
    assert (summary["images"], summary["labels"]) == (2, len(first) + len(second))
    after = opened(folder / "out")
    assert labels(after) == labels(opened(folder / "in"))
    assert all(scene.mosaic.placed == placed for scene in after.scenes)


@pytest.mark.parametrize("format", FORMATS)
def test_what_a_format_cannot_hold_is_said(tmp_path, format):
    lay_out(tmp_path / "in", {"a.png": None, "a.txt": "50 20 70 40 50 60 30 40 car 1\n9 0 18 9 9 18 0 9 car 0"})
    notes = " ".join(convert(tmp_path / "in", tmp_path / "out", to=format)["notes"])
    after = opened(tmp_path / "out")
    assert after.oriented != ("no angles" in notes)
    assert after.scenes[0].ignored.any() != ("ordinary ones" in notes)


@pytest.mark.parametrize("format", FORMATS)
def test_awkward_names(tmp_path, format):
    for folder in ("one", "two"):
        text = coco("classes.png").replace('"car"', '"../big\\ncar\\u0000"')
        lay_out(tmp_path / folder, {"classes.png": None, "x.json": text})
    convert([tmp_path / "one", tmp_path / "two"], tmp_path / "out", to=format)
    assert [len(found) for found in labels(opened(tmp_path / "out")).values()] == [1, 1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one", "out", "two"]


def test_only_an_earlier_output_is_replaced(tmp_path):
    data, out = lay_out(tmp_path / "in", {"a.png": None, "a.txt": ROW}), tmp_path / "out"
    convert(data, out, to="coco")
    convert(data, out, to="coco", overwrite=True)
    refused = [(data, out, "coco", False), (data, out, "voc", True), (out, out, "coco", True)]
    refused += [(data, folder, "coco", True) for folder in (data, data / "new", tmp_path)]
    for source, target, format, overwrite in refused:
        with pytest.raises(OutputError):
            convert(source, target, to=format, overwrite=overwrite)
    (out / "mine.txt").touch()
    with pytest.raises(OutputError, match="not an earlier output"):
        convert(data, out, to="coco", overwrite=True)


@pytest.mark.parametrize(
    ("challenge", "truth"), [("xview", "labels.geojson"), ("dota", "labelTxt"), ("coco", "annotations.json")]
)
def test_the_truth_as_a_submission_scores_one(tmp_path, challenge, truth):
    rows = dota_rows([("Bus", 0, 0, 20, 10), ("wind-pump", 40, 30, 20, 20)])
    lay_out(tmp_path / "in", {"a.png": None, "a.txt": rows, "b.png": None, "b.txt": ""})
    convert(tmp_path / "in", tmp_path / "truth", to=challenge)
    truth, out = tmp_path / "truth" / truth, tmp_path / "out.json"
    found = [
        (s.mosaic.sources[0], box_corners(s.boxes) - 0.1, [n.upper() for n in s.classes], np.full(len(s.boxes), 0.9))
        for s in opened(tmp_path / "in").scenes
    ]
    for overwrite in (False, True):
        assert Submission(out, challenge, overwrite=overwrite, ids_from=truth).write(found) == []
    assert overlens.score(challenge, truth, out)["score"] == pytest.approx(1)
    with pytest.raises(OutputError):
        Submission(tmp_path / "in", challenge, overwrite=True, ids_from=truth)


def test_a_submission_has_files_for_what_is_empty(tmp_path):
    nothing = [(open_source(str(image(tmp_path / "a.png"))), np.empty((0, 4, 2)), [], np.empty(0))]
    for challenge, name in (("xview", "a.png.txt"), ("dota", "Task1_small-car.txt")):
        Submission(tmp_path / challenge, challenge, overwrite=False, classes=["small car"]).write(nothing)
        assert [path.name for path in (tmp_path / challenge).iterdir()] == [name]


def test_hierarchies(tmp_path):
    lay_out(tmp_path, {"a.toml": 'Truck = ["Dump truck"]', "b.json": '{"a": ["x"], "b": ["X"]}'})
    families = families_of(["dump_truck", "bus"], read_hierarchy(tmp_path / "a.toml"))
    assert families == {"dump_truck": "Truck", "bus": "bus"}
    assert len(set(read_hierarchy("xview").values())) == 7
    with pytest.raises(LabelError, match="in both"):
        read_hierarchy(tmp_path / "b.json")


def test_objects_are_sites_for_a_classifier(tmp_path):
    rows = dota_rows([("car", 5, 5, 8, 8), ("bus", 20, 5, 8, 8)]) + "40 5 48 5 48 9 40 9 bus 1"
    lay_out(tmp_path, {"a.png": None, "a.txt": rows})
    (sites,) = open_classed("classify", [str(tmp_path)], complete=True)
    assert sites.counts == Counter({"car": 1, "bus": 1, "false-detection": 2})
    assert len(set(sites.scenes[0].sites)) == 5
