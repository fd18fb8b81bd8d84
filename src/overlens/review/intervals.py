"""Shares of a population, with 95% intervals, from a stratified random sample."""

from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids

_Z = 1.96
_HALVINGS = 24
_LOG_PULLS = (0.0, 25.0)


class Shares(NamedTuple):
    """A value for each outcome."""

    estimate: Floats
    low: Floats
    high: Floats


def stratified_shares(sizes: Ids, counts: Floats) -> Shares:
    """`counts` is (strata, outcomes), with something in every stratum; `sizes` are the strata's.

    The interval is Wilson's, widened to strata: the totals that a score test would not reject. Unlike estimate ± 2
    standard errors, it allows for a rare outcome in a large stratum whose sample happens to have none.

    >>> [share.round(3).tolist() for share in stratified_shares(np.array([10**9]), np.array([[0, 20]]))]
    [[0.0, 1.0], [0.0, 0.839], [0.161, 1.0]]
    """
    sampled = counts.sum(axis=1, keepdims=True)
    weights, seen = sizes / sizes.sum(), counts / sampled
    # A stratum's variance for a share of 1/2, times four. It is drawn without replacement.
    noise = (sizes[:, None] - sampled).clip(0) / (sizes[:, None] - 1).clip(1) / sampled
    low, rest = np.split(_lowest(weights, np.hstack([seen, 1 - seen]), noise), 2)
    # What was seen is certain.
    found, others = counts.sum(axis=0) / sizes.sum(), (sampled - counts).sum(axis=0) / sizes.sum()
    return Shares(weights @ seen, np.maximum(low, found), 1 - np.maximum(rest, others))


def _lowest(weights: Floats, seen: Floats, noise: Floats) -> Floats:
    """Pull each stratum's share down, as is likeliest under a lower total, until the score statistic reaches Z²."""
    estimate = total = weights @ seen
    low, high = (np.full(len(estimate), end) for end in _LOG_PULLS)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        pull = np.exp(middle) * weights[:, None] * noise
        total = weights @ (2 * seen / (1 + pull + np.sqrt((1 - pull) ** 2 + 4 * pull * (1 - seen))))
        rejected = np.exp(middle) * (estimate - total) > _Z**2
        low, high = np.where(rejected, low, middle), np.where(rejected, middle, high)
    return np.asarray(total)
