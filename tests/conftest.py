import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from clusters import Processes
from five_tasks import Runs
from hypothesis import settings
from support import MAGENTA, Scene, read_layer, write_brightness_model, write_magenta_model, write_vectors

import overlens
from overlens.synthesis.sample import write_town

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("OVERLENS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the real data is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A real Dask scheduler at `cluster.address`, with two workers of one thread."""
    pytest.importorskip("distributed")
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        yield processes.wait()


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return Runs(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """A folder with a rendered scene and its true footprints."""
    folder = tmp_path_factory.mktemp("town")
    write_town(folder / "town.tif", folder / "truth.gpkg", side=240, seed=3)
    return folder


@pytest.fixture(scope="session")
def town_scene(town):
    with rasterio.open(town / "town.tif") as file:
        return Scene(file.read(), file.transform, file.crs)


@pytest.fixture(scope="session")
def bright(tmp_path_factory):
    """A model that calls every bright pixel a building, so that the right answer is known exactly."""
    return write_brightness_model(tmp_path_factory.mktemp("model") / "bright.onnx")


@pytest.fixture(scope="session")
def disaster(tmp_path_factory, town, town_scene):
    """The town before and after every third roof turns magenta, and a model that calls just those destroyed."""
    folder = tmp_path_factory.mktemp("disaster")
    shapes, _ = read_layer(town / "truth.gpkg")
    grades = np.where(np.arange(len(shapes)) % 3, "no-damage", "destroyed").tolist()
    after = town_scene.coloured(shapes[::3], MAGENTA)
    return SimpleNamespace(
        folder=folder,
        crs=town_scene.crs.to_wkt(),
        shapes=shapes,
        grades=grades,
        before=town_scene,
        after=after,
        pre=town_scene.save(folder / "pre.tif"),
        post=after.save(folder / "post.tif"),
        footprints=write_vectors(folder / "graded.gpkg", shapes, town_scene.crs, {"damage": grades}),
        model=write_magenta_model(folder / "magenta.onnx"),
    )


@pytest.fixture
def assess(disaster, tmp_path):
    """Run `damage` on the disaster with some inputs changed, and return the summary, the shapes and the columns."""

    def run(output="out.gpkg", **changes):
        inputs = {name: getattr(disaster, name) for name in ("pre", "post", "footprints", "model")} | changes
        summary = overlens.damage(output=tmp_path / output, overwrite=True, **inputs)
        return summary, *read_layer(tmp_path / output)

    return run
