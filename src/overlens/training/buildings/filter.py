"""Fit the trees that turn a candidate's features into its chance of being right."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from overlens.arrays import Floats, Mask
from overlens.models.forest import DEPTH, FORKS, Forest
from overlens.scoring.counts import Counts
from overlens.tasks.buildings.traits import FEATURES

_FOLDS = 3
_TREES, _RATE = 100, 0.08
_LEAST_OF_EACH = 30  # right and wrong candidates
_MOST_LOSS = 0.005  # in F1, for a calibrated score


class Judged(NamedTuple):
    """The candidates of one place."""

    features: Floats
    right: Mask


class Fitted(NamedTuple):
    forest: Forest
    threshold: float
    counts: Counts  # with each held-out place scored by trees that were fitted without it


def fit_filter(held_out: Sequence[Judged], trained_on: Sequence[Judged], plain: Counts) -> Fitted | None:
    """Return None if there is too little to fit on, or if the `plain` counts, made without a filter, are better.

    Places that the network was `trained_on` help to shape the trees, as the held-out ones alone are too few.
    They flatter the network, so the calibration and the counts rest on held-out places, each out of fold.
    """
    from sklearn.linear_model import LogisticRegression

    features, right = (np.concatenate(part) for part in zip(*held_out, *trained_on, strict=True))
    sizes = [len(place.right) for place in held_out]
    folds = np.full(len(right), -1)
    folds[: sum(sizes)] = np.repeat(np.argsort(np.argsort(sizes, kind="stable")) % _FOLDS, sizes)
    scored = folds >= 0
    if any(_too_few(right[part]) for part in (scored, *(folds != fold for fold in range(_FOLDS)))):
        return None
    log_odds = np.zeros(len(right))
    for held in (folds == fold for fold in np.unique(folds[scored])):
        log_odds[held] = fit_forest(features[~held], right[~held]).log_odds(features[held])
    calibration = LogisticRegression().fit(log_odds[scored, None], right[scored])

    threshold = round(plain.f1 / 2, 2)  # a candidate raises F1 if its chance is over half of F1
    kept = calibration.predict_proba(log_odds[scored, None])[:, 1] >= threshold
    hits = int(right[scored][kept].sum())
    counts = Counts(hits, int(kept.sum()) - hits, plain.tp + plain.fn - hits)
    if counts.f1 < plain.f1 - _MOST_LOSS:
        return None
    return Fitted(fit_forest(features, right, calibration.coef_[0, 0], calibration.intercept_[0]), threshold, counts)


def fit_forest(features: Floats, right: Mask, slope: float = 1, intercept: float = 0) -> Forest:
    """Return trees whose log-odds are multiplied by `slope`, with `intercept` added."""
    from sklearn.ensemble import GradientBoostingClassifier

    boosted = GradientBoostingClassifier(
        n_estimators=_TREES,
        learning_rate=_RATE,
        max_depth=DEPTH,
        min_samples_leaf=_LEAST_OF_EACH,
        subsample=0.5,
        max_features=0.3,
        init="zero",
        random_state=0,
    ).fit(features, right)
    trees = (_filled(estimator.tree_) for estimator in boosted.estimators_[:, 0])
    asked, cuts, leaves = map(np.concatenate, zip(*trees, strict=True))
    leaves = slope * _RATE * leaves + intercept / _TREES
    return Forest(features=FEATURES, asked=asked.tolist(), cuts=cuts.round(6).tolist(), leaves=leaves.round(5).tolist())


def _too_few(right: Mask) -> bool:
    return bool(np.bincount(right, minlength=2).min() < _LEAST_OF_EACH)


def _filled(tree: Any) -> tuple[Floats, Floats, Floats]:
    """Lay out one of scikit-learn's trees as a full one, in which an early leaf is both of its own children."""
    nodes = [0]
    for place in range(FORKS):
        children = [tree.children_left[nodes[place]], tree.children_right[nodes[place]]]
        nodes += [nodes[place]] * 2 if children[0] < 0 else children
    forks, leaves = nodes[:FORKS], nodes[FORKS:]
    return tree.feature[forks].clip(0), tree.threshold[forks], tree.value[leaves, 0, 0]
