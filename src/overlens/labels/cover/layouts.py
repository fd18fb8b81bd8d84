"""Recognise land-cover data by its layout, and give all data sets the same classes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from overlens.errors import LabelError
from overlens.files import PathLike, as_list, files_under
from overlens.imagery.mosaic import attach_dsm
from overlens.imagery.source import RASTER_SUFFIXES
from overlens.labels.cover.dataset import UNLABELLED, CoverData
from overlens.labels.cover.legend import Labelled, colours_of, listed, merge
from overlens.labels.cover.masks import read_masks
from overlens.labels.cover.pairs import Found, for_purpose, names_masks, split_of_folder
from overlens.labels.cover.table import ClassTable, find_table, read_class_table
from overlens.labels.splits import Purpose
from overlens.labels.vector_files import VECTOR_SUFFIXES


class _Masked(NamedTuple):
    name: Path
    images: list[Found]
    masks: list[Found]


def open_cover(
    paths: PathLike | Iterable[PathLike],
    *,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    layer: str | None = None,
    column: str | None = None,
    classes: PathLike | None = None,
    aoi: PathLike | None = None,
    dsm: PathLike | None = None,
    purpose: Purpose = "all",
) -> list[CoverData]:
    """Open each folder as a data set. Files, and folders of imagery or labels alone, together make one more."""
    given = None if classes is None else read_class_table(Path(classes))
    not_data = {Path(path).resolve() for path in (dsm, aoi) if path is not None}
    masked, others = _find_masks(list(map(Path, as_list(paths))), not_data)
    found = []
    for name, images, masks in masked:
        table = given or _table_near(for_purpose(masks, purpose)[0][0])
        labelled = read_masks(name, images, masks, table, bands=bands, gsd=gsd, purpose=purpose)
        found.append(_credited(labelled, None if given else table))
    if others:
        from overlens.labels.cover.polygons import read_polygons
        from overlens.labels.layouts import group_inputs

        for name, rasters, vectors in group_inputs(list(map(str, others)), aoi):
            roots = [next((root for root in others if root in path.parents), path.parent) for path in rasters]
            images = [
                Found(path, root) for path, root in zip(rasters, roots, strict=True) if path.resolve() not in not_data
            ]
            table = given or find_table([vectors[0].parent, roots[0]])
            labelled = read_polygons(
                name, images, vectors, table, bands=bands, gsd=gsd, layer=layer, column=column, purpose=purpose
            )
            found.append(_credited(labelled, None if given else table))
    return list(_with_shared_classes(_completed(found, aoi, dsm)))


def _find_masks(paths: list[Path], not_data: set[Path]) -> tuple[list[_Masked], list[Path]]:
    """Return the data sets of masks, and the paths that are of none."""
    masked = []
    loose: dict[Path, list[Found]] = {}
    for path in paths:
        if not path.exists():
            raise LabelError(f"{path} does not exist. Check the path.")
        root, files = (path, files_under(path, RASTER_SUFFIXES)) if path.is_dir() else (path.parent, [path])
        rasters = [Found(f, root) for f in files if f.suffix.lower() in RASTER_SUFFIXES and f.resolve() not in not_data]
        masks = [file for file in rasters if file.mask_folder]
        if 0 < len(masks) < len(rasters) and not _is_mask_folder(path, rasters):
            masked.append(_Masked(path, [file for file in rasters if not file.mask_folder], masks))
        else:
            loose[path] = rasters
    if not loose or any(not files or _holds_vectors(path, not_data) for path, files in loose.items()):
        return masked, list(loose)

    of_masks = [path for path, files in loose.items() if _is_mask_folder(path, files) or files[0].mask_folder]
    if len(loose) == 2 and len(of_masks) != 1:
        of_masks = list(loose)[1:]
    if not of_masks and _holds_vectors(next(iter(loose)).parent, not_data):
        return masked, list(loose)
    of_images = [path for path in loose if path not in of_masks]
    if not of_masks or not of_images:
        raise LabelError(
            f"{next(iter(loose))} has no {'images' if of_masks else 'masks or polygons'} with it. Give a folder that "
            "holds images/ and masks/, or the images and then their masks, or imagery and a vector file."
        )
    if len(of_images) == len(of_masks) and all(path.is_dir() for path in loose):
        return masked + [_Masked(i, loose[i], loose[m]) for i, m in zip(of_images, of_masks, strict=True)], []
    images, masks = ([file for path in side for file in loose[path]] for side in (of_images, of_masks))
    return [*masked, _Masked(of_images[0], images, masks)], []


def _is_mask_folder(path: Path, rasters: list[Found]) -> bool:
    """A folder called `segmentation` can as well hold a whole data set, whose masks are told by their own names."""
    named = names_masks(path.stem) or (path.is_file() and names_masks(path.parent.name))
    return named and len({bool(file.mask_folder) for file in rasters}) == 1


def _holds_vectors(path: Path, not_data: set[Path]) -> bool:
    return any(file.resolve() not in not_data for file in files_under(path, VECTOR_SUFFIXES - {".json"}))


def _table_near(mask: Found) -> ClassTable | None:
    """Look from the mask's folder up to the one given, and on while that is only a part of a data set."""
    folders = [mask.root.joinpath(*mask.folders[:depth]).absolute() for depth in range(len(mask.folders), -1, -1)]
    while names_masks(folders[-1].name) or split_of_folder(folders[-1].name):
        folders.append(folders[-1].parent)
    return find_table(folders)


def _credited(labelled: Labelled, table: ClassTable | None) -> Labelled:
    return labelled._replace(notes=[f"The class table is {table.path}.", *labelled.notes]) if table else labelled


def _completed(found: list[Labelled], aoi: PathLike | None, dsm: PathLike | None) -> Iterator[Labelled]:
    """Add the DSM and the area of interest, and leave out scenes that have no label."""
    scenes = [scene for labelled in found for scene in labelled.scenes]
    mosaics = attach_dsm([scene.mosaic for scene in scenes], dsm)
    scenes = [replace(scene, mosaic=mosaic) for scene, mosaic in zip(scenes, mosaics, strict=True)]
    if aoi is not None:
        from overlens.labels.aoi import areas_of_interest

        areas = areas_of_interest(aoi, mosaics)
        scenes = [replace(s, aoi=area, region=s.region & area) for s, area in zip(scenes, areas, strict=True)]
    remaining = iter(scenes)
    for labelled in found:
        kept = [scene for scene in islice(remaining, len(labelled.scenes)) if scene.region.area]
        if not kept or not labelled.classes:
            where = "" if aoi is None else f" inside {aoi}"
            raise LabelError(
                f"{labelled.path} has no labelled pixel{where}. {' '.join(labelled.notes)} "
                "Check its values against the class table: 255 and no data are unlabelled."
            )
        if empty := len(labelled.scenes) - len(kept):
            labelled.notes.append(f"{empty:,} scene(s) have no labelled pixel and are left out.")
        yield labelled._replace(scenes=kept)


def _with_shared_classes(datasets: Iterable[Labelled]) -> Iterator[CoverData]:
    found = list(datasets)
    classes, positions = merge([entry for labelled in found for entry in labelled.classes], found[0].path)
    numbers = tuple(entry.id for entry in classes if entry.id is not None)
    ids = numbers if len(set(numbers)) == len(classes) else None
    names, colours = tuple(entry.name for entry in classes), colours_of(classes)
    remaining = iter(positions)
    for path, layout, scenes, own, counts, notes in found:
        renumbered = np.full(256, UNLABELLED, dtype=np.uint8)
        renumbered[: len(own)] = list(islice(remaining, len(own)))
        shared = {int(renumbered[i]): counts[i] for i in range(len(own))}
        if absent := [entry.name for i, entry in enumerate(own) if not counts[i]]:
            notes.append(f"No pixel is labelled {listed(absent)}.")
        pixels = tuple(shared.get(i, 0) for i in range(len(classes)))
        scenes = [replace(scene, renumbered=renumbered) for scene in scenes]
        yield CoverData(path, layout, scenes, names, colours, ids, pixels, notes)
