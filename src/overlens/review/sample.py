"""The random, stratified sample that estimates rest on."""

import hashlib
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.review.store import Reviews

_MOST_CLASSES = 6  # rarer ones share a stratum
_SPLIT_FROM, _LEAST_ROWS = 0.15, 40  # a class with this share of the features, and this many, is split by score


class Sample(NamedTuple):
    """Every observed row, in an order of which any first part is a stratified random sample."""

    rows: Ids
    strata: Ids  # of each of `rows`

    @property
    def name(self) -> str:
        """It stands for this very order. It starts with a letter, so that a spreadsheet leaves it alone."""
        return "s" + hashlib.sha256(self.rows.astype("<i4").tobytes()).hexdigest()[:12]


def draw_sample(chosen: Ids, scores: Floats, rng: np.random.Generator) -> Sample:
    """Stratify by class and score. Which stratum comes when is fixed beforehand, whatever the verdicts."""
    rows = rng.permutation(np.flatnonzero(chosen >= 0))
    strata = _stratify(chosen[rows], np.nan_to_num(scores[rows], nan=0.5))
    due = np.zeros(len(rows))
    for stratum, size in enumerate(np.bincount(strata)):
        # In proportion to size: to favour doubtful strata loses when a model is sure and wrong, as in a new place.
        due[strata == stratum] = np.arange(size) / size  # each stratum's first comes before any second
    order = np.argsort(due, kind="stable")
    return Sample(rows[order].astype(np.int32), strata[order].astype(np.int8))


def _stratify(chosen: Ids, scores: Floats) -> Ids:
    ranks = np.argsort(np.argsort(-np.bincount(chosen), kind="stable"))
    classes = ranks[chosen].clip(max=_MOST_CLASSES - 1)
    levels = np.zeros(len(chosen), dtype=int)
    for number, size in enumerate(np.bincount(classes)):
        if size >= _LEAST_ROWS:
            parts = min(3, 1 + int(size / len(chosen) / _SPLIT_FROM))
            own = scores[classes == number]
            levels[classes == number] = np.searchsorted(np.quantile(own, np.arange(1, parts) / parts), own)
    return np.asarray(np.unique(3 * classes + levels, return_inverse=True)[1])


def sample_of(reviews: Reviews, *, keep: bool) -> Sample:
    """Return the result's sample. Once it is kept, only a run that observes other shapes changes it."""
    shown = reviews.predictions()
    observed = reviews.result.layout.encode() + np.packbits(shown.chosen >= 0).tobytes()
    key = "s" + hashlib.sha256(observed).hexdigest()[:12]
    if (stored := reviews.arrays("sample", key)) is None:
        # Seeded by the shapes alone, a corrected copy would be sampled just where it was corrected, and look right.
        drawn = draw_sample(shown.chosen, shown.scores, np.random.default_rng(int(reviews.result.version, 16)))
        if not keep:
            return drawn
        reviews.keep_arrays("sample", key, drawn._asdict(), replace=False)
        return sample_of(reviews, keep=False)  # another tab may have been first
    return Sample(**stored)


def judged(reviews: Reviews, sample: Sample) -> Ids:
    """Return which items have a verdict.

    Other reviews are of features that someone chose. To count those where the sample meets them would favour them.
    """
    rows = [row for row, review in reviews.current().items() if review.sampled and (review.label or review.rejected)]
    return np.isin(sample.rows, rows)


def next_in_sample(reviews: Reviews, count: int = 1) -> list[int]:
    """Return the next features of the sample, in order. The first call draws it.

    Record each verdict with `sample=True`, also where the feature has been reviewed before. None may be skipped:
    one that cannot be judged is regraded `not-observed`.
    """
    sample = sample_of(reviews, keep=True)
    return list(sample.rows[~judged(reviews, sample)][:count].tolist())
