"""`evaluate` on a cluster, and on a device."""

import pytest
from five_tasks import STORED
from support import write_vectors

import overlens
from overlens.errors import OverlensError
from overlens.models.runtime import read_card


@pytest.fixture(params=["buildings", "damage", "objects", "landcover", "classify"])
def case(request, tmp_path, disaster, bright):
    """A model, labelled data for it, and further options."""
    if (task := request.param) == "damage":
        return disaster.model, disaster.folder, {"localiser": bright, "complete": True}
    model = bright if task == "buildings" else STORED / f"format-1-{task}.onnx"
    classes = [read_card(str(model), task).classes[0]] * len(disaster.shapes)
    disaster.before.save(tmp_path / "scene.tif")
    write_vectors(tmp_path / "labels.gpkg", disaster.shapes, disaster.crs, {"class": classes})
    return model, tmp_path, {}


def test_a_cluster_gives_the_same_figures(case, cluster):
    model, data, options = case
    here = overlens.evaluate(model, data, workers=1, **options)
    assert overlens.evaluate(model, data, cluster=cluster.address, **options) == here


def test_a_gpu_that_is_absent_is_an_error(case):
    if "CUDAExecutionProvider" in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("this machine may have a GPU")
    model, data, options = case
    with pytest.raises(OverlensError, match="cuda"):
        overlens.evaluate(model, data, device="cuda", **options)
