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
from overlens.imagery.source import Source, open_source
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.labels.folder_formats import Format
from overlens.labels.vectors import read_vectors

# AOI_2_Vegas_img3457 in rounds 1 and 2; the corner's easting and northing in round 4.
_CHIP = re.compile(r"(AOI_\d+_[A-Za-z]+)_(?:.*_)?(img\d+)$|(\d{6})_(\d{7})$")
_VIEW = re.compile(r"Atlanta_nadir\d+_catid_[0-9A-F]{16}")
_ROADS = re.compile("(spacenet|_)roads_")
# Pan-sharpened products, best first. The others are too coarse or have no colour.
_PRODUCTS = ("RGB-PanSharpen", "PS-RGB", "3band", "Pan-Sharpen", "MUL-PanSharpen", "PS-MS")


def _read_buildings(folder: Path, bands: Sequence[int] | None, gsd: float | None) -> Dataset | None:
    # The roads challenges number other chips of the same cities in the same way.
    files = [path for path in files_under(folder, {".geojson", ".tif"}) if not _ROADS.search(path.stem)]
    labels = {chip: path for path in files if path.suffix.lower() == ".geojson" and (chip := _chip(path))}
    views = defaultdict(list)
    for path in (path for path in files if path.suffix.lower() == ".tif"):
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
            source = in_spacenet_order(open_source(str(path), bands))
            buildings = reproject(vectors.shapes, vectors.crs, source.crs)
            scenes.append(
                LabelledScene(Mosaic((source,), gsd), buildings, place=chip, collect=find_collect(str(path))[0])
            )
    return Dataset(folder, "SpaceNet", scenes, "whole images", faults)


def in_spacenet_order(source: Source) -> Source:
    """Four unnamed bands are blue, green, red and near infrared."""
    guessed = source.band_count == 4 and source.bands.guessed
    return replace(source, bands=Bands((3, 2, 1), "in SpaceNet order")) if guessed else source


def image_id(path: Path) -> str:
    """Return the name that the challenges have for a chip, or else the file's stem.

    >>> image_id(Path("RGB-PanSharpen_AOI_2_Vegas_img3457.tif"))
    'AOI_2_Vegas_img3457'
    >>> image_id(Path("Pan-Sharpen_Atlanta_nadir8_catid_10300100023BC100_743501_3728739.tif"))
    'Atlanta_nadir8_catid_10300100023BC100_743501_3728739'
    """
    chip, views = _chip(path), _VIEW.findall(str(path))
    if chip.startswith("AOI"):
        return chip
    return f"{views[-1]}_{chip}" if chip and views else path.stem


def _chip(path: Path) -> str:
    match = _CHIP.search(path.stem)
    return "_".join(filter(None, match.groups())) if match else ""


FORMAT = Format(buildings=_read_buildings)
