"""The same ground gives the same buildings however it is saved, and unusable imagery says why."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from support import HALF_METRE, UTM, Scene, agreement, find, painted

import overlens
from overlens.errors import ImageryError
from overlens.imagery.grid import Scale, Window, plan_grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import open_mosaics, shared_roles
from overlens.imagery.reader import Reader
from overlens.imagery.tile_names import tile_transform

SCALE = Scale(0.3, 0.6, 0.5)
TOWN_CRS = "EPSG:32625"
SQUARE = shapely.box(100, 100, 140, 130)


def read_whole(*paths, **options):
    (mosaic,) = open_mosaics(map(str, paths), **options)
    with Reader(mosaic, plan_grid(mosaic, SCALE)) as reader:
        return reader.read(reader.grid.window)


def noise(rows, cols, gsd):
    pixels = np.random.default_rng(0).integers(1, 255, (3, rows, cols), dtype=np.uint8)
    return Scene(pixels, HALF_METRE @ Affine.scale(gsd / 0.5))


def as_vrt(scene, folder):
    rasterio.shutil.copy(scene.save(folder / "a.tif"), folder / "a.vrt", driver="VRT")
    return folder / "a.vrt"


def quartered(scene, folder):
    for i, window in enumerate([(0, 0, 131, 97), (131, 0, 999, 97), (0, 97, 131, 999), (131, 97, 999, 999)]):
        scene.crop(*window).save(folder / "tiles" / f"{i}.TIF", driver="GTiff")
    (folder / "tiles" / "._0.TIF").write_bytes(b"a macOS resource fork")
    return folder / "tiles"


SAME_PIXELS = {
    "tiled": lambda s, d: s.save(d / "a.tif", tiled=True, compress="lzw"),
    "png": lambda s, d: s.save(d / "a.png"),
    "vrt": as_vrt,
    "four files": quartered,
    "rgba": lambda s, d: s.but(pixels=np.vstack([s.pixels, s.pixels[:1] * 0 + 255])).save(d / "a.tif", alpha="yes"),
    "named bgr": lambda s, d: s.but(pixels=s.pixels[::-1]).save(d / "a.tif", names=("Blue", "Green", "Red")),
    "eight bands": lambda s, d: s.but(pixels=s.pixels[[0, 2, 1, 1, 0, 2, 2, 1]]).save(
        d / "a.tif", photometric="minisblack"
    ),
    "south-up": lambda s, d: Scene(s.pixels[:, ::-1], s.transform @ Affine(1, 0, 0, 0, -1, s.pixels.shape[1])).save(
        d / "a.tif"
    ),
    "transposed": lambda s, d: Scene(s.pixels.transpose(0, 2, 1), s.transform @ Affine(0, 1, 0, 1, 0, 0)).save(
        d / "a.tif"
    ),
}


@pytest.mark.parametrize("gsd", [0.5, 0.2, 0.27, 0.9])
@pytest.mark.parametrize("saving", SAME_PIXELS)
def test_storage_does_not_change_what_the_network_sees(tmp_path, saving, gsd):
    scene = noise(202, 264, gsd)
    expected, image = read_whole(scene.save(tmp_path / "plain.tif")), read_whole(SAME_PIXELS[saving](scene, tmp_path))
    np.testing.assert_array_equal(image.valid, expected.valid)
    np.testing.assert_allclose(image.pixels, expected.pixels.astype(int), atol=2)


def with_nan_collar(scene, folder):
    pixels = np.pad(scene.pixels / np.float32(900), ((0, 0), (0, 300), (0, 0)), constant_values=np.nan)
    return scene.but(pixels=pixels).save(folder / "a.tif")


def with_control_points(scene, folder):
    points = [GroundControlPoint(row, col, *scene.transform @ (col, row)) for row in (0, 600) for col in (0, 600)]
    return scene.but(transform=None).save(folder / "a.tif", gcps=points)


def turned(scene, folder):
    transform = scene.transform @ Affine.translation(300, 300) @ Affine.rotation(33) @ Affine.translation(-430, -430)
    return scene.warped(transform=transform, shape=(860, 860)).save(folder / "a.tif", alpha="yes")


SAME_GROUND = {
    "16-bit": lambda s, d: s.but(pixels=s.pixels.astype(np.uint16) * 7 + 150).save(d / "a.tif"),
    "16-bit with an untagged collar": lambda s, d: s.but(
        pixels=np.pad(s.pixels.astype(np.uint16) + 5000, ((0, 0), (0, 400), (0, 0)))
    ).save(d / "a.tif"),
    "float with a NaN collar": with_nan_collar,
    "grey": lambda s, d: s.but(pixels=s.pixels.mean(axis=0, keepdims=True).astype(np.uint8)).save(d / "a.tif"),
    "jpeg": lambda s, d: s.save(d / "a.jpg", quality=90),
    "degrees": lambda s, d: s.warped("EPSG:4326").save(d / "a.tif", alpha="yes"),
    "web mercator": lambda s, d: s.warped("EPSG:3857").save(d / "a.tif", alpha="yes"),
    "feet": lambda s, d: s.warped("+proj=utm +zone=25 +datum=WGS84 +units=us-ft").save(d / "a.tif", alpha="yes"),
    "turned": turned,
    "oblong pixels": lambda s, d: s.warped(transform=s.transform @ Affine.scale(0.5, 1.25), shape=(480, 1200)).save(
        d / "a.tif"
    ),
    "fine with overviews": lambda s, d: s.warped(transform=s.transform @ Affine.scale(0.25), shape=(2399, 2399)).save(
        d / "a.tif", tiled=True, overviews=[2, 4, 8]
    ),
    "control points": with_control_points,
}


@pytest.fixture(scope="module")
def town_footprints(town, tmp_path_factory):
    return find(town / "town.tif", tmp_path_factory.mktemp("reference"))


@pytest.mark.parametrize("saving", SAME_GROUND)
def test_same_ground_gives_the_same_buildings(tmp_path, town_scene, town_footprints, saving):
    shapes, columns = find(SAME_GROUND[saving](town_scene, tmp_path), tmp_path, TOWN_CRS)
    assert agreement(town_footprints[0], shapes) >= 0.8
    np.testing.assert_allclose(columns["area_m2"], shapely.area(shapes), rtol=0.005)


@given(gsd=st.floats(0.08, 1.5), angle=st.floats(0, 360), aspect=st.floats(0.7, 1.4))
def test_resampling_keeps_things_in_place(tmp_path_factory, gsd, angle, aspect):
    transform = HALF_METRE @ Affine.rotation(angle) @ Affine.scale(2 * gsd * aspect, 2 * gsd / aspect)
    path = painted([SQUARE]).but(transform=transform).save(tmp_path_factory.mktemp("turned") / "a.tif")
    weights = (read_whole(path).pixels[..., 0].astype(float) - 40).clip(0)
    rows, cols = np.indices(weights.shape) + 0.5
    grid = plan_grid(open_mosaics([str(path)])[0], SCALE)
    centre = grid.transform @ (np.average(cols, weights=weights), np.average(rows, weights=weights))
    # Sampling a sharp edge moves it by a fraction of a pixel. A slip between centres and corners moves it by half.
    assert shapely.Point(centre).distance(apply_affine(SQUARE.centroid, transform)) < 0.3 * grid.gsd


@pytest.fixture(scope="module", params=[0.5, 0.2, 0.27])
def noise_reader(request, tmp_path_factory):
    (mosaic,) = open_mosaics([str(noise(300, 300, request.param).save(tmp_path_factory.mktemp("noise") / "a.tif"))])
    with Reader(mosaic, plan_grid(mosaic, SCALE)) as reader:
        yield reader


@given(left=st.integers(-20, 100), top=st.integers(-20, 100), cols=st.integers(21, 80), rows=st.integers(21, 80))
def test_a_window_is_a_slice_of_the_whole(noise_reader, left, top, cols, rows):
    window, whole = Window(left, top, left + cols, top + rows), Window(-20, -20, 200, 200)
    expected = noise_reader.read(whole).pixels[window.within(whole)].astype(int)
    np.testing.assert_allclose(noise_reader.read(window).pixels, expected, atol=1)


@pytest.mark.parametrize("kind", ["nodata", "mask", "alpha"])
def test_nothing_is_found_where_there_is_no_data(tmp_path, bright, kind):
    scene = painted([SQUARE])
    scene.pixels[:, 200:] = 255
    valid = np.where(np.indices((256, 256))[0] < 200, 255, 0).astype(np.uint8)
    if kind == "alpha":
        scene = scene.but(pixels=np.vstack([scene.pixels, valid[None]]))
    options = {"nodata": {"nodata": 255}, "mask": {"mask": valid}, "alpha": {"alpha": "yes"}}[kind]
    assert len(find(scene.save(tmp_path / "a.tif", **options), tmp_path, model=bright)[0]) == 1


def test_one_band_at_the_nodata_value_is_still_a_picture(tmp_path):
    scene = painted([SQUARE])
    scene.pixels[2] = 0
    assert read_whole(scene.save(tmp_path / "a.tif", nodata=0)).valid.all()


def test_palette_is_expanded(tmp_path):
    path = Scene(np.eye(64, dtype=np.uint8)[None]).save(tmp_path / "a.tif", photometric="palette")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {0: (10, 20, 30, 255), 1: (200, 100, 50, 255)})
    assert read_whole(path).pixels[0, :2].tolist() == [[200, 100, 50], [10, 20, 30]]


def test_a_building_on_the_border_of_files_comes_out_once(tmp_path, bright):
    scene = painted([shapely.box(110, 80, 150, 110)])
    _, columns = find(quartered(scene, tmp_path), tmp_path, model=bright)
    assert columns["area_m2"] == pytest.approx([300], rel=0.04)
    assert columns["image"].tolist() == ["0.TIF"]


def test_overlapping_files_in_two_crss_are_one_mosaic(tmp_path, bright):
    scene = painted([SQUARE])
    files = [
        scene.crop(0, 0, 125, 256).save(tmp_path / "a.tif"),
        scene.crop(115, 0, 256, 256).warped("EPSG:4326").save(tmp_path / "b.tif", alpha="yes"),
    ]
    assert agreement(find(files, tmp_path, model=bright)[0], np.array([apply_affine(SQUARE, HALF_METRE)]), 0.9) == 1


def test_one_stretch_serves_a_whole_mosaic(tmp_path):
    scene = Scene(np.broadcast_to(np.linspace(100, 2000, 256).astype(np.uint16), (3, 256, 256)))
    np.testing.assert_array_equal(
        read_whole(quartered(scene, tmp_path)).pixels, read_whole(scene.save(tmp_path / "a.tif")).pixels
    )


def test_two_dates_of_one_place_are_both_searched(tmp_path, bright):
    files = [painted([SQUARE]).save(tmp_path / name) for name in ("before.tif", "after.tif")]
    assert find(files, tmp_path, model=bright)[1]["image"].tolist() == ["before.tif", "after.tif"]
    assert "show the same ground" in overlens.buildings(files, tmp_path / "a.gpkg", model=bright)["notes"][0]


def test_tile_names_place_and_join_tiles(tmp_path, bright):
    scene = painted([shapely.box(240, 100, 280, 130)], (256, 512))
    for i in range(2):
        tile = scene.crop(256 * i, 0, 256 * (i + 1), 256).but(transform=None, crs=None)
        tile.save(tmp_path / "tiles" / f"OAM-{262144 + i}-262144-19.png")
    (shape,), _ = find(tmp_path / "tiles", tmp_path, "EPSG:4326", model=bright)
    degrees = 360 / 2**19 / 256
    assert shape.centroid.coords[0] == pytest.approx((260 * degrees, -115 * degrees), abs=degrees / 2)


@pytest.mark.parametrize("stem", ["2024-05-19", "chip-3-4-19", "a-999999-262144-19", "a-1-1-1"])
def test_other_numbered_names_are_not_tiles(stem):
    assert tile_transform(stem, 256, 256) is None


@pytest.mark.parametrize("gsd", [None, 0.1, 1.0])
def test_a_plain_image_gives_pixel_coordinates(tmp_path, bright, gsd):
    path = painted([SQUARE]).but(transform=None, crs=None).save(tmp_path / "a.png")
    shapes, columns = find(path, tmp_path, model=bright, gsd=gsd)
    assert agreement(shapes, np.array([SQUARE]), 0.75) == 1
    assert columns.get("area_m2") == (gsd and pytest.approx([shapes[0].area * gsd**2], abs=0.01))


@pytest.mark.parametrize("with_prj", [False, True])
def test_world_file(tmp_path, bright, with_prj):
    path = painted([SQUARE]).but(transform=None, crs=None).save(tmp_path / "a.png")
    path.with_suffix(".pgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n4999999.75\n")
    if with_prj:
        path.with_suffix(".prj").write_text(rasterio.CRS.from_string(UTM).to_wkt(version="WKT1_ESRI"))
    shapes, columns = find(path, tmp_path, model=bright)
    assert agreement(shapes, np.array([apply_affine(SQUARE, HALF_METRE)]), 0.95) == 1
    assert ("area_m2" in columns) == with_prj


def truncated(path, **options):
    noise(600, 600, 0.5).save(path, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: noise(64, 64, 2).save(d / "a.tif"), r"has 2\.001 m pixels.* 0\.3 to 0\.6 m"),
        (lambda d: d / "missing.tif", "does not exist"),
        (lambda d: d, "holds no imagery"),
        (lambda d: __file__, "cannot be opened as imagery"),
        (lambda d: truncated(d / "a.tif", tiled=True, compress="deflate"), "cannot be read near column"),
        (lambda d: truncated(d / "a.tif"), "cannot be read near column"),
        (lambda d: truncated(d / "a.jpg"), "cannot be read near column"),
        (lambda d: truncated(d / "a.png"), "cannot be read near column"),
        (lambda d: Scene(np.ones((5, 64, 64), np.uint16)).save(d / "a.tif"), "has 5 bands.*--bands"),
        (lambda d: Scene(np.zeros((3, 64, 64), np.uint8)).save(d / "a.tif", nodata=0), "no valid pixel"),
        (lambda d: noise(64, 64, 0.5).but(crs="EPSG:4326").save(d / "a.tif"), "not on Earth"),
        (
            lambda d: [
                noise(64, 64, 0.5).save(d / "a.tif"),
                Scene(np.ones((3, 9, 9), np.uint8), None, None).save(d / "b.png"),
            ],
            "Run them separately",
        ),
    ],
)
def test_unusable_imagery_is_refused_and_leaves_nothing(tmp_path, make, message):
    with pytest.raises(ImageryError, match=message):
        overlens.buildings(make(tmp_path), tmp_path / "out" / "a.gpkg")
    assert not list(tmp_path.glob("out/*"))


def test_bands_can_be_chosen(tmp_path):
    scene = noise(64, 64, 0.5)
    path = scene.save(tmp_path / "a.tif")
    np.testing.assert_array_equal(read_whole(path, bands=[3, 2, 1]).pixels, scene.pixels[::-1].transpose(1, 2, 0))
    with pytest.raises(ImageryError, match="has 3 band"):
        read_whole(path, bands=[4, 3, 2])


@pytest.mark.parametrize(("dtype", "fill"), [(np.float32, -9999), (np.float32, 3.4e38), (np.uint16, 65535)])
def test_untagged_fill_does_not_flatten_the_stretch(tmp_path, dtype, fill):
    pixels = noise(100, 100, 0.5).pixels.astype(dtype)
    pixels[:, 90:] = fill
    assert read_whole(Scene(pixels).save(tmp_path / "a.tif")).pixels[:90].std() > 60


@pytest.mark.parametrize("shift", [0, 0.4])
def test_a_black_collar_does_not_hide_the_next_file(tmp_path, bright, shift):
    scene = painted([SQUARE])
    west = scene.crop(0, 0, 160, 256).but(pixels=scene.pixels[..., :160] * (np.arange(160) < 90).astype(np.uint8))
    east = scene.crop(80, 0, 256, 256)
    east = east.but(transform=east.transform @ Affine.translation(shift, 0))
    assert len(find([west.save(tmp_path / "a.tif"), east.save(tmp_path / "b.tif")], tmp_path, model=bright)[0]) == 1


def test_scenes_far_apart_share_a_crs_that_holds_both(tmp_path, bright):
    near_equator = painted([SQUARE]).but(transform=Affine(0.5, 0, 500_000, 0, -0.5, 1000))
    files = [near_equator.but(crs=f"EPSG:326{zone}").save(tmp_path / f"{zone}.tif") for zone in (16, 31)]
    shapes, _ = find(files, tmp_path, "EPSG:4326", model=bright)
    assert shapely.get_x(shapely.centroid(shapes)) == pytest.approx([-87, 3], abs=0.01)


def test_linked_folders_are_searched_once(tmp_path):
    painted([]).save(tmp_path / "elsewhere" / "a.tif")
    (tmp_path / "scenes").mkdir()
    (tmp_path / "scenes" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "scenes" / "loop").symlink_to(tmp_path / "scenes")
    assert len(open_mosaics([str(tmp_path / "scenes")])) == 1


def save_photo(path, orientation, shape=(40, 56)):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.fromarray(np.moveaxis(noise(*shape, 0.5).pixels, 0, 2)).save(
        path, exif=exif, lossless=True, subsampling=0
    )
    return path


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_photo_is_turned_as_its_exif_says(orientation, suffix, tmp_path):
    path = save_photo(tmp_path / f"a.{suffix}", orientation)
    with path.open("rb") as file:
        seen = np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(file)))
    (source,) = open_mosaics([str(path)])[0].sources
    assert (source.height, source.width) == seen.shape[:2]
    np.testing.assert_allclose(read_whole(path).pixels, seen, atol=3 if suffix == "jpg" else 0)


def test_a_georeferenced_photo_is_not_turned(tmp_path):
    (tmp_path / "a.jgw").write_text("0.5\n0\n0\n-0.5\n500000\n5000000\n")
    assert read_whole(save_photo(tmp_path / "a.jpg", 6)).valid.shape == (40, 56)


def test_a_truncated_turned_photo_is_an_error(tmp_path):
    path = save_photo(tmp_path / "a.png", 6, (400, 400))
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ImageryError, match="damaged"):
        read_whole(path)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(("dtype", "gsd"), [("uint8", 0.5), ("uint16", 0.13)])
@pytest.mark.parametrize("count", [1, 2, 4, 8, 13])
def test_every_band_can_be_read(count, dtype, gsd, named, tmp_path):
    pixels = np.random.default_rng(0).integers(20, 40, (count, 13 * 16, 40), dtype=dtype)
    for band in range(count):
        pixels[band, 16 * band : 16 * band + 16] += 60
    names = [f"B{band + 1:02}" for band in range(count)] if named else None
    path = noise(1, 1, gsd).but(pixels=pixels).save(tmp_path / "a.tif", names=names, photometric="minisblack")
    (mosaic,) = open_mosaics([str(path)])
    with Reader(mosaic.with_bands(shared_roles([mosaic])), plan_grid(mosaic, SCALE)) as reader:
        profiles = reader.read(reader.grid.window).pixels[:, 5]
    bright = [np.flatnonzero(band > band.max() * 0.7).mean() * reader.grid.gsd / gsd // 16 for band in profiles.T]
    assert set(bright) == set(range(count))
    assert len(bright) == (count if count > 2 else count + 2)


def test_only_bands_that_every_scene_has_are_shared(tmp_path):
    for name, further in (("a", ["nir", "swir", "height"]), ("b", ["Height", "NIR"])):
        pixels = np.ones((3 + len(further), 8, 8), dtype=np.uint16)
        Scene(pixels).save(tmp_path / f"{name}.tif", names=["red", "green", "blue", *further])
    assert shared_roles(open_mosaics([str(tmp_path)])) == ("nir",)
