"""Save rendered districts, each from several looks, as a data set of buildings."""

from pathlib import Path

import numpy as np
from affine import Affine

from overlens.imagery.look import Look
from overlens.imagery.viewing import LOOK_TAGS
from overlens.labels.output import VectorOutput
from overlens.labels.roofs import ROOF_COLUMNS
from overlens.synthesis.district import plan_district
from overlens.synthesis.sample import CORNER, write_footprints, write_scene
from overlens.synthesis.slanted import Diorama, Sky

SIDE = 225  # metres
LADDER = (7, 13, 19, 25, 28, 32, 36, 40, 43, 47, 51, 54)  # four in each of SpaceNet 4's bins
_SPACING = 1000  # metres from one town to the next
_TOWNS_IN_A_ROW, _ROWS_FOR_A_SEED, _SEEDS_APART = 200, 10, 200


def random_views(count: int, rng: np.random.Generator) -> list[tuple[Look, Sky]]:
    """Return looks from any side, on different days, with an angle from each equal part of the range."""
    angles = LADDER[0] + (LADDER[-1] - LADDER[0]) * (np.arange(count) + rng.random(count)) / count
    return [(Look(round(angle, 1), round(rng.uniform(0, 360), 1)), _random_sky(rng)) for angle in angles.tolist()]


def ladder_views(rng: np.random.Generator) -> list[tuple[Look, Sky]]:
    """Return each angle of the ladder against the sun and with it, under one sky, as on a single pass."""
    sky = _random_sky(rng)
    azimuth = sky.sun_azimuth + rng.uniform(-35, 35)
    return [(Look(angle, round((azimuth + turn) % 360, 1)), sky) for angle in LADDER for turn in (0, 180)]


def write_views(
    folder: Path,
    number: int,
    *,
    seed: int = 0,
    views: int | None = None,
    roofs: bool = True,
    side: float = SIDE,
    overwrite: bool = False,
) -> int:
    """Write a town's `views` at random looks, or else its ladder, and return how many buildings it has."""
    rng = np.random.default_rng([seed, number])  # its own stream, so that the other towns change nothing
    district = plan_district(side, rng)
    diorama, buildings = Diorama(district, rng), district.town.buildings
    row, column = divmod(number, _TOWNS_IN_A_ROW)
    row += seed % _SEEDS_APART * _ROWS_FOR_A_SEED
    to_map = Affine(1, 0, CORNER[0] + _SPACING * (column + 1), 0, -1, CORNER[1] - _SPACING * row)
    heights = np.array([building.height for building in buildings])
    for index, (look, sky) in enumerate(ladder_views(rng) if views is None else random_views(views, rng)):
        name = f"rendered_{seed}_town{number:03d}_view{index:02d}"
        labels = VectorOutput(folder / f"{name}.fgb", overwrite=overwrite)
        tags = dict(zip(LOOK_TAGS, (*look, sky.sun_azimuth), strict=True))
        write_scene(folder / f"{name}.tif", diorama.render(look, sky, rng), side, to_map, tags, overwrite=overwrite)
        right, down = look.lean
        offsets = dict(zip(ROOF_COLUMNS, (heights * right, heights * -down), strict=True))
        write_footprints(labels, buildings, to_map, offsets if roofs else {})
    return len(buildings)


def _random_sky(rng: np.random.Generator) -> Sky:
    return Sky(round(rng.uniform(0, 360), 1), rng.uniform(30, 65), rng.uniform(0.04, 0.2))
