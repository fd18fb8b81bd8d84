"""Grade a run's buildings, whether supplied or found, and note where each one lies."""

import numpy as np

from overlens.arrays import Ids
from overlens.errors import LabelError
from overlens.imagery.pairings import Pairing
from overlens.labels.annotated import Part
from overlens.labels.areas import Areas
from overlens.labels.tables import Table
from overlens.models.classifier import Classifier
from overlens.tasks.damage.grading import MASK, grade, grade_located
from overlens.tasks.damage.locating import Located
from overlens.tasks.damage.results import Graded
from overlens.tasks.damage.survey import Survey, plan_blocks
from overlens.tasks.damage.views import Ground

Shown = dict[Pairing, tuple[Ground, int, Ids]]  # for each pairing: its ground, and which rows of which result it holds


def grade_supplied(
    table: Table, rows: Ids, grounds: list[Ground], model: Classifier, survey: Survey, width: int
) -> tuple[list[Graded], Shown]:
    shown: Shown = {}
    blocks = []
    for ground in (ground for ground in grounds if ground.pairing.after):
        mosaics = ground.pairing.mosaics
        members = np.intersect1d(table.rows_on(mosaics, alone=len(grounds) == 1), rows, assume_unique=True)
        shown[ground.pairing] = ground, 0, members
        blocks += plan_blocks(ground, table.store, members)
    if len(table.store) and not blocks:
        name = next(iter(shown)).after[0].mosaic.name
        raise LabelError(f"No footprint of {table.path} lies on {name}. Check that both have the right CRS and place.")
    return [Graded(Part(table.store, rows, table.columns), *grade(blocks, [table.store], model, survey, width))], shown


def grade_found(found: list[Located], model: Classifier, survey: Survey, width: int) -> tuple[list[Graded], Shown]:
    graded = [
        Graded(Part(located.store, rows), grades)
        for located, (rows, grades) in zip(found, grade_located(found, model, survey, width), strict=True)
    ]
    return graded, {f.ground.pairing: (f.ground, i, graded[i].part.rows) for i, f in enumerate(found)}


def located_in(graded: Graded, hidden: Areas | None, districts: Areas | None) -> Graded:
    store, rows, _ = graded.part
    if hidden:
        graded.grades.hide(rows[hidden.holding(store, rows) >= 0], MASK)
    if districts is None:
        return graded
    names = np.array([*districts.names, None], dtype=object)
    return graded._replace(zones=names[districts.holding(store, np.arange(len(store)))])


def with_image_names(graded: list[Graded], shown: Shown) -> list[Graded]:
    names = [each.grades.after_file.copy() for each in graded]
    for pairing, (_, i, rows) in shown.items():
        unnamed = rows[np.equal(names[i][rows], np.array(None))]
        names[i][unnamed] = (pairing.after or pairing.before)[0].mosaic.sources[0].name
    return [each._replace(image=image) for each, image in zip(graded, names, strict=True)]
