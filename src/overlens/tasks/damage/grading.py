"""Grade the buildings of planned blocks."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.imagery.ground import apply_affine, reproject
from overlens.labels.store import ShapeStore
from overlens.models.classifier import Classifier, choose_classes
from overlens.tasks.damage.locating import Located
from overlens.tasks.damage.survey import Survey
from overlens.tasks.damage.views import NONE, Block, Observation

NO_IMAGERY, CLOUD, MASK = "no-imagery", "cloud", "mask"


@dataclass
class Grades:
    """A row for each footprint. What is not known is NaN or None."""

    grade: Ids  # NONE if the building was not observed
    probabilities: Floats
    embeddings: Floats  # with no columns, unless they were asked for
    hidden_by: Shapes
    before: Shapes  # strips
    after: Shapes
    before_file: Shapes
    after_file: Shapes
    shift_m: Floats  # of the ground, from before to after
    offset_m: Floats  # of the building in the after-image, from its footprint
    spurious: Mask  # found in a cloud, or again on a lesser strip

    @classmethod
    def unobserved(cls, count: int, classes: int, width: int = 0) -> "Grades":
        return cls(
            grade=np.full(count, NONE, dtype=np.int8),
            probabilities=np.full((count, classes), np.nan, dtype=np.float32),
            embeddings=np.full((count, width), np.nan, dtype=np.float16),
            hidden_by=np.array([NO_IMAGERY], dtype=object).repeat(count),
            **{name: np.full(count, None) for name in ("before", "after", "before_file", "after_file")},
            shift_m=np.full((count, 2), np.nan, dtype=np.float32),
            offset_m=np.full((count, 2), np.nan, dtype=np.float32),
            spurious=np.zeros(count, dtype=bool),
        )

    def put(self, rows: Ids, other: "Grades", chosen: Mask) -> None:
        for column in fields(self):
            getattr(self, column.name)[rows[chosen]] = getattr(other, column.name)[chosen]

    def hide(self, rows: Ids, cause: str) -> None:
        self.grade[rows], self.probabilities[rows], self.hidden_by[rows] = NONE, np.nan, cause


def grade(
    blocks: Sequence[Block], stores: Sequence[ShapeStore], model: Classifier, survey: Survey, width: int = 0
) -> list[Grades]:
    """Return each store's grades, with embeddings if given their `width`. Rows in no block are not observed."""
    results = {store: Grades.unobserved(len(store), len(model.card.classes), width) for store in stores}
    with closing(survey.aligned(blocks, partial(_grade, model, width), "Grading")) as graded:
        for block, grades in graded:
            strips = dict(enumerate(block.ground.pairing.strips))
            grades.before[:], grades.after[:] = ([*map(strips.get, side)] for side in (grades.before, grades.after))
            # A footprint can be in the bounds of two pairings, of which only one shows it.
            news = np.not_equal(grades.hidden_by, NO_IMAGERY) | grades.spurious | bool(block.borrowed)
            results[block.store].put(block.rows, grades, news)
    return list(results.values())


def grade_located(
    found: Sequence[Located], model: Classifier, survey: Survey, width: int = 0
) -> list[tuple[Ids, Grades]]:
    """Return, for each pairing, the rows of its distinct buildings and the grades of all its rows."""
    blocks = [block for located in found for block in located.blocks()]
    results = grade(blocks, [located.store for located in found], model, survey, width)
    return [(located.distinct(grades.spurious), grades) for located, grades in zip(found, results, strict=True)]


def _grade(model: Classifier, width: int, seen: Observation) -> Grades:
    """Return a block's grades, with each strip as its number."""
    block, card = seen.block, model.card
    grid, strips = block.ground.grid, block.ground.pairing.strips
    grades = Grades.unobserved(len(block.rows), len(card.classes), width)
    grades.spurious = seen.spurious()
    grades.hidden_by[seen.after.clouded] = CLOUD
    members = np.flatnonzero((seen.after.strip != NONE) & ~grades.spurious)
    grades.hidden_by[members] = None
    cutouts = seen.cutouts(members).at(card.framing.side)
    grades.probabilities[members], grades.embeddings[members] = model.embedded(cutouts, width)
    grades.grade[members] = choose_classes(grades.probabilities[members], card.class_weights)

    def in_metres(pixels: Floats | None) -> Floats:
        return np.full(2, np.nan) if pixels is None else pixels * grid.gsd * (1, np.sign(grid.transform.e))

    def files(strip: int, rows: Ids) -> list[str]:
        mosaic = strips[strip].mosaic
        points = apply_affine(shapely.points(seen.centres[rows]), grid.transform)
        return mosaic.file_names_at(reproject(points, grid.crs, mosaic.crs))

    views = np.column_stack([seen.before.strip, seen.after.strip])[members]
    for before, after in np.unique(views, axis=0).tolist():
        rows = members[(views == (before, after)).all(axis=1)]
        grades.after[rows], grades.after_file[rows] = after, files(after, rows)
        grades.offset_m[rows] = in_metres(seen.offsets.known(after))
        if before != NONE:
            grades.before[rows], grades.before_file[rows] = before, files(before, rows)
            grades.shift_m[rows] = in_metres(seen.offsets.between(before, after))
    return grades
