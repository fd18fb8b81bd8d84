import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine
from support import HALF_METRE, UTM, Scene, painted, write_vectors

import overlens
from overlens.api.labelled import Labelled
from overlens.errors import LabelError
from overlens.imagery.ground import apply_affine, reproject
from overlens.labels.layouts import open_datasets

HOUSES = np.array([shapely.box(x, y, x + 30, y + 20) for x in (10, 110, 215) for y in (10, 120, 225)])
ON_MAP = apply_affine(HOUSES, HALF_METRE)
PLAIN = painted(HOUSES).but(transform=None, crs=None)


def scored(model, data, **options):
    summary = overlens.evaluate(model, data, **options)
    return summary["tp"], summary["fp"], summary["fn"]


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.geojson", "EPSG:4326"),
        ("labels.gpkg", "EPSG:3857"),
        ("labels/b.fgb", UTM),
        ("b.json", "EPSG:4326"),
        ("b.gpkg", "EPSG:32633+5773"),
    ],
)
def test_labels_in_any_format_and_crs(tmp_path, bright, name, crs):
    scene = painted(HOUSES).save(tmp_path / "a.tif")
    labels = write_vectors(
        tmp_path / name, reproject(ON_MAP, UTM, crs), crs, driver="GeoJSON" if "json" in name else None
    )
    assert scored(bright, tmp_path) == scored(bright, [scene, labels]) == (9, 0, 0)


def test_geojson_in_metres_with_no_crs_is_in_the_scenes(tmp_path, bright):
    painted(HOUSES).save(tmp_path / "a.tif")
    features = [{"type": "Feature", "properties": {}, "geometry": shapely.geometry.mapping(s)} for s in ON_MAP]
    (tmp_path / "b.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert scored(bright, tmp_path) == (9, 0, 0)


def test_broken_shapes_are_repaired_and_counted(tmp_path):
    painted(HOUSES).save(tmp_path / "a.tif")
    bow_tie = apply_affine(shapely.Polygon([(50, 50), (80, 80), (80, 50), (50, 80)]), HALF_METRE)
    write_vectors(tmp_path / "b.gpkg", [*ON_MAP, bow_tie, bow_tie.centroid, None])
    (data,) = overlens.inspect(tmp_path)["data"]
    assert (data["buildings"], data["repaired"], data["dropped"]) == (10, 1, 2)


def test_unlabelled_ground_is_not_background(tmp_path, bright):
    far = apply_affine(HOUSES, Affine.translation(700, 700))
    painted([*HOUSES, *far], (1000, 1000)).save(tmp_path / "a.tif")
    write_vectors(tmp_path / "b.gpkg", ON_MAP)
    assert "neighbourhoods" in overlens.inspect(tmp_path)["data"][0]["labelled_ground"]
    assert scored(bright, tmp_path) == (9, 0, 0)
    assert scored(bright, tmp_path, complete=True) == (9, 9, 0)
    aoi = write_vectors(tmp_path / "aoi.gpkg", [apply_affine(shapely.box(100, 100, 1000, 760), HALF_METRE)])
    assert scored(bright, tmp_path, aoi=aoi) == (4, 3, 0)


def test_an_empty_chip_among_labelled_ones_is_background(tmp_path, bright):
    for i in range(6):
        painted(HOUSES).but(transform=HALF_METRE @ Affine.translation(2000 * i, 0)).save(tmp_path / f"{i}.tif")
    write_vectors(
        tmp_path / "b.gpkg", np.concatenate([apply_affine(ON_MAP, Affine.translation(1000 * i, 0)) for i in range(5)])
    )
    assert scored(bright, tmp_path) == (45, 9, 0)


def test_buildings_on_no_data_are_not_missed(tmp_path, bright):
    painted(HOUSES).save(tmp_path / "a.tif", mask=np.indices((256, 256))[0] < 200)
    write_vectors(tmp_path / "b.gpkg", ON_MAP)
    assert scored(bright, tmp_path) == (6, 0, 0)


def test_a_plain_image_takes_labels_in_pixels(tmp_path, bright):
    overlens.buildings(PLAIN.save(tmp_path / "a.png"), tmp_path / "found.geojson", model=bright)
    assert scored(bright, tmp_path) == (9, 0, 0)


def test_labels_never_georeference_an_image(tmp_path):
    PLAIN.save(tmp_path / "a.png")
    write_vectors(tmp_path / "a.geojson", reproject(ON_MAP, UTM, "EPSG:4326"), "EPSG:4326")
    with pytest.raises(LabelError, match="no georeference"):
        open_datasets([str(tmp_path)])


def test_a_models_output_beside_the_labels_is_not_taken_for_labels(tmp_path, bright):
    scene, labels = painted(HOUSES).save(tmp_path / "a.tif"), write_vectors(tmp_path / "b.gpkg", ON_MAP)
    overlens.buildings(scene, tmp_path / "found.gpkg", model=bright)
    with pytest.raises(LabelError, match="both have polygons on the same buildings"):
        scored(bright, tmp_path)
    assert scored(bright, [scene, labels]) == (9, 0, 0)


def test_several_layers_need_a_choice(tmp_path, bright):
    painted(HOUSES).save(tmp_path / "a.tif")
    write_vectors(tmp_path / "b.gpkg", ON_MAP[:1], layer="parcels")
    write_vectors(tmp_path / "b.gpkg", ON_MAP, layer="houses")
    with pytest.raises(LabelError, match=r"parcels, houses.*--layer"):
        scored(bright, tmp_path)
    assert scored(bright, tmp_path, layer="houses") == (9, 0, 0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: None, "no labels beside it"),
        (lambda d: (d / "b.geojson").touch(), "it is empty"),
        (lambda d: write_vectors(d / "b.gpkg", shapely.centroid(ON_MAP)), "no polygons"),
        (lambda d: write_vectors(d / "b.gpkg", ON_MAP, "EPSG:32610"), "same place"),
    ],
)
def test_unusable_labels_are_refused(tmp_path, make, message):
    painted(HOUSES).save(tmp_path / "a.tif")
    make(tmp_path)
    with pytest.raises(LabelError, match=message):
        open_datasets([str(tmp_path)])


def test_xbd_ignores_destroyed_buildings_and_scores_before_images(tmp_path, bright):
    (tmp_path / "labels").mkdir()
    for when, grades in (("pre", [None] * 9), ("post", ["destroyed", "un-classified", *["minor-damage"] * 7])):
        PLAIN.save(tmp_path / "images" / f"flood_00000001_{when}_disaster.png")
        xy = [{"wkt": s.wkt, "properties": {"subtype": grade}} for s, grade in zip(HOUSES, grades, strict=True)]
        (tmp_path / "labels" / f"flood_00000001_{when}_disaster.json").write_text(json.dumps({"features": {"xy": xy}}))
    after, before = open_datasets([str(tmp_path)])[0].scenes
    assert (len(after.ignored), after.loose, before.loose, after.place) == (2, True, False, before.place)
    assert scored(bright, tmp_path) == (9, 0, 0)
    (tmp_path / "labels" / "flood_00000001_pre_disaster.json").unlink()
    assert scored(bright, tmp_path) == (7, 0, 0)


@pytest.mark.parametrize(
    ("image", "other", "labels", "bands"),
    [
        (
            "RGB-PanSharpen/RGB-PanSharpen_AOI_2_Vegas_img7.tif",
            "PAN/PAN_AOI_2_Vegas_img7.tif",
            "geojson/buildings/buildings_AOI_2_Vegas_img7.geojson",
            (1, 2, 3),
        ),
        (
            "PS-RGB/SN2_buildings_train_AOI_3_Paris_PS-RGB_img7.tif",
            "PS-MS/SN2_buildings_train_AOI_3_Paris_PS-MS_img7.tif",
            "geojson_buildings/SN2_buildings_train_AOI_3_Paris_geojson_buildings_img7.geojson",
            (1, 2, 3),
        ),
        (
            "nadir7/Pan-Sharpen/Pan-Sharpen_Atlanta_nadir7_catid_1030010003D22F00_733601_3724734.tif",
            "nadir7/MS/MS_Atlanta_nadir7_catid_1030010003D22F00_733601_3724734.tif",
            "geojson/spacenet-buildings/spacenet-buildings_733601_3724734.geojson",
            (3, 2, 1),
        ),
    ],
)
def test_spacenet_takes_the_best_product_once(tmp_path, image, other, labels, bands):
    for name in (image, other):
        Scene(np.ones((4 if bands[0] == 3 else 3, 256, 256), np.uint16)).save(tmp_path / name)
    roads = "SN3_roads_train_" + Path(labels).name.rpartition("buildings_train_")[2]
    write_vectors(tmp_path / "roads" / roads, shapely.boundary(ON_MAP))
    write_vectors(tmp_path / labels, shapely.force_3d(reproject(ON_MAP, UTM, "EPSG:4326")), "EPSG:4326")
    (dataset,) = open_datasets([str(tmp_path)])
    (scene,) = dataset.scenes
    (source,) = scene.mosaic.sources
    assert (dataset.layout, source.path, source.bands.indexes) == ("SpaceNet", str(tmp_path / image), bands)
    assert shapely.equals_exact(scene.buildings, ON_MAP, 0.01).all()


@pytest.mark.parametrize("task", ["buildings", "damage", "classify", "class folders"])
def test_a_test_folder_is_never_trained_on(tmp_path, task):
    for split in ("train", "test"):
        painted(HOUSES).save(tmp_path / split / "house" / "a.tif")
        if task != "class folders":
            write_vectors(tmp_path / split / "a.gpkg", ON_MAP, columns={"class": ["destroyed"] * len(ON_MAP)})
    for purpose, split in (("train", "train"), ("evaluate", "test")):
        (dataset,) = Labelled([str(tmp_path)]).open(task.replace("class folders", "classify"), purpose)
        assert [Path(scene.mosaics[0].sources[0].path).parts[-3] for scene in dataset.scenes] == [split]
        assert "test split" in dataset.describe()


def test_the_report_keeps_names_as_text(tmp_path, bright):
    folder = tmp_path / "a&b"
    painted(HOUSES).save(folder / "a.tif")
    write_vectors(folder / "b.gpkg", ON_MAP)
    overlens.evaluate(bright, folder, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "a&amp;b" in page
    assert "a&b" not in page
    assert "data:image/jpeg" in page


def test_a_few_labels_beside_a_models_output_are_refused_too(tmp_path, bright):
    overlens.buildings(painted(HOUSES).save(tmp_path / "a.tif"), tmp_path / "a.gpkg", model=bright)
    write_vectors(tmp_path / "outlines.gpkg", ON_MAP[:1])
    with pytest.raises(LabelError, match="the same buildings"):
        scored(bright, tmp_path)


def test_a_file_named_after_one_scene_also_labels_the_others(tmp_path, bright):
    painted(HOUSES).save(tmp_path / "city.tif")
    painted(HOUSES).but(transform=HALF_METRE @ Affine.translation(2000, 0)).save(tmp_path / "east.tif")
    write_vectors(tmp_path / "city.gpkg", [*ON_MAP, *apply_affine(ON_MAP, Affine.translation(1000, 0))])
    assert scored(bright, tmp_path, complete=True) == (18, 0, 0)


def test_images_of_one_name_keep_their_own_labels(tmp_path, bright):
    for split, houses in (("train", HOUSES[:4]), ("val", HOUSES[4:])):
        painted(houses).but(transform=None, crs=None).save(tmp_path / "images" / split / "1.png")
        write_vectors(tmp_path / "labels" / split / "1.geojson", houses, "EPSG:4326")
    assert scored(bright, tmp_path) == (9, 0, 0)


def test_dissolved_labels_are_split_and_masks_are_not_imagery(tmp_path, bright):
    for folder in ("images", "masks"):
        painted(HOUSES).save(tmp_path / folder / "a.tif")
    write_vectors(tmp_path / "b.gpkg", [shapely.union_all(ON_MAP)])
    assert scored(bright, tmp_path) == (9, 0, 0)


def test_labels_and_area_can_be_layers_of_one_file(tmp_path, bright):
    painted(HOUSES).save(tmp_path / "a.tif")
    write_vectors(tmp_path / "b.gpkg", ON_MAP, layer="houses")
    for name, box in (("west", shapely.box(0, 0, 60, 256)), ("field", shapely.box(60, 60, 90, 90))):
        write_vectors(tmp_path / "b.gpkg", [apply_affine(box, HALF_METRE)], layer=name)
    assert scored(bright, tmp_path, layer="houses", aoi=f"{tmp_path}/b.gpkg:west") == (3, 0, 0)
    with pytest.raises(LabelError, match="no label and no footprint"):
        scored(bright, tmp_path, layer="houses", aoi=f"{tmp_path}/b.gpkg:field")
