"""The xBD layout: images/NAME.png beside labels/NAME.json, with outlines in pixels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from overlens.arrays import Shapes
from overlens.errors import LabelError
from overlens.files import files_under
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.pairings import Pairing
from overlens.imagery.source import RASTER_SUFFIXES, open_source
from overlens.imagery.strips import Strip
from overlens.imagery.viewing import xbd_viewing
from overlens.labels.classed import ClassedData, ClassedScene
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.labels.folder_formats import Format
from overlens.labels.names import GRADES
from overlens.labels.store import ShapeStore
from overlens.labels.text import json_of
from overlens.labels.vectors import repair
from overlens.limits import wkt_excess

# Pixels are 0.45 to 0.5 m. The `gsd` in the labels is that of the satellite's multispectral sensor.
GSD = 0.5
_MAY_NOT_STAND = ("destroyed", "un-classified")


class XbdImage(NamedTuple):
    mosaic: Mosaic
    place: str
    after: bool
    shapes: Shapes
    grades: list[str]  # empty text on a before-image
    faults: Counter[str]


def xbd_labels(folder: Path) -> list[Path]:
    return [path for path in files_under(folder, {".json"}) if path.stem.endswith("_disaster")]


def xbd_images(folder: Path, bands: Sequence[int] | None, gsd: float | None, named: str = "*") -> Iterator[XbdImage]:
    images = {path.stem: path for path in files_under(folder, RASTER_SUFFIXES) if path.parent.name == "images"}
    for label in (label for label in xbd_labels(folder) if label.match(named)):
        if label.stem not in images:
            raise LabelError(f"{label} has no image of the same name under images/. Add it or remove the label.")
        with json_of(label, "an xBD label file") as document:
            features = document["features"]["xy"]
            if excess := next(filter(None, (wkt_excess(f["wkt"] or "") for f in features)), None):
                raise LabelError(f"{label} has a shape that {excess}. Get a new copy.")
            outlines = shapely.from_wkt(np.array([f["wkt"] for f in features], dtype=object), on_invalid="fix")
            grades = [str(f["properties"].get("subtype", "")) for f in features]
        shapes, kept, faults = repair(outlines)
        source = open_source(str(images[label.stem]), bands).without_georeference()
        look, sun, _ = xbd_viewing(document) or (None, None, None)
        mosaic = Mosaic((source,), gsd or GSD, stated_look=look, stated_sun=sun)
        place, after = label.stem.rsplit("_", 2)[0], label.stem.endswith("_post_disaster")
        yield XbdImage(mosaic, place, after, shapes, [grades[i] for i in kept], faults)


def _read_buildings(folder: Path, bands: Sequence[int] | None, gsd: float | None) -> Dataset | None:
    if not xbd_labels(folder):
        return None
    scenes = []
    faults: Counter[str] = Counter()
    for image in xbd_images(folder, bands, gsd):
        fallen = np.array([grade in _MAY_NOT_STAND for grade in image.grades], dtype=bool)
        faults += image.faults
        scenes.append(
            LabelledScene(
                image.mosaic,
                image.shapes[~fallen],
                image.place,
                ignored=image.shapes[fallen],
                loose=image.after,
                damaged=np.array([grade == "major-damage" for grade in image.grades], dtype=bool)[~fallen],
                collect=image.place.rpartition("_")[0],
            )
        )
    return Dataset(folder, "xBD", scenes, "whole images", faults)


def _read_grades(folder: Path, bands: Sequence[int] | None, gsd: float | None) -> ClassedData | None:
    if not xbd_labels(folder):
        return None
    places: defaultdict[str, dict[bool, XbdImage]] = defaultdict(dict)
    for image in xbd_images(folder, bands, gsd):
        places[image.place][image.after] = image
    scenes = [
        ClassedScene(
            Pairing((Strip(views[False].mosaic),) if False in views else (), (Strip(views[True].mosaic),)),
            ShapeStore.of(views[True].shapes, None),
            [grade if grade in GRADES else "" for grade in views[True].grades],
            place=place,
            group=place.rpartition("_")[0],
        )
        for place, views in places.items()
        if True in views
    ]
    if not scenes:
        raise LabelError(f"{folder} has no after-image, and only those carry grades. Add the post_disaster files.")
    return ClassedData(folder, "xBD", scenes)


FORMAT = Format(buildings=_read_buildings, damage=_read_grades)
