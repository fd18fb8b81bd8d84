"""Data sets of graded buildings: xBD, or before and after scenes beside a vector file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from overlens.errors import LabelError, did_you_mean
from overlens.files import PathLike
from overlens.imagery.mosaic import overlap_widely
from overlens.imagery.pairings import Pairing, extents, open_sides, pair_strips, phase_of
from overlens.imagery.strips import Strip, open_strips
from overlens.labels.classed import ClassedData, ClassedScene
from overlens.labels.layouts import group_inputs
from overlens.labels.names import GRADES
from overlens.labels.store import ShapeStore
from overlens.labels.tables import Table, read_table
from overlens.labels.xbd import XbdImage, xbd_images, xbd_labels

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
    xbd = [Path(path) for path in paths if Path(path).is_dir() and xbd_labels(Path(path))]
    datasets = [_read_xbd(folder, bands, gsd) for folder in xbd]
    for name, rasters, vectors in group_inputs([path for path in paths if Path(path) not in xbd], aoi):
        if len(vectors) > 1:
            raise LabelError(
                f"{name} has several vector files, {vectors[0].name} and {vectors[1].name} among them. "
                "Name the scenes and the one file of grades, in place of their folder."
            )
        table = read_table(vectors[0], layer)
        datasets.append(graded_beside(name, _pairings(rasters, bands, gsd), table, column))
    return datasets


def _read_xbd(folder: Path, bands: Sequence[int] | None, gsd: float | None) -> ClassedData:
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
