import os
from pathlib import Path

import pytest
import rasterio
from hypothesis import settings
from support import Scene, write_brightness_model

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
