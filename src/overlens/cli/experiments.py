"""The command that runs experiments."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import overlens
from overlens.cli.layout import Summary, table
from overlens.cli.options import Cluster, Device, Json, Overwrite
from overlens.cli.terminal import reporting, show
from overlens.engine.workers import core_count
from overlens.limits import parse_toml
from overlens.pipeline.wording import condition_name, figure_table

_USUAL_WORKERS = 4  # each holds its own copy of torch


def run(
    experiment: Annotated[Path, Argument(help="A TOML file, such as those in examples/.")],
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Replace a variable or a key. Repeatable.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="F.html", help="Copy the report here.")] = None,
    cache: Annotated[Path | None, Option(metavar="DIR", help="By default .overlens-cache beside the file.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what will run, and why.")] = False,
    prune: Annotated[bool, Option("--prune", help="Then drop the cached steps that it no longer uses.")] = False,
    workers: Annotated[
        int | None, Option(metavar="N", help="How many steps to run at once. By default one a core, up to 4.")
    ] = None,
    device: Device = "auto",
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Run an experiment: only the steps that are not in the cache."""
    if workers is None and cluster in (None, "local"):
        workers = min(core_count(), _USUAL_WORKERS)
    with reporting() as progress:
        summary = overlens.run(
            experiment,
            set=dict(map(_change, changes or ())),
            report=report,
            cache=cache,
            dry_run=dry_run,
            prune=prune,
            workers=workers,
            device=device,
            cluster=cluster,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, _pending if dry_run else _results, as_json=json)


def _change(text: str) -> tuple[str, Any]:
    """A value is read as TOML, and failing that as text.

    >>> _change("train.steps=20"), _change("data = my data")
    (('train.steps', 20), ('data', 'my data'))
    """
    name, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise BadParameter(f"{text!r} has no value. Write it as in train.steps=100.", param_hint="--set")
    try:
        return name, parse_toml(f"value = {value}")["value"]
    except ValueError:
        return name, value


def _pending(summary: Summary) -> str:
    pending = summary["pending"]
    trainings = sum(each["step"].startswith("train") for each in pending)
    lines = [f"{each['name']}: {each['why']}" for each in pending]
    total = (
        f"{len(pending)} of {summary['steps']} steps are to run, with {trainings} of {summary['trainings']} trainings."
    )
    return "\n".join([*lines, total, *_pruned(summary, "Pruning will drop at most")])


def _results(summary: Summary) -> str:
    lines = [summary["title"]]
    for group in summary["results"]:
        lines += ["", condition_name(group["condition"])] if group["condition"] else []
        for key in summary["figures"]:
            lines += ["", *table(*figure_table(group["arms"], key))]
    ran = f"Ran {len(summary['ran'])} of {summary['steps']} steps in {summary['seconds']:.1f} s."
    lines += ["", *_pruned(summary, "Dropped"), f"{ran} The report is {summary['report']}"]
    return "\n".join(map(str.rstrip, lines))


def _pruned(summary: Summary, lead: str) -> list[str]:
    counts = summary["pruned"]
    return [f"{lead} {counts['steps']:,} step(s) from the cache, with {counts['megabytes']:,} MB."] if counts else []
