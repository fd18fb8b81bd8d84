import csv
import json
import re

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import command, write_vectors

import overlens
from overlens.labels.names import GRADES
from overlens.review.intervals import stratified_shares
from overlens.review.result import Predictions
from overlens.review.sample import draw_sample, next_in_sample
from overlens.review.store import Reviews
from overlens.review.totals import tally


def population(count):
    """True grades, and a model that is right four times in five and knows roughly when."""
    rng = np.random.default_rng(0)
    truth, scores = rng.choice(4, count, p=(0.7, 0.2, 0.08, 0.02)), rng.uniform(0.6, 1, count)
    return truth, np.where(rng.random(count) < scores, truth, rng.permutation(truth)), scores


TRUTH, CHOSEN, SCORES = population(600)
HIDDEN = 20


@pytest.fixture
def reviews(tmp_path):
    x, y = 20 * np.array(np.divmod(np.arange(len(TRUTH) + HIDDEN), 25)) + [[500_000], [5_000_000]]
    columns = {"damage": [GRADES[n] for n in CHOSEN] + ["not-observed"] * HIDDEN, "score": [*SCORES, *[None] * HIDDEN]}
    return Reviews(write_vectors(tmp_path / "a.gpkg", shapely.box(x, y, x + 9, y + 9), columns=columns))


def judge(reviews, rows, **details):
    reviews.record_all({"action": "regrade", "feature": row, "label": GRADES[TRUTH[row]], **details} for row in rows)


def figures(reviews, **options):
    return [(t["estimate"], t["low"], t["high"]) for t in overlens.estimate(reviews, **options)["totals"]]


def test_intervals_cover_the_truth_and_beat_plain_sampling():
    (truth, chosen, scores), rng, outcomes = population(3000), np.random.default_rng(1), []
    shares = np.bincount(truth) / len(truth)
    for _ in range(400):
        rows, strata = draw_sample(chosen, scores, rng)
        sizes = np.bincount(strata)
        outcomes.append(stratified_shares(sizes, tally(strata[:200], truth[rows[:200]], (len(sizes), 4))))
    estimate, low, high = np.swapaxes(outcomes, 0, 1)
    plain = stratified_shares(np.array([len(truth)]), 200 * shares[None])
    assert estimate.mean(axis=0) == pytest.approx(shares, abs=0.003)
    assert (((low <= shares) & (shares <= high)).mean(axis=0) > 0.92).all()
    assert ((high - low).mean(axis=0) < plain.high - plain.low).all()


@given(arrays(int, (3, 3), elements=st.integers(0, 20)), arrays(int, 3, elements=st.integers(0, 10**6)))
def test_an_interval_holds_its_estimate(counts, unsampled):
    counts[:, 0] += 1
    estimate, low, high = stratified_shares(counts.sum(axis=1) + unsampled, counts)
    assert estimate.sum() == pytest.approx(1)
    assert (np.diff([np.zeros(3), low, estimate, high, np.ones(3)], axis=0) >= -1e-9).all()


@given(arrays(int, st.integers(0, 80), elements=st.integers(-1, 9)))
def test_the_sample_is_every_observed_row_and_starts_with_each_stratum(chosen):
    rows, strata = draw_sample(chosen, np.linspace(0, 1, len(chosen)), np.random.default_rng(0))
    assert sorted(rows) == np.flatnonzero(chosen >= 0).tolist()
    assert set(strata[: len(set(strata))]) == set(strata)


def test_neither_the_queue_nor_a_refit_moves_the_estimate(reviews):
    judge(reviews, np.flatnonzero(TRUTH != CHOSEN)[::2].tolist())
    assert figures(reviews)[0] == (None, None, None)
    judge(reviews, next_in_sample(reviews, 60), sample=True)
    first, coming = figures(reviews), next_in_sample(reviews, 5)
    judge(reviews, coming)
    chosen = np.where(reviews.predictions().chosen < 0, -1, 3)
    reviews.keep_predictions(Predictions.of(GRADES, chosen, np.full((len(chosen), 4), 0.25)))
    assert (figures(reviews), next_in_sample(reviews, 5)) == (first, coming)
    judge(reviews, coming[1:], sample=True)
    assert figures(reviews) == first
    assert "until item 61" in overlens.estimate(reviews)["notes"][-1]


def test_the_reviews_asked_for_reach_the_width_and_a_census_is_exact(reviews):
    judge(reviews, next_in_sample(reviews, 80), sample=True)
    judge(reviews, next_in_sample(reviews, overlens.estimate(reviews, width=0.06)["more_reviews"]), sample=True)
    assert overlens.estimate(reviews)["width"] == pytest.approx(0.06, rel=0.2)
    judge(reviews, next_in_sample(reviews, len(TRUTH)), sample=True)
    assert figures(reviews)[:4] == [(count,) * 3 for count in np.bincount(TRUTH)]
    assert (overlens.estimate(reviews)["more_reviews"], next_in_sample(reviews)) == (0, [])


def test_a_sample_goes_through_a_spreadsheet(reviews, tmp_path):
    sheet, rows = tmp_path / "sample.csv", next_in_sample(reviews, 30)
    overlens.estimate(reviews, sample=sheet, count=30)
    with sheet.open(newline="") as file:
        items = list(csv.DictReader(file))

    def fill(verdicts):
        with sheet.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list(items[0]), delimiter=";")
            writer.writeheader()
            writer.writerows([item | {"verdict": verdict} for item, verdict in zip(items, verdicts, strict=True)][::-1])

    fill(["destroyed"] * 29 + ["distroyed"])
    with pytest.raises(overlens.OverlensError, match=r"Item 30 .* 'distroyed'"):
        overlens.estimate(reviews, reviewed=sheet)
    assert not reviews.since()
    fill([" No Damage"] * 26 + ["major", "Rejected", "unclear", ""])
    done = command("estimate", reviews.path, "--reviewed", sheet, "--json")
    assert (json.loads(done.stdout)["sampled"], "missed" in done.stderr) == (29, True)
    assert [reviews.labels()[row] for row in rows[25:29]] == ["no-damage", "major-damage", None, "not-observed"]
    reviews.record("regrade", rows[0], label="destroyed")
    overlens.estimate(reviews, reviewed=sheet)
    assert reviews.labels()[rows[0]] == "destroyed"


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_the_report_is_one_file_and_keeps_names_as_text(tmp_path):
    name = "<script>alert(1)</script>"
    boxes = [shapely.box(20 * i, 0, 20 * i + 9, 9) for i in range(4)]
    columns = {"class": [name] * 3 + ["not-observed"], "views": [1] * 4}
    reviews = Reviews(write_vectors(tmp_path / "a.gpkg", boxes, None, columns))
    reviews.record("accept", next_in_sample(reviews)[0], sample=True)
    overlens.estimate(reviews, report=tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("&lt;script&gt;", "25.0% of the mapped sites", "missed", '"Map"', "1 to 3"))
    assert not any(text in page for text in ("<script", "http"))
    with pytest.raises(overlens.OverlensError, match="already exists"):
        overlens.estimate(reviews, report=tmp_path / "a.html")


def test_imagery_that_is_named_for_the_report_must_be_there(reviews, tmp_path):
    with pytest.raises(overlens.OverlensError, match=r"absent\.tif"):
        overlens.estimate(reviews, report=tmp_path / "a.html", scenes=tmp_path / "absent.tif")


def test_an_empty_result_has_nothing_to_estimate(tmp_path):
    path = write_vectors(tmp_path / "a.gpkg", np.empty(0, dtype=object))
    summary = overlens.estimate(path, report=tmp_path / "a.html")
    assert (summary["observed"], summary["width"], summary["more_reviews"]) == (0, None, 0)


def test_a_corrected_layer_is_not_sampled_where_it_was_corrected(reviews, tmp_path):
    overlens.estimate(reviews, sample=tmp_path / "sample.csv", count=1)
    judge(reviews, first := next_in_sample(reviews, 60), sample=True)
    overlens.export(reviews, tmp_path / "b.gpkg")
    assert len(set(next_in_sample(Reviews(tmp_path / "b.gpkg"), 60)) & set(first)) < 15  # by chance, 6

    sheet = (tmp_path / "sample.csv").read_text()
    (tmp_path / "sample.csv").write_text(re.sub(r'(\)","?1"?,)("")?', r"\1destroyed", sheet))
    with pytest.raises(overlens.OverlensError, match="not from the sample"):
        overlens.estimate(tmp_path / "b.gpkg", reviewed=tmp_path / "sample.csv")
