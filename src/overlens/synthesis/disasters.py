"""Render a town before and after a fire, a flood or a storm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Floats, Ids, Pixels, Shapes
from overlens.errors import OverlensError, require_positive
from overlens.files import check_output
from overlens.imagery.ground import apply_affine
from overlens.labels.names import GRADES
from overlens.labels.output import Features, VectorOutput
from overlens.synthesis.aftermath import Canvas
from overlens.synthesis.mesh import heading
from overlens.synthesis.render import render_town
from overlens.synthesis.sample import CORNER, CRS, write_scene
from overlens.synthesis.town import ROAD_WIDTH, Town, plan_town

KINDS = ("fire", "flood", "wind")

_MINOR, _MAJOR, _DESTROYED = 1, 2, 3
_APART_M = 5000  # so that the three towns are three places on a map
_ASH = np.array([(205, 200, 192), (150, 146, 140), (70, 64, 60), (128, 96, 74), (178, 172, 164)])
_DEBRIS = np.array([(200, 180, 146), (222, 218, 208), (160, 140, 112), (126, 120, 114), (186, 170, 150)])
_TRUNKS = np.array([(150, 128, 98), (112, 100, 70), (84, 92, 56)])


class Scenario(NamedTuple):
    pre: Path  # rendered-KIND-pre.tif
    post: Path  # rendered-KIND-post.tif
    truth: Path  # rendered-KIND-truth.gpkg: the footprints, with their true grades under `damage`


@dataclass
class _Stage:
    town: Town
    footprints: Shapes
    before: Pixels
    render: Callable[[Town], Pixels]  # on the same ground as `before`
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.heading, self._phases = self.rng.uniform(0, np.pi), self.rng.uniform(0, 2 * np.pi, 3)
        cells = (np.arange(len(self.before), dtype=np.float32) + 0.5) * self.town.side / len(self.before)
        self.everywhere = np.dstack(np.meshgrid(cells, cells))
        self.centres = shapely.get_coordinates(shapely.centroid(self.footprints))

    def off_course(self, points: Floats) -> Floats:
        """Return how far points lie to one side of a line that winds across the town, as a share of its side."""
        turned = ((points @ (1, 1j)) / self.town.side - (0.5 + 0.5j)) * np.exp(-1j * self.heading)
        waves = zip((0.07, 0.025, 0.008), (5, 13, 37), self._phases, strict=True)
        return np.asarray(turned.imag + sum(size * np.sin(rate * turned.real + phase) for size, rate, phase in waves))

    def without(self, grades: Ids, trees: Floats) -> Canvas:
        """Render the town with these trees, and none of its destroyed buildings."""
        standing = [building for building, grade in zip(self.town.buildings, grades, strict=True) if grade < _DESTROYED]
        return Canvas(self.render(replace(self.town, buildings=standing, trees=trees)), self.town.side, self.rng)

    def part_of(self, footprint: Any, share: float) -> Any:
        """Return about this share of a roof, from one of its corners."""
        corner = shapely.Point(self.rng.choice(shapely.get_coordinates(footprint)))
        return footprint & corner.buffer(np.sqrt(share * footprint.area * 4 / np.pi), quad_segs=2)


def write_disaster(
    kind: str, folder: Path, *, side: float = 320, gsd: float = 0.5, seed: int = 0, overwrite: bool = False
) -> Scenario:
    """Render one of KINDS in a town `side` metres across, and write its three files into `folder`."""
    if kind not in KINDS:
        raise OverlensError(f"There is no rendered disaster named {kind!r}. Choose from: {', '.join(KINDS)}.")
    require_positive(side=side, gsd=gsd)
    files = Scenario(*(folder / f"rendered-{kind}-{end}" for end in ("pre.tif", "post.tif", "truth.gpkg")))
    for file in files:
        check_output(file, overwrite=overwrite)
    number = KINDS.index(kind)
    rng = np.random.default_rng([seed, number])
    town = plan_town(side, rng)

    def render(changed: Town) -> Pixels:
        return render_town(changed, gsd, np.random.default_rng([seed, number, 1]))

    stage = _Stage(town, np.array([building.footprint for building in town.buildings]), render(town), render, rng)
    after, grades = (_burn, _flood, _blow)[number](stage)
    after = cv2.GaussianBlur(after.astype(np.float32), (0, 0), 0.45) + rng.normal(0, 1.5, after.shape)

    to_map = Affine(1, 0, CORNER[0] + _APART_M * (number + 1), 0, -1, CORNER[1])
    for file, pixels in zip(files, (stage.before, after.clip(0, 255).astype(np.uint8)), strict=False):
        write_scene(file, pixels, side, to_map, {}, overwrite=overwrite)
    truth = Features(apply_affine(stage.footprints, to_map), {"damage": [GRADES[grade] for grade in grades]})
    VectorOutput(files.truth, overwrite=overwrite).write([truth], {"damage": "string"}, CRS)
    return files


def _burn(stage: _Stage) -> tuple[Pixels, Ids]:
    """A front has crossed half the town. Embers have spared some houses behind it, and lit some ahead."""
    rng, trees = stage.rng, stage.town.trees.copy()
    heat = stage.off_course(stage.centres) + rng.normal(0, 0.06, len(stage.centres))
    grades = np.digitize(heat, (-0.03, -0.005, 0.01)) * (rng.random(len(heat)) > 0.1)
    trees[stage.off_course(trees[:, :2]) > 0.03, 2] *= 0.6
    canvas = stage.without(grades, trees)

    ruins, ragged = stage.footprints[grades == _DESTROYED], canvas.grain(14) + 0.5 * canvas.grain(3)
    scar = (stage.off_course(stage.everywhere) + 0.02 * ragged + 0.02) / 0.025
    scar = np.maximum(scar.clip(0, 1), canvas.cover(shapely.buffer(ruins, 5), 2))
    spared = canvas.cover([stage.town.roads.buffer(ROAD_WIDTH / 2 + 1), *stage.footprints[grades < _DESTROYED]], 0.5)
    soot = canvas.pixels.mean(axis=2) * (0.8 + 0.11 * ragged + 0.05 * canvas.grain(1))
    canvas.wash(soot[..., None] * (1.14, 0.98, 0.84) + 4, scar * (0.92 - 0.75 * spared))
    scorched = [stage.part_of(shape, 0.25 * grade) for shape, grade in _damaged(stage, grades)]
    canvas.wash((44, 40, 38), canvas.cover(scorched, 0.6) * (0.8 + 0.2 * canvas.grain(1)))

    canvas.wash((50, 46, 44), 0.7 * canvas.cover(shapely.buffer(ruins, 1.5), 1))
    ash = 150 + 26 * canvas.grain(2.5) + 22 * canvas.grain(0.9)
    canvas.wash(ash[..., None] * (1.02, 1, 0.96), canvas.cover(ruins, 0.6) * (1.1 + 0.25 * canvas.grain(2)))
    for ruin in ruins:
        canvas.strew(canvas.points_in(ruin, 0.12), 3, _ASH)
    return canvas.pixels, grades


def _flood(stage: _Stage) -> tuple[Pixels, Ids]:
    """A river has left its bed. Houses in the water have major damage, and those at its edge minor."""
    rng, town = stage.rng, stage.town
    depth = 0.21 - np.abs(stage.off_course(stage.centres))
    grades = np.digitize(depth, (-0.02, 0.025)) + ((depth > 0.15) & (rng.random(len(depth)) < 0.3))
    canvas = stage.without(grades, town.trees)
    shade = (canvas.pixels.mean(axis=2) / 85).clip(0.45, 1)  # no sunlit ground is darker, so shadows stay on the water
    crowns = canvas.cover(shapely.buffer(shapely.points(town.trees[:, :2]), 0.9 * town.trees[:, 2], quad_segs=3), 0.5)
    standing = np.maximum(
        canvas.cover(stage.footprints[grades < _DESTROYED]), (2 * crowns + 0.4 * canvas.grain(1.2) * crowns - 0.6)
    )

    level = 0.21 - np.abs(stage.off_course(stage.everywhere)) + 0.012 * canvas.grain(16) + 0.004 * canvas.grain(4)
    level += 0.04 * canvas.cover([town.roads.buffer(ROAD_WIDTH / 2)], 1)  # streets lie lower than gardens
    dry = 1 - standing.clip(0, 1)
    canvas.wash(canvas.pixels * (0.86, 0.78, 0.7), (level / 0.03 + 1).clip(0, 1) * dry)
    silt = (1 + 0.04 * canvas.grain(40) + 0.012 * canvas.grain(6)) * (0.45 + 0.55 * shade)
    canvas.wash(
        silt[..., None] * (150, 130, 98), (0.65 * (level / 0.004).clip(0, 1) + (level / 0.15).clip(0, 0.35)) * dry
    )
    for ruin in stage.footprints[grades == _DESTROYED]:
        canvas.strew(canvas.points_in(ruin.buffer(2), 0.12), 4, _DEBRIS)
    return canvas.pixels, grades


def _blow(stage: _Stage) -> tuple[Pixels, Ids]:
    """A tornado has crossed the town. Houses on its track are gone, and those beside it have lost roofing."""
    rng, trees = stage.rng, stage.town.trees
    force = np.exp(-np.square(stage.off_course(stage.centres) / 0.24)) + rng.normal(0, 0.13, len(stage.centres))
    grades = np.digitize(force, (0.35, 0.62, 0.88))
    felled = np.exp(-np.square(stage.off_course(trees[:, :2]) / 0.22)) > rng.uniform(0.1, 0.9, len(trees))
    canvas = stage.without(grades, trees[~felled])

    track = np.exp(-np.square(stage.off_course(stage.everywhere) / 0.2)) * (0.65 + 0.15 * canvas.grain(5))
    roofs = canvas.cover(stage.footprints[grades < _DESTROYED])
    canvas.wash(canvas.pixels.mean(axis=2, keepdims=True) * (1.2, 1.08, 0.86), track * (1 - roofs))
    canvas.strew(trees[felled, :2], 11, _TRUNKS, angle=stage.heading + 0.6)
    stripped = [stage.part_of(shape, 0.2 if grade == _MINOR else 0.65) for shape, grade in _damaged(stage, grades)]
    boards = (1 + 0.12 * canvas.grain(1.2))[..., None] * (184, 160, 124)
    canvas.wash(boards, canvas.cover(stripped) * (1.2 + 0.7 * canvas.grain(2)))
    canvas.wash((150, 144, 134), canvas.cover(stage.footprints[grades == _DESTROYED], 0.5) * 0.85)
    holes = [
        stage.part_of(part, 0.5)
        for part, (_, grade) in zip(stripped, _damaged(stage, grades), strict=True)
        if grade == _MAJOR
    ]
    canvas.wash((58, 52, 48), canvas.cover(holes) * (0.8 + 0.4 * canvas.grain(1)))

    downwind = heading(stage.heading)
    for shape, grade in zip(stage.footprints[grades > 0], grades[grades > 0], strict=True):
        points = canvas.points_in(shape, (0.02, 0.1, 0.55)[grade - 1])
        blown = rng.exponential(4, (len(points), 1)) * (downwind + rng.normal(0, 0.6, points.shape))
        canvas.strew(points + blown, 3.5, _DEBRIS)
    return canvas.pixels, grades


def _damaged(stage: _Stage, grades: Ids) -> list[tuple[Any, int]]:
    """Return the footprint and the grade of each building that is damaged but stands."""
    return [
        (shape, grade)
        for shape, grade in zip(stage.footprints, grades.tolist(), strict=True)
        if _MINOR <= grade <= _MAJOR
    ]
