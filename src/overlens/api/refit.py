"""`overlens.refit`."""

from collections.abc import Iterable, Sequence
from typing import Any

from overlens.files import PathLike
from overlens.progress import Progress, silent
from overlens.review.store import Reviews

Paths = PathLike | Iterable[PathLike]


def refit(
    result: PathLike | Reviews,
    output: PathLike | None = None,
    *,
    regraded: PathLike | None = None,
    scenes: Paths | None = None,
    pre: Paths | None = None,
    model: PathLike | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Fit the last layer of a `damage` or `classify` model to a result's reviews, and regrade the result's features.

    The new grades are kept with the reviews (`Reviews.predictions`); the result is not touched. `output` names a model
    to save, and `regraded` a new result. `scenes`, `pre`, `model`, `gsd` and `bands` are those of the run that made
    the result, and are needed only if `Reviews.remember` has not been told them.

    The summary has `output`, `regraded`, `reviews` (the labels fitted), `corrections` (those that differ from the
    result), `changed` (other features whose class now differs from the result's), `before` and `after` (counts by
    class), `seconds` and `notes`.
    """
    raise NotImplementedError
