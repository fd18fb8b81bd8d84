"""`overlens.score`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError, require_positive
from overlens.files import PathLike
from overlens.scoring.coco import MAX_DETECTIONS, score_coco
from overlens.scoring.dota import score_dota
from overlens.scoring.spacenet import MIN_AREA_PX, score_spacenet
from overlens.scoring.xview import score_xview


def score(
    challenge: str,
    truth: PathLike,
    predictions: PathLike,
    *,
    min_area: float = MIN_AREA_PX,
    masks: bool = False,
    max_detections: int = MAX_DETECTIONS,
) -> dict[str, Any]:
    """Score predictions by a challenge's official rules. The headline figure is under `score`.

    `min_area` is the size, in square pixels, under which SpaceNet's polygons do not count. For COCO, `masks` scores
    the masks of results that also have boxes, and `max_detections` is the limit for each image and class.
    """
    scorers: dict[str, Callable[[Path, Path], dict[str, Any]]] = {
        "spacenet": partial(score_spacenet, min_area=min_area),
        "xview2": _score_xview2,
        "xview": score_xview,
        "dota": score_dota,
        "coco": partial(score_coco, masks=masks, max_detections=max_detections),
    }
    if challenge not in scorers:
        raise OverlensError(f"There is no challenge named {challenge!r}. Choose from: {', '.join(scorers)}.")
    if not min_area >= 0:
        raise OverlensError(f"--min-area is {min_area}. Give a number from 0 up.")
    require_positive(**{"max-detections": max_detections})
    return {"challenge": challenge, **scorers[challenge](Path(truth), Path(predictions))}


def _score_xview2(targets: Path, predictions: Path) -> dict[str, Any]:
    from overlens.scoring.xview2 import score_xview2  # loads OpenCV, which the others do without

    return score_xview2(targets, predictions)
