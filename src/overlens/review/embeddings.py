"""A classifier's embedding of each row of a result, kept in a file beside it."""

import hashlib
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from overlens.arrays import Floats
from overlens.errors import ModelError
from overlens.files import publishing
from overlens.models.lookup import find_model
from overlens.review.origin import Origin
from overlens.review.store import Reviews

FORMAT = 1
SUFFIX = ".embeddings.npz"


def keep_embeddings(reviews: Reviews, origin: Origin, vectors: Floats) -> None:
    """Store a row for each of the result's, NaN where it was not seen, and remember where they came from."""
    with publishing(_file(reviews), overwrite=True) as draft:
        np.savez(draft, key=_key(reviews, origin), vectors=vectors.astype(np.float16))
    reviews.remember(origin)


def read_embeddings(reviews: Reviews, origin: Origin | None = None) -> Floats | None:
    """Return them as float16, if they are of this result, this imagery and this model as it is now."""
    origin = origin or reviews.origin()
    # They can be made again, so a file that is spoilt or out of date is the same as none.
    unusable = (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, ModelError)
    with suppress(*unusable), _file(reviews).open("rb") as file:
        stored = np.load(file)
        if origin and stored["key"] == _key(reviews, origin):
            return np.asarray(stored["vectors"])
    return None


def _file(reviews: Reviews) -> Path:
    return reviews.path.with_name(reviews.path.name + SUFFIX)


def _key(reviews: Reviews, origin: Origin) -> str:
    result = reviews.result
    inputs = find_model(origin.model, result.task).read_bytes() + origin.stored_in(reviews.path.parent).encode()
    return f"{FORMAT} {result.version} {hashlib.sha256(inputs).hexdigest()}"
