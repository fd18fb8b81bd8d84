"""Draw grades: as a picture with a legend, and as the masks that xView2 takes."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio.features
import shapely

from overlens.arrays import Ids, Pixels
from overlens.colours import GRADE_COLOURS
from overlens.errors import OutputError
from overlens.imagery.ground import reproject
from overlens.imagery.pairings import Pairing, without_phase
from overlens.imagery.picture import Picture
from overlens.imagery.source import Source
from overlens.labels.store import ShapeStore
from overlens.tasks.damage.grading import Grades
from overlens.tasks.damage.results import NAMES
from overlens.tasks.damage.views import Ground

COLOURS = tuple(GRADE_COLOURS.values())  # by grade, with NONE the last
_PICTURE_PX = 3000
_MAX_MASK_PX = 8192


def draw_grades(ground: Ground, store: ShapeStore, rows: Ids, grades: Grades, longest: int = _PICTURE_PX) -> Pixels:
    """Return the after-imagery with these rows outlined in their grades' colours, where they were graded."""
    grid = ground.grid
    picture = Picture([strip.mosaic for strip in ground.pairing.after], grid, longest)
    legend = []
    for number in (-1, 0, 1, 2, 3):  # the worst on top
        members = rows[grades.grade[rows] == number]
        for batch in store.batches(members):
            offsets = np.nan_to_num(grades.offset_m[batch]) / grid.gsd * (abs(grid.transform.a), abs(grid.transform.e))
            shapes = reproject(store.repaired(batch), store.crs, grid.crs)
            points, owners = shapely.get_coordinates(shapes, return_index=True)
            picture.outline(shapely.set_coordinates(shapes, points + offsets[owners]), grid.crs, COLOURS[number])
        legend.append((f"{len(members):,} {NAMES[number]}", COLOURS[number]))
    return picture.with_legend(legend[1:] + legend[:1])


def submission_files(pairings: Sequence[Pairing], folder: Path) -> dict[Path, tuple[Pairing, Source]]:
    """Name the damage mask of each before-image, or of each after-image where there is none."""
    files: dict[Path, tuple[Pairing, Source]] = {}
    for pairing in pairings:
        for source in (source for strip in pairing.before or pairing.after for source in strip.mosaic.sources):
            split, *words = re.split(r"[_\W]+", "_" + without_phase(Path(source.name).stem))[1:] or [""]
            if split not in ("test", "hold"):
                split, words = "test", [split, *words]
            name = "-".join(word for word in words if word not in ("", "disaster")) or "00000"
            path = folder / f"{split}_damage_{name}_prediction.png"
            if path in files or max(source.width, source.height) > _MAX_MASK_PX:
                raise OutputError(
                    f"{source.path} cannot be part of an xView2 submission, which is for images of up to "
                    f"{_MAX_MASK_PX} px a side with names that differ. Leave out --xview2."
                )
            files[path] = pairing, source
    return files


def localisation_file(damage_file: Path) -> Path:
    return damage_file.with_name(damage_file.name.replace("_damage_", "_localization_", 1))


def draw_masks(source: Source, store: ShapeStore, rows: Ids, grades: Ids) -> tuple[Pixels, Pixels]:
    """Return the localisation mask and the damage mask. A building that was not observed is 0 in the second."""
    rows = store.reaching(source.outline, source.crs, rows)
    shapes = reproject(store.repaired(rows), store.crs, source.crs)
    burnt = np.zeros((source.height, source.width), dtype=np.uint8)
    if len(rows):
        rasterio.features.rasterize(zip(shapes, grades[rows] + 2, strict=True), out=burnt, transform=source.transform)
    return burnt.clip(max=1), burnt.clip(min=1) - 1
