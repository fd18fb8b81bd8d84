"""`overlens.run`."""

import errno
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from overlens.api.steps.plan import Plan
from overlens.errors import OutputError, OverlensError, require_device, require_positive
from overlens.files import PathLike, check_output, publishing, require_page_name
from overlens.pipeline.cache import Cache
from overlens.pipeline.graph import Graph
from overlens.pipeline.spec import read_experiment
from overlens.pipeline.workers import Hire, local_crew
from overlens.progress import Progress, silent

if TYPE_CHECKING:
    from overlens.engine.cluster import Cluster


def run(
    experiment: PathLike,
    *,
    set: Mapping[str, Any] | None = None,
    report: PathLike | None = None,
    cache: PathLike | None = None,
    dry_run: bool = False,
    prune: bool = False,
    workers: int | None = None,
    device: str = "auto",
    cluster: "Cluster | None" = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run the steps of an experiment file that are not in the cache, and return its pooled figures.

    `set` maps variables or dotted keys to values that replace the file's. `report` names a copy of the HTML report.
    `cache` is by default `.overlens-cache` beside the file. `dry_run` only lists, under `pending`, what will run and
    why. `prune` then drops the cached steps that this experiment no longer uses, unless another has used them.

    `workers` steps run at once: by default one or, on a Dask `cluster`, one on each worker. They are processes, so
    a script that starts any must call this under `if __name__ == "__main__":`.
    """
    started, file = time.monotonic(), Path(experiment)
    require_positive(workers=workers)
    require_device(device)
    store = Cache(file.parent / ".overlens-cache" if cache is None else Path(cache))
    with _faults_in(file):
        spec = read_experiment(file, set or {})
        plan = Plan(spec, device)
        graph = Graph([*plan.checks, plan.report], store, str(file.resolve()), plan.labels())
        if graph.pending:  # or else these very settings have run, and the libraries that check them need not load
            from overlens.api.steps.options import check_options

            check_options([trial.settings for trial in spec.trials])
    if report is not None:
        require_page_name(Path(report))
        same = not graph.pending and _same(Path(report), graph.done[plan.report].folder / "report.html")
        check_output(Path(report), overwrite=overwrite or same)

    summary = {
        "experiment": str(file),
        "title": spec.title,
        "cache": str(store.folder),
        "steps": len(graph.steps),
        "trainings": len({step for trial in plan.trials for step in trial["trainings"]}),
    }
    if dry_run:
        pending = [{"step": s.name, "name": graph.describe(s), "why": graph.why(s)} for s in graph.pending]
        return summary | {"pending": pending, "pruned": graph.upkeep.unused(graph.keys()) if prune else None}

    with _room_in(store.folder):
        graph.run(_hire(workers, cluster, plan) if graph.pending else local_crew, progress, first=plan.checks)
    result, pruned = graph.done[plan.report].result, graph.upkeep.prune(graph.keys()) if prune else None
    notes = ["Nothing is pruned, because another run is using the cache."] if prune and not pruned else []
    page = graph.done[plan.report].folder / "report.html"
    if report is not None and not _same(Path(report), page):
        with publishing(Path(report), overwrite=overwrite) as draft:
            shutil.copyfile(page, draft)
    return summary | {
        **result,
        "notes": result["notes"] + notes,
        "pruned": pruned,
        "runs": [_run(trial, graph) for trial in plan.trials],
        "report": str(report or page),
        "ran": list(map(graph.describe, graph.ran)),
        "seconds": round(time.monotonic() - started, 2),
    }


def _hire(workers: int | None, cluster: "Cluster | None", plan: Plan) -> Hire:
    if cluster is None:
        return partial(local_crew, workers=workers or 1)
    from overlens.pipeline.cluster import cluster_crew

    return partial(cluster_crew, cluster=cluster, workers=workers, data=sorted(plan.data))


@contextmanager
def _room_in(cache: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OutputError(f"The disk of {cache} is full. Make room and run again: finished steps are kept.") from error


@contextmanager
def _faults_in(file: Path) -> Iterator[None]:
    try:
        yield
    except OverlensError as error:
        raise type(error)(f"{file}: {error}") from error


def _same(copy: Path, page: Path) -> bool:
    return copy.is_file() and copy.read_bytes() == page.read_bytes()


def _run(trial: dict[str, Any], graph: Graph) -> dict[str, Any]:
    """Say what one run scored, and where its files are."""
    folders = {"synthetic": trial["data"].get("synthetic"), "submission": trial["submission"]}
    return {
        **{key: trial[key] for key in ("condition", "arm", "seed")},
        "figures": graph.done[trial["score"]].result["figures"],
        "models": [str(graph.done[step].folder / "model.onnx") for step in trial["trainings"]],
        **{name: str(graph.done[step].folder / name) for name, step in folders.items() if step},
    }
