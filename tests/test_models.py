import pickle

import numpy as np
import pytest
from support import CARD, write_brightness_model

import overlens
from overlens.errors import ModelError
from overlens.models.dense import Ensemble, Model
from overlens.models.lookup import STARTERS


@pytest.mark.parametrize("field", CARD)
def test_a_missing_card_field_is_an_error(tmp_path, field):
    with pytest.raises(ModelError, match=f"{field}: Field required"):
        Model(str(write_brightness_model(tmp_path / "m.onnx", **{field: ...})))


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ModelError, match="Upgrade overlens"):
        Model(str(write_brightness_model(tmp_path / "m.onnx", format=3)))


@pytest.mark.parametrize(
    ("name", "message"), [(__file__, "not a readable ONNX"), ("bildings", "one of: starter, blender, buildings")]
)
def test_other_things_are_not_models(name, message):
    with pytest.raises(ModelError, match=message):
        Model(name)


def test_the_starter_is_small_and_names_its_data_and_terms():
    card = overlens.inspect("starter")
    assert "non-commercial" in card["licence"]
    assert all(data["licence"] != "not stated" for data in card["training_data"])
    assert (card["gsd"]["finest"], card["gsd"]["coarsest"]) == (0.3, 0.6)
    assert sum(path.stat().st_size for path in STARTERS.iterdir()) < 30e6


@pytest.mark.parametrize(("name", "terms"), [("objects", "CC BY 4.0"), ("landcover", "Non-commercial")])
def test_the_other_starters_name_their_data_and_terms(name, terms):
    card = overlens.inspect(name)
    assert (card["task"], card["measured"], terms in card["licence"]) == (name, True, True)
    assert all(data["licence"] != "not stated" for data in card["training_data"])


def test_a_model_travels_without_its_file(tmp_path):
    path, pixels = write_brightness_model(tmp_path / "m.onnx"), np.full((16, 16, 3), 200, np.uint8)
    model = Ensemble([str(path)], device="auto")
    expected, sent = model(pixels), pickle.dumps(model)
    assert model.digest != Ensemble([str(path)], flips=True).digest
    path.unlink()
    arrived = pickle.loads(sent)
    arrived.use_threads(2)
    np.testing.assert_allclose(arrived(pixels), expected, atol=1e-3)
    assert (arrived.digest, arrived.device) == (model.digest, model.device)
