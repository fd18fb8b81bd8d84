"""The random, stratified sample that estimates rest on."""

from overlens.review.store import Reviews


def next_in_sample(reviews: Reviews, count: int = 1) -> list[int]:
    """Return the next features of the sample, in order. The first call draws it.

    Record each verdict with `sample=True`, also where the feature has been reviewed before. None may be skipped:
    one that cannot be judged is regraded `not-observed`.
    """
    raise NotImplementedError
