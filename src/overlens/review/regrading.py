"""Regrade a scene from a few labels: by each embedding and, where the labels bear it out, by the surroundings."""

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.review.fitting import (
    directions,
    evidence,
    fit_head,
    likeliest_change,
    lots_of,
    softmax,
    spread_sample,
    through,
)
from overlens.review.surroundings import Surroundings

# How far a logit is expected to move: with the neighbours' mean embedding, as a multiple of what the building's own
# moves it, and with the place alone, as a standard deviation.
NEIGHBOURLY, _LOCAL = 2, 2
_MOST_LABELS, _MOST_ANCHORS = 5000, 200
_LEAST_EVIDENCE = -1  # as log odds: patches are the rule, so they get the benefit of the doubt
_TAUGHT = 1000  # rows


def refit_scene(
    embeddings: Floats, head: Floats, around: Surroundings | None, known: Ids, labels: Ids, rows: Ids
) -> tuple[Floats, Floats | None]:
    """Return a new head, given the labels of the `known` rows, and the `local_probabilities` of `rows`.

    A head knows nothing of place, so it can be used anywhere. It learns from the local grades as well as the labels.
    """
    if not len(known):
        return head, None
    ways = directions(embeddings, rows, head)
    if (local := local_probabilities(embeddings, head, ways, around, known, labels, rows)) is not None:
        taught = spread_sample(np.flatnonzero(~np.isin(rows, known)), _TAUGHT)
        known, labels = np.append(known, rows[taught]), np.append(labels, local[taught].argmax(axis=1))
    return fit_head(head, ways, embeddings[known], labels), local


def local_probabilities(
    embeddings: Floats, head: Floats, ways: Floats, around: Surroundings | None, known: Ids, labels: Ids, rows: Ids
) -> Floats | None:
    """Regrade `rows` by their own embeddings, their neighbours' and their places, given the labels of `known` rows.

    Return None if the labels are likelier without the surroundings. `ways` are as for `fit_head`.
    """
    if around is None or not len(known):
        return None
    some = spread_sample(np.arange(len(known)), _MOST_LABELS)
    known, labels, anchors = known[some], labels[some], spread_sample(known, _MOST_ANCHORS)
    # A Gaussian process over the map, written as a linear layer on the closeness to some reviewed buildings.
    variances, axes = np.linalg.eigh(around.closeness(anchors, anchors).astype(float))
    by_place = _LOCAL * axes / np.sqrt(variances.clip(1e-3))
    by_neighbours = NEIGHBOURLY * ways[:, :-1]  # without the shift that is common to all

    start, own = through(embeddings[known], head), through(embeddings[known], ways)
    nearby = through(around.mean(embeddings, known), by_neighbours)
    inputs = np.hstack([own, nearby, around.closeness(known, anchors) @ by_place])
    change = likeliest_change(start, inputs, labels)
    plain = evidence(start, own, labels, likeliest_change(start, own, labels))
    if evidence(start, inputs, labels, change) - plain < _LEAST_EVIDENCE:
        return None

    of_own, of_nearby, of_place = np.split(change, np.cumsum([own.shape[1], nearby.shape[1]]))
    head, pulls = head + ways @ of_own, by_place @ of_place
    # The layer is linear, so the neighbours' few logits can be averaged in place of their embeddings.
    votes = through(embeddings, (by_neighbours @ of_nearby).astype(np.float32))
    logits = (
        through(embeddings[lot], head) + around.mean(votes, lot) + around.closeness(lot, anchors) @ pulls
        for lot in lots_of(rows)
    )
    return np.concatenate(list(map(softmax, logits)))
