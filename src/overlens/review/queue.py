"""Choose what to review next."""

from collections.abc import Iterable

from overlens.review.store import Reviews


def next_to_review(reviews: Reviews, count: int = 20, skipped: Iterable[int] = ()) -> list[int]:
    """Return up to `count` observed features that have no review and are not `skipped`, the most informative first."""
    import numpy as np

    shown, done = reviews.predictions(), {*reviews.current(), *skipped}
    order = np.argsort(shown.scores, kind="stable")[: count + len(done)].tolist()
    return [row for row in order if row not in done and shown.chosen[row] >= 0][:count]
