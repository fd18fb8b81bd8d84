"""Reviews as a data set: what people have labelled, the ground that they have judged, and where the imagery lies."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Ids, Shapes
from overlens.errors import LabelError
from overlens.files import PathLike, check_output, publishing
from overlens.imagery.ground import reproject
from overlens.imagery.pairings import open_sides, pair_strips
from overlens.imagery.source import find_rasters
from overlens.labels.boxes.faults import cleaned
from overlens.labels.boxes.gis import read_gis
from overlens.labels.grades import graded_beside
from overlens.labels.layouts import open_datasets
from overlens.labels.names import NOT_OBSERVED, REVIEWS, REVIEWS_FILE
from overlens.labels.output import Features, VectorOutput
from overlens.labels.sites import FALSE_DETECTION
from overlens.labels.tables import read_table, rows_by_mosaic
from overlens.labels.tasks import open_classed
from overlens.review.corrected import Corrected, corrected
from overlens.review.matching import rows_near
from overlens.review.origin import Origin
from overlens.review.result import CLASSIFIERS
from overlens.review.store import Reviews

FORMAT = 1

_LABELS, _GROUND = "labels.gpkg", "ground.gpkg"
# In multiples of a feature's own size.
_RIM = 0.25  # whoever accepts an outline has seen that the thing ends there
_DOUBT = 0.1  # an outline that nobody checked may be this far off
_NEIGHBOURHOOD = 4  # ungraded footprints this near are kept, since images are aligned by them


def files_of(folder: Path) -> list[Path]:
    return [folder / name for name in (REVIEWS_FILE, _LABELS, _GROUND)]


def write_reviewed(reviews: Reviews, origin: Origin, folder: Path, *, overwrite: bool) -> int:
    """Write the data set, and return the number of its labels, negative ones included."""
    for file in files_of(folder):
        check_output(file, overwrite=overwrite)
    layer, task = corrected(reviews), reviews.result.task
    positive = layer.by_person & ~layer.rejected & (layer.labels != NOT_OBSERVED)
    if not positive.any():
        raise LabelError(f"No feature of {reviews.path} has a person's label. Accept, regrade or add some first.")
    names = np.where(positive, layer.labels, FALSE_DETECTION if task == "classify" else "")
    # A damage model has no grade for what is no building.
    judged = rows = np.flatnonzero(positive | (layer.rejected & (task != "damage")))
    if task == "damage":
        near = rows_near(_grown(layer.store.repaired(rows), _NEIGHBOURHOOD), layer.store)[1]
        rows = np.union1d(rows, near[~layer.rejected[near]])
    elif task not in CLASSIFIERS:
        rows = np.flatnonzero(positive)

    def write(name: str, shapes: Shapes, columns: dict[str, Any]) -> None:
        types = dict.fromkeys(columns, "string")
        VectorOutput(folder / name, overwrite=overwrite).write([Features(shapes, columns)], types, layer.store.crs)

    write(_LABELS, layer.store.repaired(rows), {reviews.result.label_column: names[rows], "image": layer.images[rows]})
    if task not in CLASSIFIERS:
        ground = _known_ground(layer, judged)
        some = shapely.area(ground) > 0
        write(_GROUND, ground[some], {"image": layer.images[judged[some]]})
    with publishing(folder / REVIEWS_FILE, overwrite=overwrite) as draft:
        marker = {"format": FORMAT, "task": task, "origin": json.loads(origin.stored_in(folder))}
        draft.write_text(json.dumps(marker, indent=2), encoding="utf-8")
    return len(judged)


def _grown(shapes: Shapes, share: Any) -> Shapes:
    return np.asarray(shapely.buffer(shapes, share * np.sqrt(np.nan_to_num(shapely.area(shapes))), quad_segs=2))


def _known_ground(layer: Corrected, judged: Ids) -> Shapes:
    """Return each label with a rim, and each rejected shape, less the features around that nobody judged."""
    shapes = layer.store.repaired(judged)
    ground = _grown(shapes, np.where(layer.rejected[judged], 0, _RIM))
    own, near = rows_near(_grown(shapes, 1), layer.store)
    unknown = ~np.isin(near, judged) & (bool(layer.store.crs) | (layer.images[near] == layer.images[judged[own]]))
    for i, doubtful in zip(own[unknown].tolist(), _grown(layer.store.repaired(near[unknown]), _DOUBT), strict=True):
        ground[i] = ground[i] if doubtful is None else ground[i] - doubtful
    return np.where(layer.rejected[judged], ground, shapely.union(ground, shapes))


def open_reviewed(folder: Path, task: str, dsm: PathLike | None = None) -> Any:
    """Return the task's own kind of data set."""
    origin, labels = _origin(folder, task), folder / _LABELS
    if task == "damage":
        sides = open_sides(origin.pre, origin.scenes, origin.bands, origin.gsd, origin.pre_bands)
        return replace(graded_beside(folder, pair_strips(*sides), read_table(labels), None), layout=REVIEWS)
    paths = [*find_rasters(origin.scenes), str(labels)]
    if task == "classify":
        return replace(open_classed(task, paths, bands=origin.bands, gsd=origin.gsd)[0], path=folder, layout=REVIEWS)
    dataset: Any
    if task == "buildings":
        dataset = open_datasets(paths, bands=origin.bands, gsd=origin.gsd, complete=True, dsm=dsm)[0]
    else:
        dataset = cleaned(read_gis(paths, origin.bands, origin.gsd, None, None, None, None, True, "all")[0])

    scenes, ground = [], read_table(folder / _GROUND)
    found = rows_by_mosaic([scene.mosaic for scene in dataset.scenes], [ground])
    for scene, [(_, rows)] in zip(dataset.scenes, found, strict=True):
        shapes = shapely.make_valid(reproject(ground.store.repaired(rows), ground.store.crs, scene.mosaic.crs))
        if len(rows):
            scenes.append(replace(scene, region=shapely.union_all(shapes)))
    return replace(dataset, path=folder, layout=REVIEWS, scenes=scenes, coverage="what was reviewed")


def _origin(folder: Path, task: str) -> Origin:
    file = folder / REVIEWS_FILE
    try:
        marker = json.loads(file.read_bytes())
        if marker["format"] > FORMAT:
            raise LabelError(
                f"{file} has format {marker['format']}, and this version reads {FORMAT}. Upgrade overlens."
            )
        if marker["task"] != task:
            raise LabelError(f"{folder} holds reviews for {marker['task']}, not {task}. Give that task.")
        origin = Origin.read_in(folder, json.dumps(marker["origin"]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise LabelError(f"{file} cannot be read ({error!r}). Export the reviews again.") from error
    if gone := [name for name in (*origin.scenes, *origin.pre) if "://" not in name and not Path(name).exists()]:
        raise LabelError(f"{gone[0]}, which {folder} labels, is no longer there. Put its new path in {file}.")
    return origin
