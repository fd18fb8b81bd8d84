"""Choose what to review next."""

from collections.abc import Iterable, Sequence

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.models.head import HeadFile
from overlens.models.lookup import find_model
from overlens.review.embeddings import read_embeddings
from overlens.review.fitting import directions, fit_head, label_numbers, probabilities_of, spread_sample, through
from overlens.review.regrading import NEIGHBOURLY, local_probabilities
from overlens.review.store import Reviews
from overlens.review.surroundings import Surroundings

_CANDIDATES = 1000
_MOST_PLANNED = 200  # later ones are better chosen once these have labels, and until then go by their scores
_LEAST_DOUBT = 0.05
_LABELS_TO_TRUST = 10  # in a new place the model's own doubt misleads, so it counts only once it has been fitted


def next_to_review(reviews: Reviews, count: int = 20, skipped: Iterable[int] = ()) -> list[int]:
    """Return up to `count` observed features that have no review and are not `skipped`, the most informative first.

    With embeddings, each label informs the choice, so ask again after every ten or so. Without, low scores come first.
    """
    shown, labels = reviews.predictions(), reviews.labels()
    waiting = shown.chosen >= 0
    waiting[[row for row in (*labels, *reviews.current(), *skipped) if 0 <= row < len(waiting)]] = False
    rows, first = np.flatnonzero(waiting), []
    if (origin := reviews.origin()) and (embeddings := read_embeddings(reviews, origin)) is not None:
        model, seen = HeadFile(find_model(origin.model, reviews.result.task)), np.isfinite(embeddings[:, 0])
        known = spread_sample(np.array([row for row in labels if seen[row]], dtype=int), _CANDIDATES)
        numbers = label_numbers([labels[row] for row in known.tolist()], model.card.classes)
        planned, weights = min(count, _MOST_PLANNED), model.card.class_weights
        around = Surroundings.of(reviews.result, np.flatnonzero(seen))
        first = most_informative(embeddings, model.head, weights, rows[seen[rows]], known, numbers, planned, around)
    if len(first) >= count:
        return first
    unsure = rows[np.argsort(shown.scores[rows], kind="stable")[:count]].tolist()
    return list(dict.fromkeys([*first, *unsure]))[:count]


def most_informative(
    embeddings: Floats,
    head: Floats,
    weights: Sequence[float],
    waiting: Ids,
    known: Ids,
    labels: Ids,
    count: int,
    around: Surroundings | None = None,
) -> list[int]:
    """Pick, one by one, the waiting row that brings the most doubtful rows nearest to one with a label.

    `labels` are those of the `known` rows, with -1 for any that is no class of the model.
    """
    if not len(pool := spread_sample(waiting, _CANDIDATES)):
        return []
    rows, fitted = np.concatenate([pool, known]), labels >= 0
    ways, known, labels = directions(embeddings, rows, head), known[fitted], labels[fitted]
    if (chances := local_probabilities(embeddings, head, ways, around, known, labels, pool)) is None:
        chances = probabilities_of(embeddings[pool], fit_head(head, ways, embeddings[known], labels))
    odds = np.sort(chances * weights, axis=1)
    doubt = odds[:, -2] / odds[:, -1] + _LEAST_DOUBT + (_LABELS_TO_TRUST / (1 + len(known))) ** 2

    spread = directions(embeddings, rows, None).astype(np.float32)
    points = through(embeddings[rows], spread)
    if around:
        points = np.hstack([points, NEIGHBOURLY * through(around.mean(embeddings, rows), spread)])
    squares = np.square(points).sum(axis=1)
    distances = np.sqrt((squares[:, None] + squares[: len(pool)] - 2 * points @ points[: len(pool)].T).clip(0))
    among, nearest = distances[: len(pool)], distances[len(pool) :].min(axis=0, initial=distances.max())
    picked: list[int] = []
    for _ in range(min(count, len(pool))):
        left = np.minimum(among, nearest) @ doubt.astype(np.float32)
        left[picked] = np.inf
        picked.append(int(left.argmin()))
        nearest = np.minimum(nearest, among[picked[-1]])
    return list(pool[picked].tolist())
