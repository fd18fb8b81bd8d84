"""Recognise a data set of objects by its layout."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from overlens.errors import LabelError, require_positive
from overlens.files import PathLike, files_under
from overlens.imagery.source import RASTER_SUFFIXES
from overlens.labels.boxes.dataset import BoxData, BoxScene, scene_of
from overlens.labels.boxes.formats import NEGATIVES, formats, label_suffixes
from overlens.labels.boxes.listing import images_under, index_listing, list_files
from overlens.labels.boxes.sheets import Sheet, Sheets
from overlens.labels.spelling import spellings
from overlens.labels.splits import Purpose, choose_splits
from overlens.labels.vector_files import OBJECT_SUFFIXES, label_files

_UPRIGHT_DEGREES = 3  # the upright box around a square that is turned this far is a tenth larger
_TURNED_SHARE = 0.2


def open_boxes(
    paths: Sequence[str],
    *,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    layer: str | None = None,
    column: str | None = None,
    object_size: float | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    purpose: Purpose = "all",
) -> list[BoxData]:
    """Open data sets with their labels as written, faults included. `purpose` chooses among their splits."""
    require_positive(gsd=gsd, **{"object-size": object_size})
    datasets, others = open_pixel_formats(paths, bands, gsd, purpose)
    bare = [path for path in others if path.is_dir() and not _vectors(path, aoi) and images_under(path)]
    if len(others) == len(bare) and not datasets:
        raise LabelError(f"{bare[0]} holds images but no labels. Give a layout that docs/object-data.md lists.")
    if any(_vectors(path, aoi) and not (path.is_dir() and images_under(path)) for path in others):
        bare = []  # loose vector files are there to label them
    if beside := [str(path) for path in others if path not in bare]:
        from overlens.labels.boxes.gis import read_gis  # pyogrio is slow to load, and the rest do without it

        whole = complete or aoi is not None
        datasets += read_gis(beside, bands, gsd, layer, column, object_size, aoi, whole, purpose)
    for listing in map(list_files, bare):
        empty = Sheets([Sheet(image, listing.split(image)) for image in listing.images], (), False, [])
        datasets.append(_dataset(listing.path, NEGATIVES, empty, bands, gsd, purpose))
    if aoi is not None:
        from overlens.labels.layouts import inside_aoi

        datasets = inside_aoi(datasets, aoi)
    return _spelt_alike(datasets)


def open_pixel_formats(
    paths: Sequence[str], bands: Sequence[int] | None, gsd: float | None, purpose: Purpose
) -> tuple[list[BoxData], list[Path]]:
    """Open the paths that are in one of `formats`. Return the rest too, less the imagery that those label."""
    given = list(dict.fromkeys(map(Path, paths)))
    if absent := [path for path in given if not path.exists()]:
        raise LabelError(f"{absent[0]} does not exist. Check the path.")
    imagery = {path: _images(path) for path in given}
    loose = [image for images in imagery.values() for image in images]
    datasets, labelled = [], set[Path]()
    # Labels that are named outrank those that are found beside a folder of images.
    for path in sorted(given, key=lambda path: bool(imagery[path])):
        if any(image.resolve() in labelled for image in imagery[path]) and not files_under(path, label_suffixes()):
            del imagery[path]
        elif found := _recognise(path, loose):
            datasets.append(_dataset(path, *found, bands, gsd, purpose))
            labelled |= {sheet.image.resolve() for sheet in found[1].sheets} if len(given) > 1 else set()
            del imagery[path]
    return sorted(datasets, key=lambda dataset: given.index(dataset.path)), list(imagery)


def _recognise(path: Path, loose: list[Path]) -> tuple[str, Sheets] | None:
    listing = index_listing(path)
    if not (listing or path.is_dir() or path.suffix.lower() in label_suffixes()):
        return None
    listing = listing or list_files(path, loose)
    for each in formats().values():
        if sheets := each.read(listing):
            return each.layout, sheets
    if path.is_file() and path.suffix.lower() not in OBJECT_SUFFIXES:
        raise LabelError(f"{path} leads to no labels in a known format. Give a layout that docs/object-data.md lists.")
    return None


def _dataset(
    path: Path, layout: str, found: Sheets, bands: Sequence[int] | None, gsd: float | None, purpose: Purpose
) -> BoxData:
    splits, notes = choose_splits(path, {sheet.split for sheet in found.sheets}, purpose)
    if not (sheets := [sheet for sheet in found.sheets if sheet.split in splits]):
        raise LabelError(f"{path} lists no image. Check that it is the whole data set.")
    scenes = [scene_of(sheet, bands, gsd) for sheet in sheets]
    if presumed := sum(sheet.presumed_empty for sheet in sheets):
        notes.append(f"{presumed:,} image(s) have no label file, and count as empty.")
    sizes = [(source.width, source.height) for scene in scenes for source in scene.mosaic.sources]
    if odd := [sheet for sheet, size in zip(sheets, sizes, strict=True) if all(sheet.size) and sheet.size != size]:
        notes.append(
            f"{len(odd):,} image(s), such as {odd[0].image}, are not of the size that their labels state. If they "
            "were resized or turned after labelling, the labels miss their objects."
        )
    askew = 0 if found.oriented else sum(len(scene.classes) for scene in scenes if _is_turned(scene))
    turned = askew > _TURNED_SHARE * sum(len(scene.classes) for scene in scenes)
    if askew:
        outcome = "the boxes count as oriented" if turned else "their upright boxes there are too large"
        notes.append(f"{askew:,} label(s) are on images that are turned on the map, so {outcome}.")
    return BoxData(
        path,
        layout,
        scenes,
        tuple(found.classes),
        found.oriented or turned,
        notes=found.notes + notes,
        upright_in_pixels=turned,
        categories=found.categories,
    )


def _is_turned(scene: BoxScene) -> bool:
    """Whether boxes that are upright in the image's pixels are not so on a north-up grid."""
    transform = scene.mosaic.sources[0].transform
    return _UPRIGHT_DEGREES < math.degrees(math.atan2(transform.d, transform.a)) % 90 < 90 - _UPRIGHT_DEGREES


def _images(path: Path) -> list[Path]:
    return images_under(path) if path.is_dir() else [path] * (path.suffix.lower() in RASTER_SUFFIXES)


def _vectors(path: Path, aoi: PathLike | None) -> list[Path]:
    return label_files(path, aoi) if path.is_dir() else [path] * (path.suffix.lower() in OBJECT_SUFFIXES)


def _spelt_alike(datasets: list[BoxData]) -> list[BoxData]:
    spelt = spellings(name for dataset in datasets for name in dataset.classes)
    return [
        replace(
            dataset,
            scenes=[replace(scene, classes=[spelt[name] for name in scene.classes]) for scene in dataset.scenes],
            classes=tuple(dict.fromkeys(spelt[name] for name in dataset.classes)),
        )
        for dataset in datasets
    ]
