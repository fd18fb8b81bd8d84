"""Height above the local ground is the same however the DSM is stored and whatever window is read."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import HALF_METRE, UTM, Scene, painted

from overlens.errors import ImageryError
from overlens.imagery.describe import missing_bands
from overlens.imagery.grid import Scale, Window, plan_grid
from overlens.imagery.handles import Handles
from overlens.imagery.height import Surface, encode_height
from overlens.imagery.mosaic import open_mosaics, shared_roles
from overlens.imagery.reader import Reader

SCALE = Scale(0.3, 0.6, 0.5)
SHAPE = (500, 1200)  # wider than a tile of ground
ROWS, COLS = np.indices(SHAPE) * 0.5
SLOPE = 800 + 0.15 * COLS - 0.08 * ROWS
TRUE = np.zeros(SHAPE)
TRUE[100:380, 880:1160] = 6  # a warehouse, 140 m a side
TRUE[40:70, 60:90], TRUE[:40, 300:360], TRUE[200:204, 200:209] = 12, 9, 1.5
SOUND = np.s_[[240, 55, 10, 202, 300, 450], [1020, 75, 330, 204, 400, 1100]]


def save_dsm(path, values, transform=HALF_METRE, crs=UTM, dtype="float32", nodata=None, **properties):
    Scene(values[None].astype(dtype), transform, crs).save(path, nodata=nodata)
    with rasterio.open(path, "r+") as file:
        for name, value in properties.items():
            setattr(file, name, [value])
    return path


def save_in_degrees(path, values):
    transform, cols, rows = rasterio.warp.calculate_default_transform(
        UTM, "EPSG:4326", *SHAPE[::-1], *rasterio.transform.array_bounds(*SHAPE, HALF_METRE)
    )
    warped = np.full((rows, cols), np.nan)
    where = {"src_transform": HALF_METRE, "src_crs": UTM, "dst_transform": transform, "dst_crs": "EPSG:4326"}
    rasterio.warp.reproject(values, warped, dst_nodata=np.nan, **where)
    return save_dsm(path, warped, transform, "EPSG:4326")


def reader_of(dsm, scene=None, roles=("height",)):
    image = (scene or painted([], SHAPE)).save(dsm.with_name("image.tif"), photometric="rgb")
    (mosaic,) = open_mosaics([str(image)], dsm=dsm)
    return Reader(mosaic.with_bands(roles), plan_grid(mosaic, SCALE))


def codes(dsm):
    with reader_of(dsm) as reader:
        return reader.read(reader.grid.window).pixels[..., 3]


def metres(coded):
    return np.expm1((coded - 1.0) * np.log(101) / 254)


SAME_SURFACE = {
    "normalised": lambda p: save_dsm(p, TRUE),
    "on a slope": lambda p: save_dsm(p, TRUE + SLOPE),
    "below the sea": lambda p: save_dsm(p, TRUE - 300),
    "scaled integers": lambda p: save_dsm(p, (TRUE + SLOPE - 700) * 100, dtype="uint16", scales=0.01, offsets=700),
    "feet by unit": lambda p: save_dsm(p, (TRUE + SLOPE) / 0.3048, units="ft"),
    "feet by CRS": lambda p: save_dsm(p, (TRUE + SLOPE) * 3937 / 1200, crs="EPSG:32633+6360"),
    "finer": lambda p: save_dsm(p, np.kron(TRUE + SLOPE, np.ones((2, 2))), HALF_METRE @ Affine.scale(0.5)),
    "south-up": lambda p: save_dsm(p, (TRUE + SLOPE)[::-1], HALF_METRE @ Affine(1, 0, 0, 0, -1, SHAPE[0])),
    "no georeference": lambda p: save_dsm(p, TRUE + SLOPE, None, None),
}


@pytest.mark.parametrize("form", SAME_SURFACE)
def test_height_is_the_same_however_the_dsm_is_stored(form, tmp_path):
    found = codes(SAME_SURFACE[form](tmp_path / "dsm.tif"))
    assert np.abs(found.astype(int) - encode_height(TRUE)).max() <= 2


OTHER_SURFACE = {
    "degrees": lambda p: save_in_degrees(p, TRUE + SLOPE),
    "coarser": lambda p: save_dsm(p, (TRUE + SLOPE)[::2, ::2], HALF_METRE @ Affine.scale(2)),
    "hills": lambda p: save_dsm(p, TRUE + SLOPE + 12 * np.exp(-((COLS - 200) ** 2 + (ROWS - 150) ** 2) / 70**2)),
    "noise and pits": lambda p: save_dsm(
        p, TRUE + SLOPE + np.random.default_rng(0).choice([-20, -0.05, 0, 0.05], SHAPE, p=[0.002, 0.3, 0.398, 0.3])
    ),
}


@pytest.mark.parametrize("form", OTHER_SURFACE)
def test_height_is_close_on_other_grids_and_rough_ground(form, tmp_path):
    found = metres(codes(OTHER_SURFACE[form](tmp_path / "dsm.tif")))
    np.testing.assert_allclose(found[SOUND], TRUE[SOUND], atol=0.3)
    assert np.mean(np.abs(found - TRUE) < 0.3) > 0.98


@pytest.mark.parametrize(("fill", "nodata"), [(np.nan, None), (-9999, None), (0, 0)])
def test_holes_are_zero_and_do_not_disturb_the_rest(fill, nodata, tmp_path):
    hole = (COLS > 300) & (COLS < 445) & (ROWS > 20)
    dsm = save_dsm(tmp_path / "dsm.tif", np.where(hole, fill, TRUE + SLOPE), nodata=nodata)
    assert np.abs(codes(dsm).astype(int) - np.where(hole, 0, encode_height(TRUE))).max() <= 1
    assert not codes(dsm)[hole].any()
    reader = reader_of(dsm)
    with Handles() as handles:
        elevation = Surface(reader.mosaic.dsm, reader.grid, handles).elevation(reader.grid.window)
    np.testing.assert_allclose(elevation, np.where(hole, np.nan, TRUE + SLOPE), atol=0.01)


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    surface = TRUE + SLOPE + 5 * np.sin(COLS / 40) + np.random.default_rng(0).normal(0, 0.1, SHAPE)
    dsm = save_in_degrees(tmp_path_factory.mktemp("rough") / "dsm.tif", surface)
    return reader_of(dsm), np.pad(codes(dsm), 200)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(left=st.integers(-40, 1190), top=st.integers(-40, 490), side=st.integers(41, 200))
def test_the_window_does_not_change_the_height(rough, left, top, side):
    shared, whole = rough
    window = Window(left, top, left + side, top + side)
    with Reader(shared.mosaic, shared.grid) as reader:
        np.testing.assert_array_equal(
            reader.read(window).pixels[..., 3], whole[window.within(reader.grid.window.grown(200))]
        )


def test_height_is_not_stretched_with_the_other_bands(tmp_path):
    scene = Scene(np.random.default_rng(0).integers(1, 2000, (4, *SHAPE), dtype=np.uint16))
    with reader_of(save_dsm(tmp_path / "dsm.tif", TRUE), scene, ["height", "nir"]) as reader:
        pixels = reader.read(reader.grid.window).pixels
    np.testing.assert_array_equal(pixels[..., 3], encode_height(TRUE))
    assert pixels[..., 4].max() == 255
    assert shared_roles([reader.mosaic]) == ("nir", "height")
    assert not missing_bands([reader.mosaic], ["height"])


def test_a_dsm_in_the_scenes_folder_is_not_a_scene(tmp_path):
    reader_of(save_dsm(tmp_path / "dsm.tif", TRUE))
    (mosaic,) = open_mosaics([str(tmp_path)], dsm=tmp_path / "dsm.tif")
    assert [source.name for source in mosaic.sources] == ["image.tif"]


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda p: save_dsm(p, TRUE[:, :600]), "covers 50%"),
        (lambda p: save_dsm(p, TRUE, crs="EPSG:32610"), "covers 0%"),
        (lambda p: save_dsm(p, TRUE[:, :600], None, None), "neither the georeference nor the shape"),
        (lambda p: painted([], SHAPE).save(p), "colour picture"),
        (lambda p: p, "does not exist"),
    ],
)
def test_an_unusable_dsm_says_why(save, cause, tmp_path):
    with pytest.raises(ImageryError, match=cause):
        reader_of(save(tmp_path / "dsm.tif"))
