import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import HALF_METRE, UTM, painted, write_vectors

import overlens
from overlens.api.labelled import Labelled
from overlens.api.searches import open_scenes
from overlens.errors import LabelError, OutputError, OverlensError
from overlens.imagery.ground import WGS84, apply_affine, reproject
from overlens.imagery.look import Look, parse_look
from overlens.imagery.mosaic import open_mosaics
from overlens.labels.layouts import open_datasets
from overlens.synthesis.rays import shadow_heights, trace
from overlens.synthesis.views import write_views

BLANK = painted([], (64, 64))
STAC = {"view:off_nadir": 30, "view:incidence_angle": 34, "view:azimuth": 100, "view:sun_azimuth": 150}
IMD = "BEGIN_GROUP = IMAGE_1\r\n\tmeanSunAz = 150.0;\r\n\tmeanSatAz = 280.0;\r\n\tmeanOffNadirViewAngle =  30.0;\r\n"
XML = "<isd><MEANSUNAZ>1.5e+02</MEANSUNAZ><MEANSATAZ>2.8e+02</MEANSATAZ><MEANOFFNADIRVIEWANGLE>3.0e+01</"
XBD = {"off_nadir_angle": 30, "target_azimuth": 100, "sun_azimuth": 150}
PLACE = """<Located_Geometric_Values><LOCATION_TYPE>{}</LOCATION_TYPE><Acquisition_Angles>
<AZIMUTH_ANGLE>190</AZIMUTH_ANGLE><VIEWING_ANGLE>{}</VIEWING_ANGLE>
<INCIDENCE_ANGLE_ALONG_TRACK>0</INCIDENCE_ANGLE_ALONG_TRACK>
<INCIDENCE_ANGLE_ACROSS_TRACK>-34</INCIDENCE_ANGLE_ACROSS_TRACK></Acquisition_Angles>
<Solar_Incidences><SUN_AZIMUTH>150</SUN_AZIMUTH></Solar_Incidences></Located_Geometric_Values>"""
DIMAP = "<?xml version='1.0'?><Dimap_Document><Geometric_Data><Use_Area>{}</Use_Area></Geometric_Data></Dimap_Document>"


def item(told):
    return json.dumps({"type": "Feature", "properties": told})


def mosaic_of(path):
    (mosaic,) = open_mosaics([str(path)])
    return mosaic


@pytest.mark.parametrize("typed", ["30,100", " 30, 100 ", "30 100", "30°,-260°", (30, 100), Look(30, 100)])
def test_a_look_is_read_as_typed(typed):
    assert parse_look(typed) == Look(30, 100)


@pytest.mark.parametrize("typed", ["", "30", "30,100,2", "steep,north", "120,30", "-5,0", "nan,0", "30,inf", 30, (30,)])
def test_a_bad_look_is_refused(typed):
    with pytest.raises(OverlensError, match="--look"):
        parse_look(typed)


@pytest.mark.parametrize(
    ("image", "sidecar", "text"),
    [
        ("a.tif", "a.json", "\ufeff" + item(STAC)),
        ("a-visual.tif", "a.json", item(STAC | {"ard_metadata_version": "0.0.1", "view:azimuth": 280})),
        ("a.tif", "a.json", item(STAC | {"pl:item_type": "PSScene", "view:azimuth": 280})),
        ("a_3B_Visual.tif", "a_metadata.json", item({"view_angle": 30, "satellite_azimuth": 280, "sun_azimuth": 150})),
        ("a-S2AS_R1C2-b.TIF", "a-S2AS-b.IMD", IMD),
        ("a.tif", "a.XML", XML),
        ("images/a_post_disaster.tif", "labels/a_post_disaster.json", json.dumps({"metadata": XBD})),
        (
            "IMG_PHR1A_P_1_R1C1.TIF",
            "DIM_PHR1A_P_1.XML",
            DIMAP.format(PLACE.format("Top Center", 29) + PLACE.format("Center", 30)),
        ),
    ],
    ids=["stac", "ard", "planet-stac", "planet", "imd", "xml", "xbd", "dimap"],
)
def test_every_vendor_gives_the_same_look(tmp_path, image, sidecar, text):
    path = BLANK.save(tmp_path / image)
    (tmp_path / sidecar).parent.mkdir(exist_ok=True)
    (tmp_path / sidecar).write_text(text, encoding="utf-8")
    mosaic = mosaic_of(path)
    assert (mosaic.look, mosaic.sun_azimuth) == (Look(30, 100), 150)


def test_nitf_tags_give_the_look_that_inspect_shows(tmp_path):
    tags = {"NITF_CSEXRA_OBLIQUITY_ANGLE": "30.000", "NITF_CSEXRA_AZ_OF_OBLIQUITY": "280.000"}
    (scene,) = overlens.inspect(BLANK.save(tmp_path / "a.tif", tags=tags))["scenes"]
    assert (scene["look"], scene["look_told_by"]) == ({"angle": 30, "azimuth": 100}, "its NITF header")


@pytest.mark.parametrize(
    "text", ["", "[1]", "3", "{", item(None), item({"view:azimuth": 3}), item(STAC | {"view:off_nadir": "NaN"})]
)
def test_unreadable_metadata_is_passed_over(tmp_path, text):
    path = BLANK.save(tmp_path / "a.tif")
    (tmp_path / "a.json").write_text(text)
    (tmp_path / "a.IMD").write_bytes(b"\xff\x00meanSatAz = .;")
    assert mosaic_of(path).look is None
    (tmp_path / "a.XML").write_text(XML)
    assert mosaic_of(path).look == Look(30, 100)


@pytest.mark.parametrize(("azimuth", "shared"), [(101, Look(30, 100)), (280, None), (None, None)])
def test_a_mosaic_has_a_look_only_if_its_files_agree(tmp_path, azimuth, shared):
    BLANK.save(tmp_path / "a.tif", tags={"OFF_NADIR": 30, "LOOK_AZIMUTH": 100})
    BLANK.moved(32, 0).save(tmp_path / "b.tif", tags=azimuth and {"OFF_NADIR": 30, "LOOK_AZIMUTH": azimuth})
    assert mosaic_of(tmp_path).look == shared
    (stated,), _ = open_scenes([str(tmp_path)], bands=None, gsd=None, aoi=None, layer=None, look="12,34")
    assert stated.with_bands(["nir"]).look == Look(12, 34)


def test_spacenet_names_give_the_collect_and_its_look(tmp_path):
    for collect in ("nadir29_catid_1030010003315300", "nadir30_catid_10300100036D5200"):
        BLANK.save(
            tmp_path / f"Atlanta_{collect}" / "Pan-Sharpen" / f"Pan-Sharpen_Atlanta_{collect}_732701_3730989.tif"
        )
    write_vectors(tmp_path / "spacenet-buildings_732701_3730989.geojson", [BASES[0]])
    against, along = open_datasets([str(tmp_path)])[0].scenes
    assert (against.collect, against.mosaic.look, against.sun_azimuth) == ("1030010003315300", (29, 181.1), 164)
    assert along.mosaic.look == (30, 26.1)


def test_xbd_gives_its_look_disaster_and_damage(tmp_path):
    BLANK.save(tmp_path / "images" / "a-flood_001_post_disaster.tif")
    grades = ("destroyed", "minor-damage", "major-damage")
    features = [
        {"wkt": shapely.box(9 * i, 0, 9 * i + 8, 8).wkt, "properties": {"subtype": g}} for i, g in enumerate(grades)
    ]
    (tmp_path / "a-flood_001_post_disaster.json").write_text(
        json.dumps({"features": {"xy": features}, "metadata": XBD})
    )
    data = Labelled([str(tmp_path)])
    (scene,) = data.open("buildings", "all")[0].scenes
    assert (scene.mosaic.look, scene.sun_azimuth, scene.collect) == ((30, 100), 150, "a-flood")
    assert scene.damaged.tolist() == [False, True]
    (stated,) = replace(data, look=(5, 6)).open("buildings", "all")[0].scenes
    assert (stated.mosaic.look, stated.sun_azimuth) == ((5, 6), 150)


IN_PIXELS = np.array([shapely.box(500, 500, 510, 510), shapely.box(5, 5, 20, 20), shapely.box(30, 30, 50, 50)])
BASES = apply_affine(IN_PIXELS, HALF_METRE)
OFFSETS = {"roof_east": [9.0, 1, -2], "ROOF_NORTH": [9.0, 3, 0]}


def roof_moves(scene):
    roofs, bases = (shapely.get_coordinates(shapely.centroid(shapes)) for shapes in (scene.roofs, scene.buildings))
    return roofs - bases


@pytest.mark.parametrize("name", ["labels.geojson", "labels.shp"])
def test_roof_offsets_are_metres_whatever_the_labels_crs(tmp_path, name):
    BLANK.save(tmp_path / "a.tif")
    write_vectors(tmp_path / name, reproject(BASES, UTM, WGS84), WGS84, OFFSETS)
    np.testing.assert_allclose(roof_moves(open_datasets([str(tmp_path)])[0].scenes[0]), [(1, 3), (-2, 0)], atol=0.01)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_roof_offsets_are_pixels_without_a_georeference(tmp_path):
    BLANK.but(transform=None, crs=None).save(tmp_path / "a.tif")
    write_vectors(tmp_path / "a.gpkg", IN_PIXELS, None, OFFSETS)
    np.testing.assert_allclose(roof_moves(open_datasets([str(tmp_path)], gsd=0.3)[0].scenes[0]), [(1, -3), (-2, 0)])


def test_roof_columns_may_have_capitals(tmp_path):
    BLANK.save(tmp_path / "a.tif")
    write_vectors(tmp_path / "a.gpkg", BASES, columns={"Roof_East": [9.0, 1, -2], "Roof_north": [9.0, 3, 0]})
    np.testing.assert_allclose(roof_moves(open_datasets([str(tmp_path)])[0].scenes[0]), [(1, 3), (-2, 0)], atol=0.01)


def test_missing_offsets_are_noted_and_bad_ones_refused(tmp_path):
    BLANK.save(tmp_path / "a.tif")
    write_vectors(tmp_path / "a.fgb", BASES, columns=OFFSETS | {"roof_east": [1, None, 2]})
    (data,) = open_datasets([str(tmp_path)])
    assert data.scenes[0].roofs is None
    assert "roof_east" in data.notes[0]
    write_vectors(tmp_path / "a.fgb", BASES, columns=OFFSETS | {"roof_east": ["1", "far", "2"]})
    with pytest.raises(LabelError, match="roof_east"):
        open_datasets([str(tmp_path)])


def tower():
    heights = np.zeros((96, 96), dtype=np.float32)
    heights[40:56, 40:56] = 20
    return heights


def centre(mask):
    return np.argwhere(mask).mean(axis=0)[::-1] - 47.5


@given(st.floats(0, 54), st.floats(0, 360))
def test_a_roof_appears_where_the_look_says(angle, azimuth):
    look = Look(angle, azimuth)
    hits = trace(tower(), look)
    on_tower, wall = tower().take(hits.cells) > 0, ~np.isnan(hits.up_wall)
    np.testing.assert_allclose(centre(on_tower & ~wall), np.multiply(look.lean, 20), atol=1)
    np.testing.assert_allclose(wall.sum(), 16 * 20 * np.abs(look.lean).sum(), atol=40)


@given(st.floats(0, 360))
def test_a_shadow_falls_away_from_the_sun(azimuth):
    shaded = (shadow_heights(tower(), azimuth, 45) > 0) | (tower() > 0)
    np.testing.assert_allclose(centre(shaded), np.multiply(Look(45, azimuth).lean, -10), atol=1)


def test_rendered_views_are_read_as_they_are(tmp_path):
    for town in (0, 1):
        write_views(tmp_path, town, views=3, side=100, roofs=town == 0)
    (data,) = open_datasets([str(tmp_path)])
    assert data.summary()["rendered"]
    assert "rendered" in data.notes[0]
    assert data.describe_looks()["scenes_with_look"] == 6
    assert [scene.place == data.scenes[0].place for scene in data.scenes] == [True] * 3 + [False] * 3
    assert all(scene.region is None and scene.sun_azimuth is not None for scene in data.scenes)
    assert data.scenes[3].roofs is None
    heights = [roof_moves(scene) / np.multiply(scene.mosaic.look.lean, (1, -1)) for scene in data.scenes[:3]]
    np.testing.assert_allclose(heights, np.broadcast_to(heights[0][:, :1], np.shape(heights)), rtol=1e-3)
    assert heights[0].min() > 2
    with pytest.raises(OutputError, match="already exists"):
        write_views(tmp_path, 0, views=1, side=100)
