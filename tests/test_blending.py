"""GP-GAN blending: the solve, the windows around it, and the training of its network."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve
from support import Scene

import overlens
from overlens.cli.training import in_words
from overlens.errors import ImageryError, ModelError, OverlensError
from overlens.models.lookup import STARTERS
from overlens.synthesis.gaussian_poisson import solve, solve_pyramid
from overlens.synthesis.gpgan import Blender, blend
from overlens.training.blender.data import open_imagery

STORED = Path(__file__).parent / "stored" / "format-1-blender.onnx"
SAND, GRASS = (175, 160, 130), (70, 105, 70)


def ground(colour, shape=(260, 400), seed=0):
    return (colour + np.random.default_rng(seed).normal(0, 3, (*shape, 1))).astype(np.uint8)


def discs(*circles, shape=(260, 400)):
    mask = np.zeros(shape, dtype=np.uint8)
    for x, y, radius in circles:
        cv2.circle(mask, (x, y), radius, 1, cv2.FILLED)
    return mask > 0


@settings(max_examples=15)
@given(rows=st.integers(1, 10), cols=st.integers(1, 10), weight=st.floats(0.01, 10))
def test_the_solve_agrees_with_a_direct_sparse_one(rows, cols, weight):
    rows, cols, rng = 2 * rows, 2 * cols, np.random.default_rng(0)
    shapes = (1, rows, cols - 1), (1, rows - 1, cols), (1, rows, cols)
    across, down, guide = (rng.uniform(-100, 100, shape).astype(np.float32) for shape in shapes)

    def differences(side):
        return sparse.eye(side - 1, side, 1) - sparse.eye(side - 1, side)

    def blur(side):
        return cv2.GaussianBlur(np.eye(side), (3, 1), 0.5, borderType=cv2.BORDER_REFLECT)

    gradient = sparse.vstack(
        [sparse.kron(sparse.eye(rows), differences(cols)), sparse.kron(differences(rows), sparse.eye(cols))]
    )
    colour = weight * sparse.kron(blur(rows), blur(cols))
    wanted = gradient.T @ np.concatenate([across.ravel(), down.ravel()]) + colour @ guide.ravel()
    direct = spsolve((gradient.T @ gradient + colour).tocsc(), wanted)
    np.testing.assert_allclose(solve(across, down, guide, weight).ravel(), direct, atol=0.02)


def test_the_pyramid_loses_no_detail_and_takes_the_guides_colour():
    pasted = np.random.default_rng(0).uniform(-100, 100, (1, 150, 300)).astype(np.float32)
    guide = cv2.resize(
        cv2.resize(pasted[0], (256, 150), interpolation=cv2.INTER_AREA), (128, 128), interpolation=cv2.INTER_AREA
    )
    guide = cv2.resize(guide, (64, 64), interpolation=cv2.INTER_AREA)[None] + 40
    np.testing.assert_allclose(solve_pyramid(pasted, np.ones_like(pasted), guide), pasted + 40, atol=0.05)


@pytest.mark.parametrize(("home", "away"), [(GRASS, SAND), (SAND, GRASS)])
def test_the_ground_blends_in_while_blades_and_shadows_survive(home, away):
    background, source, mask = ground(away), ground(home, seed=1), discs((120, 130, 70), (310, 100, 35))
    source[130, 80:160] = 235
    source[90:94, 90:150] //= 2
    blended = blend(background, source, mask)
    grey = blended.mean(axis=2)
    assert np.abs(blended[discs((310, 100, 30), (120, 170, 20))].mean(axis=0) - away).max() < 5
    assert grey[130, 85:155].min() - np.mean(away) > 0.9 * (235 - max(np.mean(home), np.mean(away)))
    assert np.mean(away) - grey[90:94, 95:145].mean() > 0.9 * min(np.mean(home), np.mean(away)) / 2


def test_only_a_window_changes_and_its_border_does_not_show():
    background, mask = ground(SAND), discs((200, 130, 50))
    source = ground(GRASS, seed=1)
    source[120:140] = 250  # a road, cut off by the mask
    change = Blender(colour_weight=0.01)(background, source, mask).astype(int) - background
    changed = change.any(axis=2)
    assert changed[~mask].any()
    changed[130 - 75 : 130 + 75, 200 - 75 : 200 + 75] = False
    assert not changed.any()
    assert np.abs(np.diff(change[130, :140], axis=0)).max() <= 3


@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 150), st.integers(1, 150)),
    circles=st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100), st.integers(0, 120)), max_size=3),
)
def test_any_mask_works_and_the_source_outside_it_is_not_read(shape, circles):
    background, source, mask = ground(SAND, shape), ground(GRASS, shape, 1), discs(*circles, shape=shape)
    blended = blend(background, source, mask)
    assert (blended.shape, blended.dtype) == (background.shape, np.uint8)
    assert (blended == blend(np.asfortranarray(background), source * mask[..., None], mask)).all()
    assert (background == ground(SAND, shape)).all()
    assert mask.any() or (blended == background).all()


def test_mismatched_arrays_and_other_models_are_refused():
    with pytest.raises(ImageryError, match="all of one size"):
        blend(ground(SAND), ground(GRASS)[1:], discs())
    with pytest.raises(ModelError, match="one for blender is needed"):
        Blender("clouds")


def test_the_starter_is_slim_and_names_its_data_and_its_gain():
    card = overlens.inspect("blender")
    assert (card["task"], card["licence"]) == ("blender", "CC BY 4.0")
    assert all(data["licence"] != "not stated" for data in card["training_data"])
    assert card["scores"]["validation"]["error"] < 0.5 * card["scores"]["validation"]["paste_error"]
    assert (STARTERS / "blender.onnx").stat().st_size < 1.5e6


@pytest.fixture(scope="module")
def photos(tmp_path_factory, town_scene):
    """Four places, each on two dates, and files that must be passed over."""
    folder = tmp_path_factory.mktemp("photos")
    for i, (left, top) in enumerate(((0, 0), (200, 0), (0, 200), (200, 200))):
        pixels = town_scene.pixels[:, top : top + 130, left : left + 130].transpose(1, 2, 0)
        for date, image in (("pre", pixels), ("post", pixels // 2)):
            cv2.imwrite(str(folder / f"{i}_{date}_disaster.png"), image)
    for passed_over in ("masks", "test"):
        (folder / passed_over).mkdir()
        (folder / passed_over / "broken.png").touch()
    return folder


def test_a_stored_blender_runs_and_trains_on(photos, tmp_path):
    (config := tmp_path / "c.toml").write_text("[training]\nbatch = 4\ncritic_steps = 2")
    summary = overlens.train(
        "blender", photos, tmp_path / "m.onnx", steps=3, from_model=STORED, config=config, workers=1
    )
    assert (summary["data"][0]["images"], summary["data"][0]["date_pairs"]) == (8, 4)
    assert summary["validation"]["error"] < 0.7 * summary["validation"]["paste_error"]
    assert "plain paste" in in_words(summary)
    card = overlens.inspect(tmp_path / "m.onnx")
    assert (len(card["training_data"]), card["network"]) == (2, overlens.inspect(STORED)["network"])
    assert "non-commercial" in card["licence"]  # the files are named as xBD's
    for model in (STORED, tmp_path / "m.onnx"):
        blended = Blender(model)(ground(SAND), ground(GRASS), discs((200, 130, 50)))
        assert np.abs(blended[110:150, 180:220].mean(axis=(0, 1)) - SAND).max() < 0.4 * (SAND[0] - GRASS[0])


def test_dates_pair_by_georeference(tmp_path):
    scene = Scene(ground(SAND, (70, 70)).transpose(2, 0, 1))
    for name, each in (("2019", scene), ("2024", scene), ("next door", scene.moved(35, 0))):
        each.save(tmp_path / f"{name}.tif")
    assert [len(dates) for dates in open_imagery(str(tmp_path), None).places] == [2, 1]


def test_unusable_requests_are_refused(photos, tmp_path):
    with pytest.raises(ImageryError, match="holds no imagery"):
        overlens.train("blender", tmp_path, tmp_path / "m.onnx", steps=1)
    cv2.imwrite(str(tmp_path / "small.png"), ground(SAND, (40, 200)))
    with pytest.raises(ImageryError, match="Give larger images"):
        overlens.train("blender", tmp_path, tmp_path / "m.onnx", steps=1, from_model=STORED, workers=1)
    with pytest.raises(ModelError, match="is a blender"):
        overlens.evaluate(STORED, photos)
    with pytest.raises(OverlensError, match="is a blender"):
        overlens.quantise(STORED, photos, tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_the_critic_learns_to_tell_pastes_from_photos():
    import torch

    from overlens.training.blender.network import build_critic
    from overlens.training.blender.objective import Objective
    from overlens.training.blender.pairs import Batch

    torch.manual_seed(0)
    photos = np.random.default_rng(0).normal(0, 0.1, (4, 3, 64, 64)).astype(np.float32)
    pastes = photos + np.float32(0.5) * discs((32, 32, 20), shape=(64, 64))
    critic = build_critic((4,) * 5)
    objective = Objective(critic, adversarial=0.001, critic_batch=4)
    objective(torch.from_numpy, [Batch(pastes, photos) for _ in range(25)], 0)
    assert critic(torch.from_numpy(pastes)).mean() > critic(torch.from_numpy(photos)).mean()
    assert max(weights.abs().max() for weights in critic.parameters()) <= 0.01
