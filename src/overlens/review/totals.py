"""Totals for a whole result, from the verdicts on its sample."""

from bisect import bisect_left
from typing import Any

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.colours import REJECTED
from overlens.labels.names import NOT_OBSERVED
from overlens.review.intervals import stratified_shares
from overlens.review.sample import Sample, judged, sample_of
from overlens.review.store import Reviews

UNCLEAR = "unclear"

# Until the sample says otherwise, the map is taken to be this often right, with the weight of this many verdicts.
_PRESUMED_RIGHT, _PRESUMED_VERDICTS = 0.7, 2


def tally(strata: Ids, outcomes: Ids, shape: tuple[int, int]) -> Floats:
    return np.bincount(strata.astype(int) * shape[1] + outcomes, minlength=shape[0] * shape[1]).reshape(shape)


def estimate_totals(reviews: Reviews, width: float) -> dict[str, Any]:
    """Return the figures of `overlens.estimate`."""
    shown, sample, labels = reviews.predictions(), sample_of(reviews, keep=False), reviews.labels()
    done = judged(reviews, sample)
    length = len(done) if done.all() else int(done.argmin())
    verdicts = [_outcome(labels[row]) for row in sample.rows[:length].tolist()]
    added = [r for r in reviews.current().values() if r.feature < 0 and not r.rejected]

    mapped = shown.labels(sample.rows)
    corrected = np.isin(sample.rows, list(labels))
    mapped[corrected] = [_outcome(labels[row]) for row in sample.rows[corrected].tolist()]
    others = sorted({*verdicts, *mapped[corrected]} - {REJECTED, UNCLEAR})
    names = list(dict.fromkeys([*shown.classes, *others, REJECTED, UNCLEAR]))
    sizes, observed = np.bincount(sample.strata), len(sample.rows)
    counts = tally(sample.strata[:length], np.array(list(map(names.index, verdicts)), int), (len(sizes), len(names)))

    totals: list[dict[str, Any]] = [
        {"name": name, "mapped": int((mapped == name).sum()), "estimate": None, "low": None, "high": None}
        for name in names
    ]
    widest = None
    if observed and length >= len(sizes):
        shares = stratified_shares(sizes, counts)
        widest = round(float((shares.high - shares.low).max()), 4)
        for total, figures in zip(totals, (np.array(shares).T * observed).round().astype(int).tolist(), strict=True):
            total |= dict(zip(shares._fields, figures, strict=True))
    reached = not observed or (widest is not None and widest <= width)
    predicted = tally(sample.strata, shown.chosen[sample.rows], (len(sizes), len(names)))
    return {
        "task": reviews.result.task,
        "features": len(shown.chosen),
        "observed": observed,
        "not_observed": len(shown.chosen) - observed,
        "added": len(added),
        "sampled": length,
        "out_of_turn": int(done[length:].sum()),
        "strata": len(sizes),
        "totals": totals,
        "width": widest,
        "wanted_width": width,
        "more_reviews": 0 if reached else _length_for(width, sample, counts, predicted) - length,
    }


def _length_for(width: float, sample: Sample, counts: Floats, predicted: Floats) -> int:
    """Return how long the sample must be for every interval to be this narrow, if verdicts go on as they have."""
    sizes = predicted.sum(axis=1)
    presumed = _PRESUMED_RIGHT * predicted / sizes[:, None] + (1 - _PRESUMED_RIGHT) / counts.shape[1]
    rates = counts + _PRESUMED_VERDICTS * presumed
    rates /= rates.sum(axis=1, keepdims=True)

    def enough(length: int) -> bool:
        more = np.bincount(sample.strata[:length], minlength=len(sizes)) - counts.sum(axis=1)
        shares = stratified_shares(sizes, counts + more[:, None] * rates)
        return bool((shares.high - shares.low).max() <= width)

    lengths = range(max(int(counts.sum()) + 1, len(sizes)), len(sample.rows))
    return lengths.start + bisect_left(lengths, True, key=enough)


def _outcome(label: str | None) -> str:
    return REJECTED if label is None else UNCLEAR if label == NOT_OBSERVED else label
