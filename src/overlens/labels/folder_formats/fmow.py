"""FMoW: each site has a folder, and in it an image and a JSON file for each view and product."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from overlens.files import files_under
from overlens.imagery.bands import Bands
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import RASTER_SUFFIXES, Source, open_source
from overlens.labels.classed import ClassedData, site_scene
from overlens.labels.folder_formats import Format
from overlens.labels.text import finite, json_of

_PRODUCTS = ("ms", "rgb", "msrgb")  # best first
_WHOLE_IMAGE = -1  # the ID of a box that is no site


def _read_sites(folder: Path, bands: Sequence[int] | None, gsd: float | None) -> ClassedData | None:
    images = {path.with_suffix(""): path for path in files_under(folder, RASTER_SUFFIXES)}
    views = defaultdict(list)
    for path in files_under(folder, {".json"}):
        view, _, product = path.stem.rpartition("_")
        if product in _PRODUCTS and path.with_suffix("") in images and b"bounding_boxes" in path.read_bytes():
            views[path.with_name(view)].append((_PRODUCTS.index(product), path))
    scenes = []
    for _, path in map(min, views.values()):
        with json_of(path, "an FMoW label file") as metadata:
            boxes = metadata["bounding_boxes"]
            boxes = [box for box in (boxes if isinstance(boxes, list) else [boxes]) if box["ID"] != _WHOLE_IMAGE]
            left, top, width, height = finite([box["box"] for box in boxes], 4, "box").T
            labels = [str(box.get("category", "")) for box in boxes]
        source = _in_sensor_order(open_source(str(images[path.with_suffix("")]), bands)).without_georeference()
        shapes, place = shapely.box(left, top, left + width, top + height), path.parent.name
        sites = [f"{place} {box['ID']}" for box in boxes]
        scenes.append(site_scene(Mosaic((source,), gsd), shapes, labels, place, sites))
    return ClassedData(folder, "FMoW", scenes) if scenes else None


def _in_sensor_order(source: Source) -> Source:
    """FMoW's four bands are blue, green, red and near infrared."""
    if source.band_count == 4 and source.bands.reason in ("in file order", "by colour tag"):
        return replace(source, bands=Bands((3, 2, 1), "in FMoW order"), other_bands=(("nir", 4),))
    return source


FORMAT = Format(classify=_read_sites)
