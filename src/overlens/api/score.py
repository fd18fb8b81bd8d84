"""`overlens.score`."""

from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.files import PathLike
from overlens.scoring.spacenet import MIN_AREA_PX, score_spacenet


def score(challenge: str, truth: PathLike, predictions: PathLike, *, min_area: float = MIN_AREA_PX) -> dict[str, Any]:
    """Score predictions by a challenge's official rules. The headline figure is under `score`.

    `min_area` is the size, in square pixels, under which polygons do not count.
    """
    if challenge != "spacenet":
        raise OverlensError(f"There is no challenge named {challenge!r}. Choose from: spacenet.")
    if not min_area >= 0:
        raise OverlensError(f"--min-area is {min_area}. Give a number from 0 up.")
    return {"challenge": challenge, **score_spacenet(Path(truth), Path(predictions), min_area)}
