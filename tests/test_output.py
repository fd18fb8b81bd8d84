import csv
import json

import numpy as np
import pyarrow.parquet
import pyogrio
import pytest
import shapely
from support import HALF_METRE, UTM, agreement, painted, read_layer

import overlens
from overlens.errors import OutputError
from overlens.imagery.ground import apply_affine
from overlens.labels.vectors import read_vectors

HOUSES = np.array([shapely.box(20, 20, 60, 50), shapely.box(100, 100, 200, 200) - shapely.box(130, 130, 170, 170)])
FORMATS = ["gpkg", "geojson", "fgb", "parquet", "shp", "csv", "SHP"]


def read_any(path):
    if path.suffix == ".parquet":
        return read_vectors(path).shapes, pyarrow.parquet.read_table(path).drop_columns("geometry").to_pydict()
    shapes, columns = read_layer(path, UTM)
    return shapes, {name: values for name, values in columns.items() if name != "WKT"}


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_holds_the_shapes_and_columns(tmp_path, bright, suffix):
    output = tmp_path / "résultat 1" / f"maisons é.{suffix}"
    overlens.buildings(painted(HOUSES).save(tmp_path / "scène.tif"), output, model=bright)
    shapes, columns = read_any(output)
    assert agreement(shapes, apply_affine(HOUSES, HALF_METRE), 0.95) == 1
    assert list(columns) == ["score", "image", "area_m2", "class"]
    assert (set(columns["image"]), set(columns["class"])) == ({"scène.tif"}, {"building"})
    assert {path.stem for path in output.parent.iterdir()} == {"maisons é"}


@pytest.mark.parametrize("suffix", FORMATS)
def test_no_buildings_is_a_valid_empty_file(tmp_path, bright, suffix):
    summary = overlens.buildings(painted([]).save(tmp_path / "a.tif"), tmp_path / f"a.{suffix}", model=bright)
    assert summary["buildings"] == len(read_any(tmp_path / f"a.{suffix}")[0]) == 0


def test_results_are_in_the_scenes_crs_but_geojson_in_wgs84(tmp_path, bright):
    scene = painted(HOUSES).save(tmp_path / "a.tif")
    for suffix in ("gpkg", "parquet", "geojson"):
        overlens.buildings(scene, tmp_path / f"a.{suffix}", model=bright)
    assert (
        pyogrio.read_info(tmp_path / "a.gpkg", layer=0)["crs"] == overlens.inspect(tmp_path / "a.parquet")["crs"] == UTM
    )
    feature = json.loads((tmp_path / "a.geojson").read_bytes())["features"][0]
    assert feature["geometry"]["coordinates"][0][0] == pytest.approx([15, 45.153], abs=0.001)


@pytest.mark.parametrize(("existing", "output"), [("a.gpkg", "a.gpkg"), ("a.dbf", "a.shp")])
def test_an_existing_file_is_replaced_only_when_asked(tmp_path, bright, existing, output):
    scene = painted(HOUSES).save(tmp_path / "scene.tif")
    (tmp_path / existing).write_text("precious")
    with pytest.raises(OutputError, match="--overwrite"):
        overlens.buildings(scene, tmp_path / output, model=bright)
    assert (tmp_path / existing).read_text() == "precious"
    overlens.buildings(scene, tmp_path / output, model=bright, overwrite=True)
    assert len(read_layer(tmp_path / output)[0]) == 2


def test_a_shapefile_never_replaces_the_scenes_own_prj(tmp_path, bright):
    scene = painted(HOUSES).save(tmp_path / "a.png")
    (tmp_path / "a.prj").write_text("the scene's")
    with pytest.raises(OutputError, match="part of the input"):
        overlens.buildings(scene, tmp_path / "a.shp", model=bright, overwrite=True)


def test_a_file_that_appears_during_the_run_is_kept(tmp_path, bright):
    output = tmp_path / "a.gpkg"
    with pytest.raises(OutputError, match="already exists"):
        overlens.buildings(
            painted(HOUSES).save(tmp_path / "a.tif"),
            output,
            model=bright,
            progress=lambda *_: output.write_text("precious"),
        )
    assert output.read_text() == "precious"


def test_an_interrupted_run_keeps_the_old_output(tmp_path, bright):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    scene, output = painted(HOUSES).save(tmp_path / "a.tif"), tmp_path / "a.gpkg"
    output.write_text("precious")
    with pytest.raises(KeyboardInterrupt):
        overlens.buildings(scene, output, model=bright, tile=64, overwrite=True, progress=interrupt)
    assert output.read_text() == "precious"
    assert sorted(tmp_path.iterdir()) == [tmp_path / ".a.gpkg.overlens", output, scene]


def test_a_file_name_cannot_become_a_formula(tmp_path, bright):
    overlens.buildings(painted(HOUSES).save(tmp_path / "=1+1.tif"), tmp_path / "a.csv", model=bright)
    assert {row["image"] for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())} == {"'=1+1.tif"}


def test_an_unknown_format_is_refused_before_any_work(tmp_path):
    with pytest.raises(OutputError, match=r"\.gpkg"):
        overlens.buildings("missing.tif", tmp_path / "a.xlsx")
