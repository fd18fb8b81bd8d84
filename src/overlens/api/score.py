"""`overlens.score`."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError, require_positive
from overlens.files import PathLike, as_list, check_report, publishing
from overlens.scoring.analysis import agreement
from overlens.scoring.analysis_report import analysis_sections
from overlens.scoring.analysis_tables import RENDERED
from overlens.scoring.coco import MAX_DETECTIONS, score_coco
from overlens.scoring.dota import score_dota
from overlens.scoring.report import page
from overlens.scoring.spacenet import MIN_AREA_PX, analyse_spacenet, compare_spacenet, score_spacenet
from overlens.scoring.xview import score_xview

_HEADLINES = ("model", "score", "f1", "precision", "recall")


def score(
    challenge: str,
    truth: PathLike,
    predictions: PathLike | Iterable[PathLike],
    *,
    min_area: float = MIN_AREA_PX,
    masks: bool = False,
    max_detections: int = MAX_DETECTIONS,
    analyse: bool = False,
    report: PathLike | None = None,
    gsd: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score predictions by a challenge's official rules. The headline figure is under `score`.

    `min_area` is the size, in square pixels, under which SpaceNet's polygons do not count. For COCO, `masks` scores
    the masks of results that also have boxes, and `max_detections` is the limit for each image and class.

    For SpaceNet, `analyse` adds the breakdowns that `evaluate` gives, with areas by the pixel size `gsd`.
    So does `report`, an HTML file to write, and so do several `predictions`, which are then compared.
    """
    scorers: dict[str, Callable[[Path, Path], dict[str, Any]]] = {
        "spacenet": lambda truth, proposals: score_spacenet(*compare_spacenet(truth, [proposals], min_area)),
        "xview2": _score_xview2,
        "xview": score_xview,
        "dota": score_dota,
        "coco": partial(score_coco, masks=masks, max_detections=max_detections),
    }
    if challenge not in scorers:
        raise OverlensError(f"There is no challenge named {challenge!r}. Choose from: {', '.join(scorers)}.")
    if not min_area >= 0:
        raise OverlensError(f"--min-area is {min_area}. Give a number from 0 up.")
    require_positive(gsd=gsd, **{"max-detections": max_detections})
    files = as_list(predictions)
    if not (analyse or report or gsd or len(files) > 1):
        return {"challenge": challenge, **scorers[challenge](Path(truth), Path(files[0]))}
    if challenge != "spacenet":
        raise OverlensError("Only spacenet takes --analyse, --report, --gsd or several submissions. Leave them out.")
    check_report(report, overwrite=overwrite)
    summary = {"challenge": challenge, **_analysis(Path(truth), files, min_area, gsd)}
    if report is not None:
        with publishing(Path(report), overwrite=overwrite) as draft:
            draft.write_text(_report(summary), encoding="utf-8")
    return summary


def _analysis(truth: Path, files: list[str], min_area: float, gsd: float | None) -> dict[str, Any]:
    compared = compare_spacenet(truth, list(map(Path, files)), min_area)
    first, *others = (
        {"model": file, **score_spacenet(images), **analyse_spacenet(images, gsd)}
        for file, images in zip(files, compared, strict=True)
    )
    first["notes"] = [] if first["recall_by_area"] else ["Recall by area needs the pixel size. Give it with --gsd."]
    if others:
        common = sorted(set.intersection(*map(set, compared)))  # any other image has no labels
        first["agreement"] = agreement([[images[name] for name in common] for images in compared])
        first["models"] = [{key: each[key] for key in _HEADLINES} for each in (first, *others)]
        first["against"] = others
    return first


def _report(summary: dict[str, Any]) -> str:
    lead = f"SpaceNet's score, the mean F1 of {', '.join(summary['groups'])}, is {summary['score']:.3f}."
    return page(summary["model"], f"{RENDERED} {lead}" if summary["rendered"] else lead, analysis_sections(summary))


def _score_xview2(targets: Path, predictions: Path) -> dict[str, Any]:
    from overlens.scoring.xview2 import score_xview2  # loads OpenCV, which the others do without

    return score_xview2(targets, predictions)
