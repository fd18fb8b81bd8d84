"""`overlens.objects`."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from affine import Affine

from overlens.api.result import Result
from overlens.api.searches import open_scenes, require_valid_pixels, search_summary
from overlens.api.staging import Layer, Scenes, Staging, staged
from overlens.boxes import Detections, corners_of
from overlens.engine.cluster import Cluster
from overlens.engine.compute import Compute
from overlens.engine.scenes import SceneRun
from overlens.errors import OverlensError, require_positive, require_score
from overlens.files import PathLike
from overlens.imagery.ground import affine_points
from overlens.imagery.mosaic import common_crs
from overlens.imagery.source import find_rasters
from overlens.labels.boxes.submissions import Submission
from overlens.labels.output import Features, VectorOutput
from overlens.models.detector import LEAST_SCORE
from overlens.progress import Progress, silent
from overlens.tasks.objects.results import as_features, column_types
from overlens.tasks.objects.search import Search


@staged
def objects(
    scenes: Scenes,
    output: PathLike | None = None,
    *,
    model: PathLike = "starter",
    min_score: float | None = None,
    second_look: PathLike | None = None,
    hierarchy: PathLike | None = None,
    xview: PathLike | None = None,
    dota: PathLike | None = None,
    coco: PathLike | None = None,
    coco_ids: PathLike | None = None,
    transform: Affine | None = None,
    crs: object = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    aoi: Layer | None = None,
    layer: str | None = None,
    tile: int | None = None,
    workers: int | None = None,
    device: str = "auto",
    cluster: "Cluster | None" = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Find objects in files or folders of imagery, write their boxes to `output`, and return a summary.

    The starter finds wind turbines. `min_score` is by default the model's own threshold. `second_look` is a model
    from `train("classify", ...)` that names each box again, within its family of the `hierarchy`.
    `xview`, `dota` and `coco` also write that challenge's submission; `coco_ids` is the JSON file that numbers
    COCO's images and classes.
    Arrays, open data sets, GeoDataFrames and a run with no `output` are as in `buildings`.
    """
    started = time.monotonic()
    require_positive(gsd=gsd)
    compute = Compute(workers, device, cluster)
    require_score(min_score)
    staging = Staging(transform, crs)
    scenes, output = staging.scenes(scenes), staging.output(output, "objects.gpkg")
    aoi = staging.file(aoi, "aoi")
    if coco_ids is not None and coco is None:
        raise OverlensError("--coco-ids is for a submission. Give --coco too, or leave it out.")
    inputs = find_rasters(scenes)
    others = [Path(path) for path in (aoi, coco_ids, hierarchy, coco) if path is not None]
    destination = VectorOutput(Path(output), overwrite=overwrite, inputs=[*map(Path, inputs), *others])
    challenges = {name: Path(path) for name, path in (("xview", xview), ("dota", dota), ("coco", coco)) if path}
    # A challenge scores each file by itself, even where two adjoin.
    mosaics, areas = open_scenes(inputs, bands=bands, gsd=gsd, aoi=aoi, layer=layer, apart=bool(challenges))
    crs = common_crs(mosaics)
    search = Search(
        mosaics, str(model), areas=areas, tile=tile, compute=compute, second_look=second_look, hierarchy=hierarchy
    )
    card, notes, ids = search.model.card, search.notes(), {"coco": Path(coco_ids)} if coco_ids else {}
    submissions = [
        Submission(path, name, overwrite=overwrite, ids_from=ids.get(name), classes=search.classes)
        for name, path in challenges.items()
    ]
    if challenges and len(mosaics) > 1 and mosaics[0].placed:
        notes.append("For the submission each file is searched by itself, so an object on two comes out twice.")
    threshold = max(card.thresholds.score if min_score is None else min_score, LEAST_SCORE)
    counts: Counter[int] = Counter()
    submitted: dict[SceneRun, Detections] = {}

    def features(results: Iterator[tuple[SceneRun, Detections]]) -> Iterator[Features]:
        for run, found in results:
            if submissions:
                submitted[run] = found
            found = found.where(found.scores >= threshold)
            counts.update(found.classes.tolist())
            yield from as_features(run, found, search.classes, search.families, crs)
        require_valid_pixels(search.runs, aoi)
        for submission in submissions:
            found_in = (_in_file_pixels(run, submitted.get(run), search.classes) for run in search.runs)
            notes.extend(submission.write(found_in))

    columns = column_types(measurable=mosaics[0].measurable, oriented=card.oriented, families=bool(search.families))
    # Average precision only gains from unsure boxes.
    least = LEAST_SCORE if submissions and min_score is None else threshold
    with compute.resumable(Path(output)), closing(search.detections(least, progress)) as results:
        count = destination.write(features(results), columns, crs)
    summary = {
        "output": str(output),
        "objects": count,
        "classes": {name: counts[number] for number, name in enumerate(search.classes)},
        "min_score": threshold,
        "model": str(model),
        "submissions": list(map(str, challenges.values())),
        **search_summary(search.runs, card, crs, compute, started, notes),
    }
    return staging.result(summary, mosaics, crs)


def _in_file_pixels(run: SceneRun, found: Detections | None, classes: Sequence[str]) -> tuple[Any, ...]:
    boxes, scores, numbers = found or Detections.joined([])
    source = run.mosaic.sources[0]
    corners = affine_points(corners_of(boxes), ~source.transform @ run.grid.transform)
    return source, corners, [classes[n] for n in numbers], scores
