"""The commands that use a result's reviews."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import overlens
from overlens.cli.options import Bands, Gsd, Json, Overwrite, Workers, band_numbers
from overlens.cli.terminal import reporting, show

Result = Annotated[Path, Argument(help="A layer that overlens wrote. Its reviews lie beside it.")]
Post = Annotated[
    list[str] | None,
    Option(
        "--scene", "--post", metavar="SCENE", help="The imagery that the result came from. Needed once. Repeatable."
    ),
]
Pre = Annotated[list[str] | None, Option(metavar="SCENE", help="For damage, its imagery from before. Repeatable.")]


def refit(
    result: Result,
    output: Annotated[Path | None, Option("--output", "-o", metavar="M.onnx", help="Save the refitted model.")] = None,
    regraded: Annotated[Path | None, Option(metavar="FILE", help="Also write the regraded layer.")] = None,
    scenes: Post = None,
    pre: Pre = None,
    model: Annotated[str | None, Option(metavar="M", help="The model that the result came from.")] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Fit a classifier to your corrections, and regrade the scene."""
    with reporting() as progress:
        summary = overlens.refit(
            result,
            output,
            regraded=regraded,
            scenes=scenes or None,
            pre=pre or None,
            model=model,
            gsd=gsd,
            bands=band_numbers(bands),
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, _refitted, as_json=json)


def estimate(
    result: Result,
    width: Annotated[float, Option(metavar="SHARE", help="The wanted width of the intervals, from 0 to 1.")] = 0.1,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write a situation report.")] = None,
    sample: Annotated[Path | None, Option(metavar="FILE", help="Write the sample's next items, to review.")] = None,
    count: Annotated[int | None, Option(metavar="N", help="How many. By default, enough for --width.")] = None,
    reviewed: Annotated[Path | None, Option(metavar="FILE", help="A file from --sample, filled in.")] = None,
    scenes: Annotated[
        list[str] | None, Option("--scene", "--post", metavar="SCENE", help="Imagery for the report's map. Repeatable.")
    ] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Estimate true totals, with intervals, from a reviewed random sample."""
    summary = overlens.estimate(
        result,
        width=width,
        report=report,
        sample=sample,
        count=count,
        reviewed=reviewed,
        scenes=scenes or None,
        gsd=gsd,
        bands=band_numbers(bands),
        overwrite=overwrite,
    )
    show(summary, _estimated, as_json=json)


def export(
    result: Result,
    output: Annotated[Path | None, Option("--output", "-o", help="The corrected layer, in any vector format.")] = None,
    training: Annotated[Path | None, Option(metavar="FOLDER", help="Write the reviews as data for `train`.")] = None,
    scenes: Post = None,
    pre: Pre = None,
    gsd: Gsd = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a result with its corrections, or its reviews as training data."""
    summary = overlens.export(
        result,
        output,
        training=training,
        scenes=scenes or None,
        pre=pre or None,
        gsd=gsd,
        bands=band_numbers(bands),
        overwrite=overwrite,
    )
    show(summary, _exported, as_json=json)


def _refitted(summary: dict[str, Any]) -> str:
    lines = ["Fitted to {reviews:,} review(s), {corrections:,} of them corrections; {changed:,} other(s) changed."]
    lines = [lines[0].format(**summary)]
    lines += [f"  {name}: {summary['before'].get(name, 0):,} -> {count:,}" for name, count in summary["after"].items()]
    return "\n".join(lines + [f"Wrote {summary[key]}" for key in ("output", "regraded") if summary[key]])


def _estimated(summary: dict[str, Any]) -> str:
    lines = ["{observed:,} observed and {not_observed:,} not; {sampled:,} of the sample reviewed.".format(**summary)]
    for total in summary["totals"]:
        found = "" if total["estimate"] is None else "{estimate:,} (95%: {low:,} to {high:,}); ".format(**total)
        lines.append(f"  {total['name']}: {found}{total['mapped']:,} on the map")
    if summary["more_reviews"]:
        lines.append("About {more_reviews:,} more review(s) would give a width of {wanted_width:g}.".format(**summary))
    return "\n".join(lines + [f"Wrote {summary[key]}" for key in ("report", "sample") if summary[key]])


def _exported(summary: dict[str, Any]) -> str:
    lines = ["Wrote {features:,} feature(s) to {output}"] if summary["output"] else []
    if summary["training"]:
        lines.append("Wrote {labels:,} label(s) to {training}.")
        lines.append("Give that folder, and any labels that you had before, to `overlens train {task} --from M`.")
    return "\n".join(line.format(**summary) for line in lines)
