"""`overlens.estimate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from overlens.api.origins import Paths, open_reviews
from overlens.errors import OutputError, OverlensError, require_positive
from overlens.files import PathLike, check_output, publishing
from overlens.imagery.source import find_rasters
from overlens.imagery.strips import open_strips
from overlens.labels.output import VectorOutput
from overlens.review.origin import Origin
from overlens.review.report import limits, situation_report
from overlens.review.sheet import read_sheet, write_sheet
from overlens.review.store import Reviews
from overlens.review.totals import estimate_totals


def estimate(
    result: PathLike | Reviews,
    *,
    width: float = 0.1,
    report: PathLike | None = None,
    sample: PathLike | None = None,
    count: int | None = None,
    reviewed: PathLike | None = None,
    scenes: Paths | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Estimate a result's true totals, with 95% intervals, from the reviews of its random sample.

    `width` is the wanted width of every interval, as a share of the observed features. `report` names an HTML file.
    `sample` names a layer to write the next `count` items to, and `reviewed` is such a layer, filled in.
    `scenes` go behind the report's map, in place of any imagery that is remembered.

    The summary has `task`, `features`, `observed`, `not_observed`, `added`, `sampled` (the items reviewed so far),
    `totals` (a list of {name, mapped, estimate, low, high}; the last three are None until enough is reviewed; besides
    the classes there are `rejected` and `unclear`), `width` (of the widest interval, as a share; or None),
    `wanted_width`, `more_reviews`, `report`, `sample` and `notes`. With no reviews it works too, and writes nothing.
    """
    require_positive(count=count, gsd=gsd)
    if not 0 < width < 1:
        raise OverlensError(f"--width is {width}. Give a share between 0 and 1: 0.1 is about 5 points either way.")
    if count is not None and sample is None:
        raise OverlensError("--count is for --sample. Give that too, or leave it out.")
    if scenes is not None and report is None:
        raise OverlensError("--scene is for --report. Give that too, or leave it out.")
    reviews = open_reviews(result)
    imagery = None if scenes is None else Origin.of(scenes, gsd=gsd, bands=bands)
    if imagery:  # the report does without imagery that cannot be read, which would hide a mistyped name
        open_strips(find_rasters(imagery.scenes), bands, gsd)
    inputs = [reviews.path, *([] if reviewed is None else [Path(reviewed)])]
    sheet = None if sample is None else VectorOutput(Path(sample), overwrite=overwrite, inputs=inputs)
    if report is not None:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{report} is not the name of a web page. End it in .html.")
        check_output(Path(report), overwrite=overwrite)

    if reviewed is not None:
        read_sheet(reviews, Path(reviewed))
    summary = estimate_totals(reviews, width)
    if sheet is not None:
        write_sheet(reviews, sheet, count or summary["more_reviews"])
    if report is not None:
        with publishing(Path(report), overwrite=overwrite) as draft:
            draft.write_text(situation_report(reviews, summary, imagery or reviews.origin()), encoding="utf-8")
    notes = limits(summary)
    if summary["observed"] and summary["width"] is None:
        notes.append(
            f"An estimate takes at least {summary['strata']} verdicts on the random sample; others do not count. "
            "Review it in `overlens view`, or write it with --sample and read it back with --reviewed."
        )
    if summary["out_of_turn"]:
        notes.append(f"{summary['out_of_turn']:,} verdict(s) do not count until item {summary['sampled'] + 1} has one.")
    files = {name: None if path is None else str(path) for name, path in (("report", report), ("sample", sample))}
    return summary | files | {"notes": notes}
