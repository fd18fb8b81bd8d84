"""The SpaceNet layouts: a GeoJSON file for each chip, and a folder for each image product."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from overlens.files import files_under
from overlens.imagery.atlanta import find_collect
from overlens.imagery.bands import Bands
from overlens.imagery.ground import reproject
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import open_source
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.labels.vectors import read_vectors

# AOI_2_Vegas_img3457 in rounds 1 and 2; the corner's easting and northing in round 4.
_CHIP = re.compile(r"(AOI_\d+_[A-Za-z]+)_(?:.*_)?(img\d+)$|(\d{6})_(\d{7})$")
# Pan-sharpened products, best first. The others are too coarse or have no colour.
_PRODUCTS = ("RGB-PanSharpen", "PS-RGB", "3band", "Pan-Sharpen", "MUL-PanSharpen", "PS-MS")


def read_spacenet(folder: Path, bands: Sequence[int] | None, gsd: float | None) -> Dataset | None:
    """Read a SpaceNet folder; None if it is not one."""
    labels = {chip: path for path in files_under(folder, {".geojson"}) if (chip := _chip(path))}
    views = defaultdict(list)
    for path in files_under(folder, {".tif"}):
        product = next((i for i, name in enumerate(_PRODUCTS) if path.parent.name.startswith(name)), None)
        if product is not None and (chip := _chip(path)) in labels:
            views[chip].append((product, path))
    if not views:
        return None

    scenes = []
    faults: Counter[str] = Counter()
    for chip, products in views.items():
        vectors = read_vectors(labels[chip])
        faults += vectors.faults
        for path in (path for product, path in products if product == min(products)[0]):
            source = open_source(str(path), bands)
            if source.band_count == 4 and source.bands.guessed:
                source = replace(source, bands=Bands((3, 2, 1), "in SpaceNet order"))
            buildings = reproject(vectors.shapes, vectors.crs, source.crs)
            scenes.append(
                LabelledScene(Mosaic((source,), gsd), buildings, place=chip, collect=find_collect(str(path))[0])
            )
    return Dataset(folder, "SpaceNet", scenes, "whole images", faults)


def _chip(path: Path) -> str:
    match = _CHIP.search(path.stem)
    return "_".join(filter(None, match.groups())) if match else ""
