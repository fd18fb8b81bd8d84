"""Data sets of graded buildings: xBD, or before and after scenes beside a vector file."""

import re
from collections.abc import Sequence
from pathlib import Path

from overlens.errors import LabelError, did_you_mean
from overlens.files import PathLike
from overlens.imagery.mosaic import overlap_widely
from overlens.imagery.pairings import Pairing, extents, open_sides, pair_strips, phase_of
from overlens.imagery.strips import open_strips
from overlens.labels.classed import ClassedData, ClassedScene
from overlens.labels.folder_formats import read_folders
from overlens.labels.layouts import group_inputs
from overlens.labels.names import GRADES
from overlens.labels.tables import Table, read_table

_USUAL_COLUMNS = ("damage", "subtype", "grade", "class")
_SPELLINGS = {re.sub("-", "", grade): grade for grade in GRADES} | {
    **dict.fromkeys(("none", "undamaged", "novisibledamage"), GRADES[0]),
    "minor": GRADES[1],
    "major": GRADES[2],
    **dict.fromkeys(("", "unclassified", "notobserved", "unknown"), ""),
}


def open_graded(
    paths: Sequence[str],
    *,
    bands: Sequence[int] | None,
    gsd: float | None,
    layer: str | None,
    column: str | None,
    aoi: PathLike | None,
) -> list[ClassedData]:
    """Open each folder as a data set, and files together as one more."""
    datasets, others = read_folders("damage", paths, bands, gsd)
    for name, rasters, vectors in group_inputs(others, aoi):
        if len(vectors) > 1:
            raise LabelError(
                f"{name} has several vector files, {vectors[0].name} and {vectors[1].name} among them. "
                "Name the scenes and the one file of grades, in place of their folder."
            )
        table = read_table(vectors[0], layer)
        datasets.append(graded_beside(name, _pairings(rasters, bands, gsd), table, column))
    return datasets


def _pairings(rasters: list[Path], bands: Sequence[int] | None, gsd: float | None) -> list[Pairing]:
    """Tell before from after by the names of files and folders, or else by two dates."""
    phases = {str(path): phase_of(path.stem) or phase_of(path.parent.name) for path in rasters}
    if all(phases.values()) and "after" in phases.values():
        pre, post = ([path for path in phases if phases[path] == side] for side in ("before", "after"))
        return pair_strips(*open_sides(pre, post, bands, gsd))
    strips = open_strips(list(phases), bands, gsd)
    dates = {strip.date for strip in strips}
    if len(dates) == 2 and None not in dates:
        latest = strips[0].date
        return pair_strips([s for s in strips if s.date != latest], [s for s in strips if s.date == latest])
    pairings = pair_strips([], strips)
    if "before" in phases.values() or any(overlap_widely(extents(pairing.mosaics)) for pairing in pairings):
        raise LabelError(
            f"It is not clear which of {', '.join(path.name for path in rasters[:3])} show before and which after. "
            "Put `pre` or `post` in the name of each file, or of its folder."
        )
    return pairings


def graded_beside(name: Path, pairings: list[Pairing], table: Table, column: str | None) -> ClassedData:
    if (values := table.column(column, _USUAL_COLUMNS)) is None:
        raise LabelError(f"{table.path} has no `damage` column. Name the column of grades with --class-column.")
    known = {value: spelt_grade(value, table.path) for value in dict.fromkeys(values)}
    scenes = []
    for pairing in (pairing for pairing in pairings if pairing.after):
        mosaics = pairing.mosaics
        rows = table.rows_on(mosaics, alone=len(pairings) == 1)
        labels = [known[values[row]] for row in rows]
        scenes.append(ClassedScene(pairing, table.store.taken(rows), labels, mosaics[-1].sources[0].name, name.name))
    if not any(any(scene.labels) for scene in scenes):
        raise LabelError(f"No graded polygon of {table.path} lies on the imagery. Check its grades and its CRS.")
    return ClassedData(name, "scenes beside graded polygons", scenes, table.notes)


def spelt_grade(value: str, path: Path) -> str:
    spelling = re.sub(r"[\W_]", "", value.lower())
    if spelling not in _SPELLINGS:
        raise LabelError(
            f"{path} has the grade {value!r}. {did_you_mean(value, GRADES)}"
            f"Write grades as {', '.join(GRADES)}, or leave the cell empty."
        )
    return _SPELLINGS[spelling]
