"""`overlens.export`."""

from collections.abc import Iterable
from typing import Any

from overlens.files import PathLike
from overlens.review.store import Reviews

Paths = PathLike | Iterable[PathLike]


def export(
    result: PathLike | Reviews,
    output: PathLike | None = None,
    *,
    training: PathLike | None = None,
    scenes: Paths | None = None,
    pre: Paths | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a result with its reviews and its latest refit applied to `output`, in any vector format.

    `training` names a folder to write the reviews to, for `train`. It refers to the imagery where that lies, so it
    needs `scenes` and `pre` unless they are remembered. The summary has `output`, `features`, `training`, `labels`
    and `notes`.
    """
    raise NotImplementedError
