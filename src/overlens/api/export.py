"""`overlens.export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from overlens.api.origins import Paths, open_reviews, origin_of
from overlens.errors import OverlensError, require_positive
from overlens.files import PathLike, require_apart
from overlens.labels.output import VectorOutput
from overlens.review.corrected import write_corrected
from overlens.review.store import Reviews
from overlens.review.training_data import files_of, write_reviewed


def export(
    result: PathLike | Reviews,
    output: PathLike | None = None,
    *,
    training: PathLike | None = None,
    scenes: Paths | None = None,
    pre: Paths | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a result with its reviews and its latest refit applied to `output`, in any vector format.

    `training` names a folder to write the reviews to, for `train`. It refers to the imagery where that lies, so it
    needs `scenes` and `pre` unless they are remembered. The summary has `output`, `features`, `training`, `labels`
    and `notes`.
    """
    require_positive(gsd=gsd)
    reviews = open_reviews(result)
    if output is None and training is None:
        raise OverlensError(f"There is nothing to write for {reviews.path}. Give --output, --training or both.")
    destination = None if output is None else VectorOutput(Path(output), overwrite=overwrite, inputs=[reviews.path])
    labels = None
    if training is not None:
        require_apart(files_of(Path(training)), [reviews.path])
        origin = origin_of(reviews, scenes, pre, None, gsd=gsd, bands=bands)
        labels = write_reviewed(reviews, origin, Path(training), overwrite=overwrite)
    return {
        "task": reviews.result.task,
        "output": None if output is None else str(output),
        "features": None if destination is None else write_corrected(reviews, destination),
        "training": None if training is None else str(training),
        "labels": labels,
        "notes": [] if training is None else [f"{training} refers to the imagery where it lies, and holds no copy."],
    }
