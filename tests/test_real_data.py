"""Public files that cannot be committed. These tests skip where the files are absent."""

import pytest
import shapely
from support import find

import overlens
from overlens.errors import ImageryError


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("sample_geotiff_733601_3724734.tif", (-84.481419, 33.636408, -84.480923, 33.636824)),
        ("cogeo.tif", (128.655396, 37.666429, 128.660889, 37.670777)),
        ("OSBS_029.tif", (-81.990099, 29.692322, -81.989683, 29.692686)),
        ("image_2000px.tif", (145.727144, 14.932430, 145.731632, 14.936918)),
        ("201404_13SED190110_201404_0x1500m_CL_1_extmask.tif", (-104.775328, 38.953449, -104.774665, 38.953764)),
    ],
)
def test_ordinary_files_give_footprints_within_their_bounds(shared, tmp_path, bright, name, bounds):
    shapes, _ = find(shared / "formats" / name, tmp_path, "EPSG:4326", model=bright)
    assert len(shapes)
    assert shapely.box(*bounds).buffer(2e-6).contains(shapes).all()


@pytest.mark.parametrize("name", ["rgb1.tif", "small_world_pct.tif", "LC08_LST_crop.tif", "white-gemini-iv.vrt"])
def test_coarse_files_are_refused(shared, tmp_path, name):
    with pytest.raises(ImageryError, match="m pixels, but the model works at"):
        find(shared / "formats" / name, tmp_path)


def test_tiles_with_sidecars_are_one_mosaic(shared, tmp_path):
    summary = overlens.buildings(shared / "buildings" / "banepa", tmp_path / "a.gpkg")
    assert (summary["files"], len(summary["scenes"])) == (48, 1)


def test_xbd_is_recognised(shared):
    (data,) = overlens.inspect(shared / "xbd" / "train")["data"]
    assert (data["layout"], data["images"]) == ("xBD", 242)


def test_the_turbine_starter_finds_real_turbines(shared):
    assert overlens.evaluate("objects", shared / "turbines" / "dryland" / "dev")["ap25"] > 0.9
