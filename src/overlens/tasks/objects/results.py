"""Turn a scene's detections into the rows of a map layer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from overlens.boxes import Detections
from overlens.engine.scenes import SceneRun
from overlens.imagery.ground import reproject
from overlens.labels.output import Features
from overlens.tasks.objects.labels import shapes_of

_AT_ONCE = 20_000


def column_types(*, measurable: bool, oriented: bool, families: bool) -> dict[str, str]:
    sizes = ("area_m2", "length_m", "width_m") if measurable else ("length_px", "width_px")
    texts = ("image", "class", *(["family"] if families else []))
    return (
        {"score": "float64"}
        | dict.fromkeys(texts, "string")
        | dict.fromkeys((*sizes, *["angle"] * oriented), "float64")
    )


def as_features(
    run: SceneRun, found: Detections, classes: Sequence[str], families: Mapping[str, str], crs: str | None
) -> Iterator[Features]:
    """Yield batches with every column that `column_types` can name."""
    mosaic = run.mosaic
    for start in range(0, len(found.scores), _AT_ONCE):
        boxes, scores, numbers = (values[start : start + _AT_ONCE] for values in found)
        shapes, names = shapes_of(boxes, run.grid), [classes[number] for number in numbers]
        width, length = np.sort(boxes[:, 2:4], axis=1).T
        columns: dict[str, Any] = {
            "score": scores.round(4),
            "image": mosaic.file_names_at(shapes),
            "class": names,
            "family": [families.get(name) for name in names],
            "area_m2": mosaic.areas_m2(shapes).round(2),
            "length_m": (length * run.grid.gsd).round(2),
            "width_m": (width * run.grid.gsd).round(2),
            "length_px": (length * own_pixels(run)).round(2),
            "width_px": (width * own_pixels(run)).round(2),
            # Of the longer side, clockwise from the top of the map.
            "angle": (np.degrees(boxes[:, 4]) + 90 * (boxes[:, 2] >= boxes[:, 3])).round(1) % 180,
        }
        yield Features(reproject(shapes, mosaic.crs, crs), columns)


def own_pixels(run: SceneRun) -> float:
    """Return how many of the imagery's own pixels one of the grid's spans."""
    return run.grid.gsd / run.mosaic.gsd if run.mosaic.gsd else float(run.grid.transform.a)
