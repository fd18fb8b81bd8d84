"""A classifier's embedding of each row of a result, kept in a file beside it."""

from overlens.review.store import Reviews


def has_embeddings(reviews: Reviews) -> bool:
    """Whether a refit can start at once. If not, it first reads the imagery, which takes as long as the run did."""
    return False
