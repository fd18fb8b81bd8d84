"""The xBD layout: images/NAME.png beside labels/NAME.json, with outlines in pixels."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from overlens.errors import LabelError
from overlens.files import files_under
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import RASTER_SUFFIXES, open_source
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.labels.vectors import repair

# Pixels are 0.45 to 0.5 m. The `gsd` in the labels is that of the satellite's multispectral sensor.
GSD = 0.5
_MAY_NOT_STAND = ("destroyed", "un-classified")


def xbd_labels(folder: Path) -> list[Path]:
    return [path for path in files_under(folder, {".json"}) if path.stem.endswith("_disaster")]


def read_xbd(folder: Path, bands: Sequence[int] | None, gsd: float | None) -> Dataset | None:
    """Read an xBD folder; None if it is not one."""
    if not (labels := xbd_labels(folder)):
        return None
    images = {path.stem: path for path in files_under(folder, RASTER_SUFFIXES) if path.parent.name == "images"}
    scenes = []
    faults: Counter[str] = Counter()
    for label in labels:
        if label.stem not in images:
            raise LabelError(f"{label} has no image of the same name under images/. Add it or remove the label.")
        try:
            features = json.loads(label.read_bytes())["features"]["xy"]
            outlines = shapely.from_wkt(np.array([f["wkt"] for f in features], dtype=object), on_invalid="fix")
            fallen = np.array([f["properties"].get("subtype") in _MAY_NOT_STAND for f in features], dtype=bool)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise LabelError(f"{label} is not an xBD label file ({error!r}). Get a new copy.") from error
        shapes, kept, found = repair(outlines)
        faults += found
        scenes.append(
            LabelledScene(
                Mosaic((open_source(str(images[label.stem]), bands).without_georeference(),), gsd or GSD),
                buildings=shapes[~fallen[kept]],
                ignored=shapes[fallen[kept]],
                place=label.stem.rsplit("_", 2)[0],
                loose=label.stem.endswith("_post_disaster"),
            )
        )
    return Dataset(folder, "xBD", scenes, "whole images", faults)
