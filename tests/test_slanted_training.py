"""Looks, offsets, flips, teachers and the filter."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.ensemble import GradientBoostingClassifier
from support import HALF_METRE, agreement, find, painted, write_brightness_model, write_vectors
from test_training import QUICK, examples_of, train

import overlens
from overlens.api.quantise import _samples
from overlens.errors import ModelError, OverlensError
from overlens.imagery.ground import apply_affine
from overlens.imagery.look import LEAN, Look
from overlens.imagery.source import open_source
from overlens.labels.layouts import open_datasets
from overlens.labels.spacenet_csv import SpaceNetSubmission
from overlens.models.dense import Ensemble, Model
from overlens.models.forest import Forest
from overlens.scoring.counts import Counts
from overlens.tasks.buildings.targets import MAX_OFFSET_PX
from overlens.tasks.buildings.traits import FEATURES
from overlens.training import checkpoints
from overlens.training.buildings.crops import Cropper
from overlens.training.buildings.filter import Judged, fit_filter, fit_forest
from overlens.training.buildings.teachers import Teachers
from overlens.training.buildings.validation import Validation
from overlens.training.run import Run
from overlens.training.split import draw_shares

STORED = Path(__file__).parent / "stored" / "format-2.onnx"
HOUSES = np.array([shapely.box(x, y, x + 40, y + 25) for x in (20, 110, 190) for y in (30, 110, 190)])
EASTWARD = Look(30, 90)


@pytest.fixture
def leaning(tmp_path):
    """A folder whose roofs are seen 3 m east of their bases."""
    painted(HOUSES).save(tmp_path / "data" / "a.tif")
    bases = apply_affine(shapely.transform(HOUSES, lambda points: points - (6, 0)), HALF_METRE)
    offsets = {"roof_east": [3.0] * len(HOUSES), "roof_north": [0.0] * len(HOUSES)}
    write_vectors(tmp_path / "data" / "a.gpkg", bases, columns=offsets)
    return tmp_path / "data", bases


@pytest.mark.parametrize("slanted", [0, 1])
def test_turns_flips_and_slanting_carry_the_look_and_the_offsets_along(tmp_path, leaning, slanted):
    examples, leans = examples_of(leaning[0], tmp_path), []

    def as_input(pixels, lean):
        leans.append(lean)
        return pixels[..., 0]

    samples = [example.sample._replace(lean=np.array(EASTWARD.lean)) for example in examples]
    cropper = Cropper(128, 24, (0.3, 0.6), as_input, slanted=slanted)
    batch = cropper.draw(samples, draw_shares(examples, 0.7), np.random.default_rng(0))
    told = [(lean, targets) for lean, targets in zip(leans, batch.targets, strict=True) if lean.any()]
    assert 12 < len(told) < 24
    for lean, targets in told:
        offset = (2 * np.nanmean(targets[4:], axis=(1, 2)) - 1) * MAX_OFFSET_PX
        assert offset @ lean / np.hypot(*offset) / np.hypot(*lean) < -0.8
    assert np.median(batch.images[batch.targets[:, 0] > 0]) > 200


def test_offsets_are_learnt_and_put_footprints_at_the_base(tmp_path, leaning):
    folder, bases = leaning
    summary = train(folder, tmp_path, QUICK + "colour = 0\n", steps=2, from_model=STORED, look=EASTWARD)
    assert (summary["look"], summary["offsets"]) == (True, True)
    for model in (STORED, tmp_path / "m.onnx"):
        for flips in (False, True):
            found = find(folder / "a.tif", tmp_path, model=model, look=EASTWARD, flips=flips)[0]
            assert agreement(bases, found, iou=0.8) == 1
    assert agreement(bases, find(folder / "a.tif", tmp_path, model=STORED, look=(30, 270))[0], iou=0.8) == 0


def test_a_model_that_takes_the_look_says_when_it_has_none(tmp_path, leaning):
    summary = overlens.buildings(leaning[0] / "a.tif", tmp_path / "a.gpkg", model=STORED)
    assert "give --look" in summary["notes"][0]


def test_int8_takes_its_ranges_with_the_look(tmp_path, leaning):
    (data,) = open_datasets([str(leaning[0])], look=EASTWARD)
    (sample,) = _samples(data.scenes, Model(str(STORED)).card, tmp_path, 1)
    np.testing.assert_allclose(sample[3:, 0, 0], EASTWARD.lean, atol=1e-6)


def test_a_submission_leaves_out_the_query_of_a_url(tmp_path, leaning):
    chip = replace(open_source(str(leaning[0] / "a.tif")), path="https://example.org/a.tif?v=1.2&key=secret.x")
    with SpaceNetSubmission(tmp_path / "s.csv", [chip], overwrite=False, inputs=[]).writing():
        pass
    assert (tmp_path / "s.csv").read_text().splitlines()[1].startswith("a,")


def test_a_stored_filter_gives_the_scores(tmp_path, leaning):
    assert Model(str(STORED)).card.filter is not None
    scores = find(leaning[0] / "a.tif", tmp_path, model=STORED, look=EASTWARD)[1]["score"]
    assert len(scores) == len(HOUSES)
    assert ((scores > 0.5) & (scores < 1)).all()


def test_data_without_roofs_drops_the_offsets_and_keeps_the_look(tmp_path, town):
    train(town, tmp_path, steps=1, from_model=STORED)
    card = Model(str(tmp_path / "m.onnx")).card
    assert (card.offsets, card.bands[3:]) == (False, LEAN)


def test_flips_make_the_result_independent_of_the_side_that_is_up(town_scene):
    model, pixels = Ensemble(["starter"], flips=True), town_scene.pixels.transpose(1, 2, 0)[:96, :128]
    np.testing.assert_allclose(model(pixels[::-1], Look(30, 150))[:, ::-1], model(pixels, Look(30, 30)), atol=1e-5)


def test_a_student_learns_from_its_teacher_where_there_are_no_labels_and_takes_on_its_licence(tmp_path):
    painted(HOUSES).save(tmp_path / "data" / "a.tif")
    write_vectors(tmp_path / "data" / "a.gpkg", apply_affine(HOUSES[:1], HALF_METRE))
    teacher = write_brightness_model(tmp_path / "teacher.onnx", licence="the teacher's terms")
    examples = examples_of(tmp_path / "data", tmp_path)
    cropper = Cropper(96, 8, (0.3, 0.6), lambda pixels, _: pixels[..., 0], teacher=Teachers([Model(str(teacher))]))
    batch = cropper.draw([e.sample for e in examples], draw_shares(examples, 0.7), np.random.default_rng(0))
    assert ((batch.taught[:, 0] > 0.5) == (batch.images > 127)).mean() > 0.97

    summary = train(tmp_path / "data", tmp_path, steps=2, from_model=STORED, teachers=teacher)
    assert "the teacher's terms" in summary["licence"]
    coarse = write_brightness_model(tmp_path / "coarse.onnx", gsd={"finest": 5, "coarsest": 10, "assumed": 5})
    with pytest.raises(ModelError, match="other pixel sizes"):
        train(tmp_path / "data", tmp_path, name="n.onnx", steps=1, from_model=STORED, teachers=coarse)
    with pytest.raises(OverlensError, match="--teacher is for buildings"):
        overlens.train("objects", tmp_path / "data", tmp_path / "o.onnx", teachers=teacher)


def test_teachers_may_differ_in_their_windows(tmp_path, bright):
    teachers = Teachers([Model(str(bright)), Model(str(write_brightness_model(tmp_path / "fixed.onnx", window=128)))])
    pixels = painted(HOUSES).pixels.transpose(1, 2, 0)[:96, :96]
    assert ((teachers(pixels, np.zeros(2), np.random.default_rng(0))[0] > 0.5) == (pixels[..., 0] > 127)).all()
    with pytest.raises(ModelError, match="sees 128 px"):
        teachers.require_fit(Model(str(STORED)).card, 160)


def test_the_filter_neither_takes_the_time_for_tuning_nor_starts_too_late(tmp_path, town, monkeypatch):
    ends, fit = [], Run.fit
    monkeypatch.setattr(checkpoints, "_ENOUGH_LABELS", 0)
    monkeypatch.setattr(Run, "fit", lambda run, *rest, **named: ends.append(run.deadline) or fit(run, *rest, **named))
    monkeypatch.setattr(
        Validation, "tuned_thresholds", lambda self, end: ends.append(end + self.seconds) or self._card.thresholds
    )
    monkeypatch.delattr(Validation, "filtered")
    assert not train(town, tmp_path, minutes=0.001, from_model=STORED)["few_labels"]
    assert ends[1] == pytest.approx(ends[0], abs=0.01)


def test_a_missing_library_for_the_filter_is_named_before_training(tmp_path, town, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(OverlensError, match="sklearn"):
        train(town, tmp_path, steps=1)


def candidates(rng, count, flattery=0):
    """Return a place, and each candidate's true chance."""
    features = rng.random((count, len(FEATURES))).astype(np.float32)
    chances = 1 / (1 + np.exp(3 - 4 * features[:, 0] - 2 * features[:, 9] - flattery))
    return Judged(features, rng.random(count) < chances), chances


@settings(max_examples=3)
@given(seed=st.integers(0, 99), count=st.sampled_from([130, 400]))
def test_the_stored_trees_give_what_scikit_learn_does(seed, count):
    place, fitted, fit = candidates(np.random.default_rng(seed), count)[0], [], GradientBoostingClassifier.fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GradientBoostingClassifier, "fit", lambda self, *data: fitted.append(self) or fit(self, *data))
        forest = Forest.model_validate_json(fit_forest(*place).model_dump_json())
    expected = fitted[0].predict_proba(place.features)[:, 1]
    np.testing.assert_allclose(forest.probabilities(place.features), expected, atol=1e-3)


def test_the_filter_is_calibrated_on_held_out_places_though_those_trained_on_flatter():
    rng = np.random.default_rng(0)
    held_out, trained_on = [candidates(rng, 200)[0] for _ in range(4)], [candidates(rng, 1500, flattery=2)[0]]
    hits = sum(int(place.right.sum()) for place in held_out)
    fitted = fit_filter(held_out, trained_on, Counts(hits, 800 - hits, 0))
    fresh, chances = candidates(rng, 2000)
    assert abs(fitted.forest.probabilities(fresh.features).mean() - chances.mean()) < 0.04
    assert fit_filter(held_out, trained_on, Counts(hits, 0, 0)) is None
    assert fit_filter([candidates(rng, 40)[0]], trained_on, Counts(10, 30, 0)) is None


@pytest.mark.parametrize("change", [{"leaves": [0]}, {"asked": [1] * 7}, {"cuts": [float("nan")] * 7}])
def test_broken_trees_are_refused(change):
    whole = {"features": ["body"], "asked": [0] * 7, "cuts": [0] * 7, "leaves": [0] * 8}
    assert Forest(**whole).probabilities(np.zeros((1, 1))) == 0.5
    with pytest.raises(ValidationError):
        Forest.model_validate_json(json.dumps(whole | change))
