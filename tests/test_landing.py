import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.features
import shapely
from affine import Affine
from support import UTM, Scene, read_layer
from test_landcover import FINE, GRIDS, blobs, scene_of, write_colour_model

from overlens.api.landcover import landcover
from overlens.api.landing import landing
from overlens.cli.landcover import landing_in_words
from overlens.errors import OverlensError
from overlens.imagery.ground import reproject_points
from overlens.tasks.landcover import clearance, spots
from overlens.tasks.landcover.suitability import rate_classes

NAMES = ("grass", "roof", "person", "vegetation", "Sports field")
GRASS, ROOF, PERSON, SHRUB, FIELD = range(5)


def write_cover(path, ids, transform=FINE, crs=UTM):
    Scene(np.uint8(ids)[None], transform, crs).save(path, nodata=255)
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, **{f"CLASS_{index}": name for index, name in enumerate(NAMES)})
    return path


def land(cover, **options):
    output = cover.with_name("spots.gpkg")
    summary = landing(cover, output, overwrite=True, **{"radius": 1} | options)
    assert f"{summary['spots']} spot" in landing_in_words(summary)
    return read_layer(output)


def covered(shapes, shape, transform=FINE):
    return rasterio.features.rasterize(shapes, shape, transform=transform, all_touched=True) > 0


@pytest.mark.parametrize("name", [name for name in GRIDS if name != "photo"])
def test_spots_are_clear_apart_and_ranked_by_true_distance(name, tmp_path, monkeypatch):
    monkeypatch.setattr(spots, "_BLOCK_CELLS", 150)
    monkeypatch.setattr(clearance, "_READ_SIDE_PX", 200)
    transform, crs = GRIDS[name]
    ids = np.choose(blobs((500, 620), 100), [GRASS, GRASS, SHRUB])
    ids[200:260, 300:400], ids[20:26, 30:36] = 255, PERSON
    shapes, columns = land(write_cover(tmp_path / "cover.tif", ids, transform, crs), radius=0.5)

    assert columns["rank"].tolist() == list(range(1, len(shapes) + 1))
    assert len(shapes) > 5
    padded = covered(shapes, (502, 622), transform @ Affine.translation(-1, -1))
    assert (np.pad(ids, 1, constant_values=255)[padded] == GRASS).all()
    assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum())
    assert (np.diff(columns["hazard_m"]) <= 0).all()
    person = np.repeat(reproject_points(np.array([transform @ (33, 23)]), crs, "EPSG:4326"), len(shapes), axis=0)
    true = pyproj.Geod(ellps="WGS84").inv(*person.T, columns["longitude"], columns["latitude"])[2].clip(max=50)
    assert ((columns["hazard_m"] <= true) & (columns["hazard_m"] > true * 0.99 - 0.6)).all()


def test_a_spot_needs_room_and_one_pixel_spoils_it(tmp_path):
    ids = np.full((300, 300), ROOF)
    ids[60:240, 60:240] = GRASS
    cover = write_cover(tmp_path / "cover.tif", ids)
    assert [len(land(cover, radius=radius)[0]) for radius in (4, 4.6)] == [1, 0]
    ids[151, 149] = PERSON
    assert not len(land(write_cover(cover, ids), radius=4)[0])


def test_own_class_names(tmp_path):
    cover = write_cover(tmp_path / "cover.tif", np.full((100, 100), FIELD))
    assert not len(land(cover)[0])
    assert set(land(cover, clear=["sports_field"])[1]["class"]) == {"Sports field"}
    for options, message in (
        ({"clear": ["lawn"]}, "no class 'lawn'"),
        ({"clear": ["roof"]}, "is a roof"),
        ({"clear": ["grass"], "avoid": ["grass"]}, "to be avoided"),
        ({"radius": 0}, "--radius"),
    ):
        with pytest.raises(OverlensError, match=message):
            land(cover, **options)
    unnamed = Scene(np.full((1, 100, 100), 7, dtype=np.uint8), FINE).save(tmp_path / "unnamed.tif")
    with pytest.raises(OverlensError, match="--clear some of: 7"):
        land(unnamed)
    assert len(land(unnamed, clear=["7"])[0])


def test_uncertain_pixels_are_not_clear_by_default(tmp_path):
    model, cover = write_colour_model(tmp_path / "m.onnx"), tmp_path / "cover.tif"
    scene = scene_of(np.ones((128, 256), dtype=int))
    scene.pixels[0, :, 128:] = 195  # almost as red as it is green
    scene = scene.save(tmp_path / "scene.tif")
    assert landcover(scene, cover, model=model)["classes"]["grass"]["share"] == 1
    assert not covered(land(cover)[0], (128, 256))[:, 128:].any()

    landcover(scene, cover, model=model, confidence=False, overwrite=True)
    with pytest.raises(OverlensError, match="uncertain"):
        land(cover)
    assert covered(land(cover, min_confidence=0)[0], (128, 256))[:, 128:].any()
    with pytest.raises(OverlensError, match="not one band"):
        land(scene)


def test_the_scale_must_be_known(tmp_path):
    model, cover = write_colour_model(tmp_path / "m.onnx"), tmp_path / "cover.tif"
    photo = scene_of(np.ones((128, 128), dtype=int), None, None).save(tmp_path / "photo.png")
    landcover(photo, cover, model=model)
    with pytest.raises(OverlensError, match="--gsd"):
        land(cover)
    assert land(cover, gsd=0.1)[0][0].area == pytest.approx(np.pi * 10**2, rel=0.01)
    landcover(photo, cover, model=model, gsd=0.05, overwrite=True)
    assert land(cover)[0][0].area == pytest.approx(np.pi * 20**2, rel=0.01)


def test_slopes_flat_roofs_and_holes_in_the_dsm_are_not_clear(tmp_path):
    cover = write_cover(tmp_path / "cover.tif", np.full((600, 800), GRASS))
    metres = np.tile(np.float32(100 + (np.arange(800) - 600).clip(0) * 0.05 * np.tan(np.radians(15))), (600, 1))
    metres[100:260, 100:260], metres[400:500, 100:300] = 105, np.nan
    dsm = Scene(metres[None], FINE).save(tmp_path / "dsm.tif")
    used = covered(land(cover, dsm=dsm, count=1000)[0], metres.shape)
    assert used.mean() > 0.2
    assert (metres[used] < 100.2).all()
    assert covered(land(cover, dsm=dsm, count=1000, max_slope=20)[0], metres.shape)[:, 650:].any()


@pytest.mark.parametrize(
    "transform",
    [
        FINE,
        FINE @ Affine.translation(-0.5, -0.5),
        FINE @ Affine.rotation(30, (300, 300)) @ Affine.translation(-150, -150),
    ],
)
def test_one_tall_pixel_of_the_dsm_is_a_hazard(transform, tmp_path):
    cover = write_cover(tmp_path / "cover.tif", np.full((600, 600), GRASS))
    pole = shapely.Point(FINE @ (301.7, 302.7))
    col, row = map(int, ~transform @ (pole.x, pole.y))
    metres = np.full((1, 900, 900), 100, dtype=np.float32)
    metres[0, row, col] = 102.5
    dsm = Scene(metres, transform).save(tmp_path / "dsm.tif")
    assert not len(land(cover, dsm=dsm, radius=10)[0])
    shapes, columns = land(cover, dsm=dsm, radius=4)
    short = shapely.distance(shapely.centroid(shapes), pole) - columns["hazard_m"]
    assert len(shapes)
    assert ((short > -0.05) & (short < 0.7)).all()


def test_pixels_must_be_small_beside_the_radius(tmp_path):
    cover = write_cover(tmp_path / "cover.tif", np.full((20, 20), GRASS), FINE @ Affine.scale(20))
    assert len(land(cover, radius=2.1)[0])
    with pytest.raises(OverlensError, match="too coarse"):
        land(cover, radius=1.9)


@pytest.mark.parametrize("name", ["Built up", "builtup_area", "Houses"])
def test_other_names_for_roofs_are_refused(name):
    with pytest.raises(OverlensError, match="is a roof"):
        rate_classes({0: name}, [name], None, "cover.tif")


def test_a_note_names_the_hazards_that_the_map_cannot_show(tmp_path):
    cover = write_cover(tmp_path / "cover.tif", np.full((100, 100), GRASS))
    assert "named for vehicles or water," in " ".join(landing(cover, tmp_path / "spots.gpkg", radius=1)["notes"])
