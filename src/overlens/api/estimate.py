"""`overlens.estimate`."""

from typing import Any

from overlens.files import PathLike
from overlens.review.store import Reviews


def estimate(
    result: PathLike | Reviews,
    *,
    width: float = 0.1,
    report: PathLike | None = None,
    sample: PathLike | None = None,
    count: int | None = None,
    reviewed: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Estimate a result's true totals, with 95% intervals, from the reviews of its random sample.

    `width` is the wanted width of every interval, as a share of the observed features. `report` names an HTML file.
    `sample` names a layer to write the next `count` items to, and `reviewed` is such a layer, filled in.

    The summary has `task`, `features`, `observed`, `not_observed`, `added`, `sampled` (the items reviewed so far),
    `totals` (a list of {name, mapped, estimate, low, high}; the last three are None until enough is reviewed; besides
    the classes there are `rejected` and `unclear`), `width` (of the widest interval, as a share; or None),
    `wanted_width`, `more_reviews`, `report`, `sample` and `notes`. With no reviews it works too, and writes nothing.
    """
    raise NotImplementedError
