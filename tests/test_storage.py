"""Damaged rasters are errors, and the way a whole one is stored changes nothing."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from support import Scene

from overlens.errors import ImageryError
from overlens.imagery import handles, layers, slabs
from overlens.imagery.grid import Window, own_grid
from overlens.imagery.mosaic import open_mosaics
from overlens.imagery.reader import Reader

NOISE = Scene(np.random.default_rng(0).integers(1, 250, (3, 128, 128), dtype=np.uint8))
MASK = np.tri(128, dtype=bool)
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 32}
KINDS = {
    "strips.tif": {},
    "tiles.tif": {"compress": "lzw", **TILES},
    "jpeg.tif": {"compress": "jpeg", "photometric": "ycbcr", **TILES},
    "mask.tif": {"compress": "deflate", "mask": MASK},
    "overviews.tif": {"compress": "deflate", "overviews": (2,)},
    "a.jpg": {},
    "a.png": {},
    "a.webp": {},
    "a.jp2": {"blockxsize": 32, "blockysize": 32},
    "a.bil": {"driver": "ENVI"},
}


def reader_of(path, shrink=1):
    (mosaic,) = open_mosaics([str(path)])
    return Reader(mosaic, own_grid(mosaic).scaled(shrink))


def read(path, shrink=1):
    with reader_of(path, shrink) as reader:
        return np.dstack(reader.read(reader.grid.window))


def as_vrt(path):
    rasterio.shutil.copy(path, path.with_suffix(".vrt"), driver="VRT")
    return path.with_suffix(".vrt")


@pytest.mark.parametrize("name", KINDS)
def test_a_file_that_is_cut_anywhere_is_an_error_or_reads_the_same(tmp_path, name):
    path, shrink = NOISE.save(tmp_path / name, **KINDS[name]), 2 if name == "overviews.tif" else 1
    whole, expected, errors = path.read_bytes(), read(path, shrink), []
    for end in (len(whole) // 2, *(len(whole) - 3**power for power in range(1, 9))):
        path.write_bytes(whole[:end])
        try:
            np.testing.assert_array_equal(read(path, shrink), expected)
        except ImageryError as error:
            errors.append(str(error))
    assert errors
    assert all(name in error for error in errors)


def test_a_mask_whose_directory_is_cut_off_is_an_error(tmp_path):
    path = NOISE.save(tmp_path / "a.tif")
    size = path.stat().st_size
    with rasterio.open(path, "r+") as file:
        file.write_mask(MASK)
    path.write_bytes(path.read_bytes()[: size + 2])
    with pytest.raises(ImageryError, match=r"a\.tif.*directory"):
        read(path)


@pytest.mark.parametrize("name", ["jpeg.tif", "a.jpg"])
@pytest.mark.parametrize("in_a_vrt", [False, True])
def test_what_libjpeg_only_warns_of_is_an_error_with_its_place(tmp_path, caplog, name, in_a_vrt):
    caplog.set_level(logging.ERROR, "rasterio")
    path = NOISE.save(tmp_path / name, **KINDS[name])
    scene, whole = as_vrt(path) if in_a_vrt else path, path.read_bytes()
    path.write_bytes(whole[:-100] + b"\xff\xd9" + whole[-98:])
    for _ in range(2):
        with pytest.raises(ImageryError, match=rf"{scene.name} cannot be read near column 0, row 0 .*JPEG"):
            read(scene)


def test_a_sidecar_mask_that_does_not_open_is_an_error(tmp_path):
    NOISE.save(tmp_path / "a.tif")
    (tmp_path / "a.tif.msk").touch()
    with pytest.raises(ImageryError, match=r"a\.tif\.msk cannot be read"):
        read(tmp_path / "a.tif")


def test_overviews_that_were_never_filled_are_passed_over(tmp_path):
    path = NOISE.save(tmp_path / "a.tif")
    expected = read(path, 2)
    rasterio.open(f"{path}.ovr", "w", "GTiff", 64, 64, 3, dtype="uint8", sparse_ok=True).close()
    np.testing.assert_array_equal(read(path, 2), expected)


@pytest.mark.parametrize("shared", [0, 1])
def test_a_corrupt_member_of_a_vrt_is_an_error_every_time(tmp_path, shared):
    vrt = as_vrt(member := NOISE.save(tmp_path / "a.tif"))
    vrt.write_text(vrt.read_text().replace("<SourceFilename", f'<SourceFilename shared="{shared}"'))
    expected = read(vrt)
    with rasterio.open(as_vrt(NOISE.save(tmp_path / "other.tif"))) as other, reader_of(vrt) as reader:
        other.read()  # while any VRT is open, GDAL remembers the members that failed
        member.write_bytes(b"no image")
        for _ in range(3):
            with pytest.raises(ImageryError, match=r"a\.vrt cannot be read near column 0.*a\.tif"):
                reader.read(reader.grid.window)
        with pytest.raises(ImageryError, match=r"a\.tif, which cannot be opened"):
            read(vrt)
        NOISE.save(member.with_name("mended.tif")).replace(member)
        np.testing.assert_array_equal(read(vrt), expected)


def test_the_members_of_a_vrt_keep_to_the_limit_for_strips(tmp_path):
    layout = {"dtype": "uint16", "sparse_ok": True, "compress": "lzw", "blockysize": 8000}
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", 40_000, 25_000, 3, **layout).close()
    with pytest.raises(ImageryError, match=r"a\.tif is stored in strips or tiles of 1\.9 GB"):
        read(as_vrt(tmp_path / "a.tif"))


def test_a_vrt_of_raw_bytes_with_a_mask_for_its_band(tmp_path):
    NOISE.pixels[0].tofile(tmp_path / "a.raw")
    Scene(MASK[None].astype(np.uint8) * 255).save(tmp_path / "mask.tif")
    name = '<SourceFilename relativeToVRT="1">{}</SourceFilename>'.format
    (tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="128" rasterYSize="128"><VRTRasterBand dataType="Byte" subClass="VRTRawRasterBand">'
        f'{name("a.raw")}<MaskBand><VRTRasterBand dataType="Byte"><SimpleSource>{name("mask.tif")}</SimpleSource>'
        "</VRTRasterBand></MaskBand></VRTRasterBand></VRTDataset>"
    )
    np.testing.assert_array_equal(read(tmp_path / "a.vrt")[..., 0], NOISE.pixels[0] * MASK)
    (tmp_path / "mask.tif").unlink()
    with pytest.raises(ImageryError, match=r"mask\.tif, which does not exist"):
        read(tmp_path / "a.vrt")


def test_any_8_bit_nodata_value_has_to_be_in_all_bands(tmp_path):
    pixels = np.where(MASK, NOISE.pixels, np.uint8(128))
    np.testing.assert_array_equal(read(Scene(pixels).save(tmp_path / "a.tif", nodata=128))[..., 3], MASK)


@pytest.fixture(scope="module")
def striped(tmp_path_factory):
    scene, mask = Scene(np.tile(NOISE.pixels, (1, 2, 4))), np.tile(MASK, (2, 4))
    return scene.save(tmp_path_factory.mktemp("striped") / "a.tif", mask=mask, blockysize=2)


def in_slabs(patch):
    patch.setattr(slabs, "_CACHED_BYTES", 0)
    patch.setattr(layers, "_SAMPLE_ROWS", 0)
    patch.setattr(layers, "_MAX_READ_PX", 20_000)


@given(shrink=st.sampled_from([2, 3.3, 5]), left=st.integers(-60, 140), top=st.integers(-60, 60))
def test_slabs_give_the_same_pixels(striped, shrink, left, top):
    window = Window(left, top, left + 50, top + 50)
    with reader_of(striped, shrink) as plain, pytest.MonkeyPatch.context() as patch:
        in_slabs(patch)
        with reader_of(striped, shrink) as reader:
            np.testing.assert_equal(reader.read(window), plain.read(window))


def test_threads_decode_each_strip_once_in_slabs(striped, monkeypatch):
    decoded, decode = [], handles.decode
    monkeypatch.setattr(handles, "decode", lambda *given: decoded.append(given[2].shape[0]) or decode(*given))
    in_slabs(monkeypatch)
    blocks = [Window(x, y, x + 32, y + 32).grown(8) for y in range(0, 128, 32) for x in range(0, 256, 32)]
    with reader_of(striped, 2) as reader, ThreadPoolExecutor(2) as pool:
        assert any(list(pool.map(reader.read, blocks)))
    assert sum(decoded) == 256


def test_each_date_of_some_tiles_is_one_mosaic(tmp_path):
    for date, col in np.ndindex(3, 3):
        transform = NOISE.transform @ Affine.translation(128 * col + date // 2, 0)
        NOISE.but(transform=transform).save(tmp_path / f"{date}_{col}.tif")
    names = [[source.name for source in mosaic.sources] for mosaic in open_mosaics([str(tmp_path)])]
    assert names == [[f"{date}_{col}.tif" for col in range(3)] for date in range(3)]
