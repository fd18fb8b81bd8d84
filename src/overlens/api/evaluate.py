"""`overlens.evaluate`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from overlens.engine.objects import SceneRun
from overlens.errors import LabelError, OutputError, require_positive
from overlens.files import PathLike, as_list, check_output, publishing
from overlens.imagery.describe import assumptions
from overlens.imagery.picture import encode_picture
from overlens.imagery.reader import Reader
from overlens.labels.dataset import LabelledScene
from overlens.labels.layouts import open_datasets
from overlens.progress import Progress, silent
from overlens.scoring.counts import Counts
from overlens.scoring.matching import Comparison, compare
from overlens.scoring.report import draw_comparison, render_report
from overlens.tasks.buildings.footprints import Footprints, join_footprints
from overlens.tasks.buildings.scenes import Search

_MIN_AREA_M2 = 5  # SpaceNet's 20 square pixels, at 0.5 m
_PICTURES, _PICTURE_PX = 6, 1400


def evaluate(
    model: PathLike,
    data: PathLike | Iterable[PathLike],
    *,
    report: PathLike | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    tile: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run a model on labelled data, and return its footprint F1 at IoU 0.5, in all and for each data set.

    Only labelled ground with valid imagery counts. Of xBD, the before-images are scored where there are any.
    `report` names an HTML file to write, with pictures.
    """
    require_positive(gsd=gsd)
    if report is not None:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{report} is not the name of a web page. End it in .html.")
        check_output(Path(report), overwrite=overwrite)
    opened = open_datasets(as_list(data), bands=bands, gsd=gsd, layer=layer, aoi=aoi, complete=complete)
    datasets = [replace(d, scenes=[scene for scene in d.scenes if not scene.loose] or d.scenes) for d in opened]
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    mosaics, regions = [scene.mosaic for scene in scenes], [scene.region for scene in scenes]
    search = Search(mosaics, [str(model)], areas=regions, tile=tile, workers=workers)

    found = defaultdict(list)
    for run, footprints in search.footprints(progress):
        found[run].append(footprints)
    outcomes = {
        run: _compare(scene, run, join_footprints(found[run])) for scene, run in zip(scenes, search.runs, strict=True)
    }
    in_order = (outcome.counts for outcome in outcomes.values())
    counts = [sum(islice(in_order, len(dataset.scenes)), Counts()) for dataset in datasets]
    total = sum(counts, Counts())
    if total == Counts():
        raise LabelError(
            f"{datasets[0].path} has no label and no footprint on the scored ground. Check --aoi and the labels."
        )
    summary = {
        "model": str(model),
        **total.summary(interval=True),
        "data": [d.summary() | c.summary(interval=True) for d, c in zip(datasets, counts, strict=True)],
        "notes": assumptions(mosaics, search.model.card.scale) + [note for d in datasets for note in d.notes],
    }
    if report is not None:
        with publishing(Path(report), overwrite=overwrite) as draft:
            draft.write_text(render_report(summary, _worst_pictures(outcomes)), encoding="utf-8")
    return summary


def _compare(scene: LabelledScene, run: SceneRun, found: Footprints) -> Comparison:
    with Reader(run.mosaic, run.grid) as reader:
        region = reader.valid_area(run.blocks)
    if scene.region is not None:
        region &= scene.region
    min_area = _MIN_AREA_M2 / run.grid.gsd**2 * abs(run.grid.transform.determinant)
    return compare(scene.buildings, *found, region=region, ignored=scene.ignored, min_area=min_area)


def _worst_pictures(outcomes: dict[SceneRun, Comparison]) -> list[tuple[str, bytes]]:
    worst = sorted(outcomes.items(), key=lambda pair: -pair[1].counts.fp - pair[1].counts.fn)[:_PICTURES]
    return [
        (
            run.mosaic.name,
            encode_picture(draw_comparison(run.mosaic, run.grid, outcome, "", _PICTURE_PX), ".jpg"),
        )
        for run, outcome in worst
    ]
