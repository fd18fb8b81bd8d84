"""`overlens.score`."""

from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.files import PathLike
from overlens.scoring.spacenet import MIN_AREA_PX, score_spacenet
from overlens.scoring.xview2 import score_xview2


def score(challenge: str, truth: PathLike, predictions: PathLike, *, min_area: float = MIN_AREA_PX) -> dict[str, Any]:
    """Score predictions by a challenge's official rules. The headline figure is under `score`.

    `min_area` is the size, in square pixels, under which SpaceNet's polygons do not count.
    """
    if challenge == "xview2":
        return {"challenge": challenge, **score_xview2(Path(truth), Path(predictions))}
    if challenge != "spacenet":
        raise OverlensError(f"There is no challenge named {challenge!r}. Choose from: spacenet, xview2.")
    if not min_area >= 0:
        raise OverlensError(f"--min-area is {min_area}. Give a number from 0 up.")
    return {"challenge": challenge, **score_spacenet(Path(truth), Path(predictions), min_area)}
