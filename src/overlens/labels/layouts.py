"""Recognise a data set by its layout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, TypeVar

from overlens.errors import LabelError
from overlens.files import PathLike, files_under
from overlens.imagery.look import LookLike
from overlens.imagery.mosaic import Mosaic, attach_dsm
from overlens.imagery.source import RASTER_SUFFIXES
from overlens.labels.aoi import areas_of_interest
from overlens.labels.beside import read_beside
from overlens.labels.boxes.dataset import BoxData
from overlens.labels.classed import ClassedData
from overlens.labels.dataset import Dataset
from overlens.labels.folder_formats import read_folders
from overlens.labels.folder_formats.xbd import xbd_labels
from overlens.labels.splits import Purpose, choose_splits, split_named
from overlens.labels.vector_files import NAMED_SUFFIXES, label_files

Beside: TypeAlias = tuple[Path, list[Path], list[Path]]  # a name, rasters and vector files
_Data = TypeVar("_Data", Dataset, BoxData)
_Split = TypeVar("_Split", Dataset, ClassedData)

_LAYOUTS = "Give rasters with a vector file of polygons, or another layout that docs/training.md lists."


def open_datasets(
    paths: Sequence[str],
    *,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    layer: str | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    dsm: PathLike | None = None,
    look: LookLike | None = None,
    purpose: Purpose = "all",
) -> list[Dataset]:
    """Open each folder as a data set. Files, and folders of imagery or labels alone, together make one more."""
    datasets, others = read_folders("buildings", paths, bands, gsd)
    whole = complete or aoi is not None
    for name, rasters, vectors in group_inputs(others, aoi):
        imagery = [file for file in rasters if dsm is None or file.resolve() != Path(dsm).resolve()]
        datasets.append(read_beside(name, imagery, vectors, bands=bands, gsd=gsd, layer=layer, complete=whole))
    datasets = in_splits(datasets, paths, purpose)
    mosaics = iter(attach_dsm([scene.mosaic.with_look(look) for data in datasets for scene in data.scenes], dsm))
    datasets = [replace(d, scenes=[replace(scene, mosaic=next(mosaics)) for scene in d.scenes]) for d in datasets]
    return datasets if aoi is None else inside_aoi(datasets, aoi)


def group_inputs(
    paths: Sequence[str], not_labels: PathLike | None = None, suffixes: frozenset[str] = NAMED_SUFFIXES
) -> list[Beside]:
    """Sort files and folders into groups of rasters with the vector files that label them."""
    groups: list[Beside] = []
    loose_rasters: list[Path] = []
    loose_vectors: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise LabelError(f"{path} does not exist. Check the path.")
        if not path.is_dir():
            (loose_vectors if path.suffix.lower() in suffixes else loose_rasters).append(path)
            continue
        rasters, vectors = _imagery_in(path), label_files(path, not_labels)
        if not rasters and not vectors:
            raise LabelError(f"{path} holds neither imagery nor labels. {_LAYOUTS}")
        if rasters and vectors:
            groups += _places(path, rasters, vectors)
        else:
            loose_rasters += rasters
            loose_vectors += vectors

    if loose_rasters or loose_vectors:
        first = (loose_rasters or loose_vectors)[0]
        rasters = loose_rasters or _imagery_in(first.parent)
        vectors = loose_vectors or [
            path for path in label_files(first.parent, not_labels) if path.parent == first.parent
        ]
        if not rasters or not vectors:
            raise LabelError(f"{first} has no {'labels' if rasters else 'imagery'} beside it. {_LAYOUTS}")
        groups.append((first, rasters, vectors))
    return groups


def holds_labels(folder: Path) -> bool:
    return bool(xbd_labels(folder) or label_files(folder))


def _imagery_in(folder: Path) -> list[Path]:
    found = files_under(folder, RASTER_SUFFIXES)
    return [path for path in found if not {"masks", "labels"} & set(path.relative_to(folder).parts)]


def _places(folder: Path, rasters: list[Path], vectors: list[Path]) -> list[Beside]:
    """Split a folder whose subfolders each have imagery and labels of their own."""

    def top(path: Path) -> Path:
        return folder / path.relative_to(folder).parts[0]

    places = sorted({top(path) for path in rasters})
    if places != sorted({top(path) for path in vectors}):
        return [(folder, rasters, vectors)]
    return [(p, [r for r in rasters if top(r) == p], [v for v in vectors if top(v) == p]) for p in places]


def in_splits(datasets: list[_Split], paths: Sequence[str], purpose: Purpose) -> list[_Split]:
    """Keep the scenes that suit the purpose, in each given folder that has a `test` folder."""
    for folder in filter(Path.is_dir, map(Path, paths)):
        datasets = _in_splits_of(folder, datasets, purpose)
    return datasets


def _in_splits_of(folder: Path, datasets: list[_Split], purpose: Purpose) -> list[_Split]:
    splits = [[_split_in(folder.absolute(), scene.mosaics) for scene in data.scenes] for data in datasets]
    present = {split for own in splits for split in own if split is not None}
    if "test" not in present:
        return datasets
    chosen, notes = choose_splits(folder, present, purpose)
    kept = []
    for data, own in zip(datasets, splits, strict=True):
        scenes = [scene for scene, split in zip(data.scenes, own, strict=True) if split is None or split in chosen]
        if scenes:
            kept.append(replace(data, scenes=scenes, notes=data.notes + (notes if chosen.intersection(own) else [])))
    return kept


def _split_in(folder: Path, mosaics: Sequence[Mosaic]) -> str | None:
    """Return None for a scene that is elsewhere, and empty text for one that is not all of one split."""
    parents = {Path(source.path).absolute().parent for mosaic in mosaics for source in mosaic.sources}
    splits = {split_named(*p.relative_to(folder).parts) if p.is_relative_to(folder) else None for p in parents}
    return splits.pop() if len(splits) == 1 else ""


def inside_aoi(datasets: list[_Data], aoi: PathLike) -> list[_Data]:
    """Make an area of interest the labelled ground."""
    areas = iter(areas_of_interest(aoi, [scene.mosaic for dataset in datasets for scene in dataset.scenes]))
    return [
        replace(dataset, scenes=[replace(s, region=next(areas)) for s in dataset.scenes], coverage=f"inside {aoi}")
        for dataset in datasets
    ]
