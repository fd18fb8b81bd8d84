"""Save a rendered town as a georeferenced scene with its true footprints."""

from pathlib import Path

import numpy as np
from affine import Affine

from overlens.arrays import Floats, Pixels
from overlens.files import publishing
from overlens.imagery.geotiffs import write_geotiff
from overlens.imagery.ground import apply_affine
from overlens.imagery.source import RENDERED
from overlens.labels.output import Features, VectorOutput
from overlens.synthesis.render import render_town
from overlens.synthesis.town import Building, plan_town

# In the open Atlantic, so that nobody takes it for a real place.
CRS, CORNER = "EPSG:32625", (500_000, 3_500_000)


def write_town(
    scene: Path, truth: Path, *, side: float = 400, gsd: float = 0.4, seed: int = 0, overwrite: bool = False
) -> None:
    """Render a town `side` metres across to the GeoTIFF `scene`, and its footprints to `truth`."""
    labels = VectorOutput(truth, overwrite=overwrite)
    rng = np.random.default_rng(seed)
    town = plan_town(side, rng)
    to_map = Affine(1, 0, CORNER[0], 0, -1, CORNER[1])
    write_scene(scene, render_town(town, gsd, rng), side, to_map, {}, overwrite=overwrite)
    write_footprints(labels, town.buildings, to_map, {})


def write_scene(
    path: Path, pixels: Pixels, side: float, to_map: Affine, tags: dict[str, float], *, overwrite: bool
) -> None:
    """Save a square image, `side` metres across, and mark it as rendered."""
    transform, described = to_map @ Affine.scale(side / len(pixels)), {"TIFFTAG_IMAGEDESCRIPTION": RENDERED, **tags}
    with publishing(path, overwrite=overwrite) as draft:
        write_geotiff(draft, pixels, tags=described, crs=CRS, transform=transform, tiled=True)


def write_footprints(
    labels: VectorOutput, buildings: list[Building], to_map: Affine, numbers: dict[str, Floats]
) -> None:
    footprints = apply_affine(np.array([building.footprint for building in buildings], dtype=object), to_map)
    features = Features(footprints, {"class": ["building"] * len(footprints), **numbers})
    labels.write([features], {"class": "string"} | dict.fromkeys(numbers, "float64"), CRS)
