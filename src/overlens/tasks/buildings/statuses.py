"""The layer that marks footprints as new or matched, and a map's other buildings as missing or not observed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow

from overlens.arrays import Ids
from overlens.engine.scenes import SceneRun
from overlens.imagery.ground import reproject
from overlens.labels.annotated import Part, write_annotated
from overlens.labels.areas import Areas
from overlens.labels.mapped import Mapped
from overlens.labels.names import NOT_OBSERVED
from overlens.labels.output import VectorOutput
from overlens.labels.store import ShapeStore
from overlens.models.classifier import Classifier
from overlens.tasks.buildings.existing import Comparison
from overlens.tasks.buildings.footprints import Footprints

STATUSES = NEW, MATCHED, MISSING, _ = ("new", "matched", "missing", NOT_OBSERVED)


def write_statuses(
    destination: VectorOutput,
    batches: Iterable[tuple[SceneRun, Footprints]],
    areas: Mapping[SceneRun, Any],
    mapped: Mapped,
    workers: int,
) -> tuple[dict[str, Any], str | None]:
    """Write the footprints and then the mapped buildings that have none. Return the counts and the layer's CRS.

    `areas` has every scene, with its area of interest or None. A footprint outside it is not written, but still
    accounts for a mapped building inside it.
    """
    wkbs, scores = defaultdict(list), defaultdict(list)
    names: defaultdict[SceneRun, list[str]] = defaultdict(list)
    for run, found in batches:
        wkbs[run].append(ShapeStore.of(found.shapes, None).wkb)
        scores[run].append(found.scores.round(4))
        names[run] += run.mosaic.file_names_at(found.shapes)

    table, clouds = mapped.table, Classifier("clouds", "classify")
    unfound = np.ones(len(table.store), dtype=bool)
    unfound_columns = {
        "status": np.full(len(unfound), NOT_OBSERVED, dtype=object),
        "score": np.full(len(unfound), np.nan),
        "image": np.full(len(unfound), None),
    }
    parts, columns, shifts = [], [], []
    for run, area in areas.items():
        store = ShapeStore(pyarrow.concat_arrays([table.store.wkb[:0], *wkbs.pop(run, ())]), run.mosaic.crs)
        comparison = Comparison(run, store, mapped, workers, alone=len(areas) == 1)
        best, seen = comparison.matches()
        written = _inside(area, run, store, np.arange(len(store)))
        # How far beyond the area the search went depends on the blocks, so nothing that lies wholly there counts.
        unfound[_inside(area, run, table.store, seen)] = False
        unfound[best[written][best[written] >= 0]] = False
        missing = _inside(area, run, table.store, comparison.in_view(unfound, clouds))
        unfound_columns["status"][missing] = MISSING
        # Shapes in pixels mean nothing without their file, whether or not they were observed.
        for rows in table.store.batches(missing if run.mosaic.placed else comparison.rows):
            shapes = reproject(table.store.as_given(rows), table.store.crs, run.mosaic.crs)
            unfound_columns["image"][rows] = run.mosaic.file_names_at(shapes)

        own = table.columns.take(pyarrow.array(best, mask=best < 0))
        parts.append(Part(store, written, own))
        status = np.array([MATCHED, NEW], dtype=object)[(best < 0).astype(int)]
        score, image = np.concatenate([np.empty(0), *scores[run]]), np.array(names[run], dtype=object)
        columns.append({"status": status, "score": score, "image": image})
        shifts += [comparison.shift * (1, -1) * run.grid.gsd] if len(seen) else []

    for is_point in (False, True):
        parts.append(Part(table.store, np.flatnonzero(unfound & (mapped.is_point == is_point)), table.columns))
        columns.append(unfound_columns | ({"area_m2": unfound_columns["score"]} if is_point else {}))

    def annotate(part: int, rows: Ids) -> dict[str, Any]:
        chosen = {name: values[rows] for name, values in columns[part].items()}
        return chosen | {"class": np.full(len(rows), "building", dtype=object)}

    _, crs = write_annotated(destination, parts, annotate, [run.mosaic for run in areas])
    counts = Counter(status for part, own in zip(parts, columns, strict=True) for status in own["status"][part.rows])
    summary = {
        "mapped": len(unfound),
        "found": int((~unfound).sum()),
        "status": {status: counts[status] for status in STATUSES},
        "shift_m": (np.median(shifts or [(0, 0)], axis=0).round(1) + 0).tolist(),
    }
    return summary, crs


def _inside(area: Any, run: SceneRun, store: ShapeStore, rows: Ids) -> Ids:
    return rows if area is None else rows[Areas(np.array([area]), run.mosaic.crs).holding(store, rows) >= 0]
