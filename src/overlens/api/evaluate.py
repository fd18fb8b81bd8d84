"""`overlens.evaluate`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from overlens.engine.blocks import DEFAULT_TILE
from overlens.engine.objects import SceneRun
from overlens.errors import require_positive
from overlens.files import PathLike, as_list
from overlens.imagery.reader import Reader
from overlens.labels.dataset import LabelledScene
from overlens.labels.layouts import open_datasets
from overlens.progress import Progress, silent
from overlens.scoring.counts import Counts
from overlens.scoring.matching import Comparison, compare
from overlens.tasks.buildings.footprints import Footprints, join_footprints
from overlens.tasks.buildings.scenes import Search

MIN_AREA_M2 = 5  # SpaceNet's 20 square pixels, at 0.5 m


def evaluate(
    model: PathLike,
    data: PathLike | Iterable[PathLike],
    *,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    tile: int = DEFAULT_TILE,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run a model on labelled data, and return its footprint F1 at IoU 0.5, in all and for each data set.

    Only labelled ground with valid imagery counts. Of xBD, the before-images are scored where there are any.
    """
    require_positive(gsd=gsd)
    opened = open_datasets(as_list(data), bands=bands, gsd=gsd, layer=layer, aoi=aoi, complete=complete)
    datasets = [
        replace(d, scenes=[scene for scene in d.scenes if not scene.loose] or d.scenes) for d in opened
    ]
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    mosaics, regions = [scene.mosaic for scene in scenes], [scene.region for scene in scenes]
    search = Search(mosaics, [str(model)], areas=regions, tile=tile, workers=workers)

    found = defaultdict(list)
    for run, footprints in search.footprints(progress):
        found[run].append(footprints)
    comparisons = (
        _compare(scene, run, join_footprints(found[run]))
        for scene, run in zip(scenes, search.runs, strict=True)
    )
    counts = [sum((next(comparisons).counts for _ in dataset.scenes), Counts()) for dataset in datasets]
    return {
        "model": str(model),
        **sum(counts, Counts()).summary(interval=True),
        "data": [d.summary() | c.summary(interval=True) for d, c in zip(datasets, counts, strict=True)],
    }


def _compare(scene: LabelledScene, run: SceneRun, found: Footprints) -> Comparison:
    with Reader(run.mosaic, run.grid) as reader:
        region = reader.valid_area(run.blocks)
    if scene.region is not None:
        region &= scene.region
    min_area = MIN_AREA_M2 / run.grid.gsd**2 * abs(run.grid.transform.determinant)
    return compare(scene.buildings, *found, region=region, ignored=scene.ignored, min_area=min_area)
