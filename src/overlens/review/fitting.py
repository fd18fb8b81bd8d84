"""Fit a classifier's last layer to a few labels. A head is (embedding + 1, classes), with the biases last."""

from collections.abc import Sequence

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.labels.sites import FALSE_DETECTION
from overlens.labels.spelling import class_numbers

_ENOUGH_ROWS = 4000  # to tell how a scene's embeddings vary
_AT_ONCE = 8192
_STEPS = 150
# How far a logit is expected to move in a new place, as standard deviations: for all features alike, with the
# model's own logits, and with everything else that the embedding holds.
_SHIFT, _REMIX, _DETAIL = 2, 1, 3
_WHITENING = 0.3  # from 0, where the embedding's directions count by their variance, to 1, where they count alike


def label_numbers(labels: Sequence[str | None], classes: Sequence[str]) -> Ids:
    """Return each label's class, or -1. None stands for a rejection, which only some models have a class for."""
    return class_numbers([label or FALSE_DETECTION for label in labels], classes)


def spread_sample(rows: Ids, count: int) -> Ids:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows)), dtype=int)]


def directions(embeddings: Floats, rows: Ids, head: Floats | None) -> Floats:
    """Return the ways in which a head may change, as (embedding + 1, n), each at its expected size.

    They are taken from all `rows` of the scene, reviewed or not, so a few labels move what varies in this place.
    """
    sample = embeddings[spread_sample(rows, _ENOUGH_ROWS)].astype(float)
    mean = sample.mean(axis=0)
    sample -= mean
    covariance = sample.T @ sample / len(sample)
    variances, axes = np.linalg.eigh(covariance)
    parts = [(axes * (variances.clip(0) + 1e-3 * variances.mean() + 1e-9) ** (-_WHITENING / 2), _DETAIL)]
    if head is not None:
        parts.append((head[:-1] - head[:-1].mean(axis=1, keepdims=True), _REMIX))
    weights = np.hstack([part * size / np.sqrt(np.sum(covariance @ part * part) + 1e-6) for part, size in parts])
    return np.block([[weights, np.zeros((len(weights), 1))], [-mean @ weights, _SHIFT]])


def fit_head(head: Floats, ways: Floats, embeddings: Floats, labels: Ids) -> Floats:
    """Return the likeliest head given these labels, where it is expected near `head` and to differ by `ways`."""
    return np.asarray(head + ways @ likeliest_change(through(embeddings, head), through(embeddings, ways), labels))


def likeliest_change(start: Floats, inputs: Floats, labels: Ids) -> Floats:
    """Return the weights for which the logits `start + inputs @ weights` fit best, under a standard normal prior."""
    wanted = np.eye(start.shape[1])[labels]
    # The softmax loss never curves more than this (Böhning's bound), so one inverse serves every step.
    step = np.linalg.inv(inputs.T @ inputs / 2 + np.eye(inputs.shape[1]))
    change = ahead = np.zeros((inputs.shape[1], start.shape[1]))
    for i in range(_STEPS):
        moved = ahead - step @ (inputs.T @ (softmax(start + inputs @ ahead) - wanted) + ahead)
        change, ahead = moved, moved + i / (i + 3) * (moved - change)
    return change


def evidence(start: Floats, inputs: Floats, labels: Ids, change: Floats) -> float:
    """Return about the log of how likely the labels were beforehand (Laplace's method), which overfitting lowers."""
    chances = softmax(start + inputs @ change)
    curvatures = (inputs.T * (p * (1 - p)) @ inputs + np.eye(len(change)) for p in chances.T)
    cost = np.sum(change**2) + sum(np.linalg.slogdet(curvature)[1] for curvature in curvatures)
    return float(np.log(chances[np.arange(len(labels)), labels]).sum() - cost / 2)


def probabilities_of(embeddings: Floats, head: Floats) -> Floats:
    return softmax(through(embeddings, head.astype(np.float32)))


def through(embeddings: Floats, layer: Floats) -> Floats:
    return np.concatenate([lot.astype(layer.dtype) @ layer[:-1] + layer[-1] for lot in lots_of(embeddings)])


def lots_of(rows: Floats) -> list[Floats]:
    return np.array_split(rows, 1 + len(rows) // _AT_ONCE)


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
