"""Turn a run's patches into a polygon for each connected region."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from itertools import groupby, product
from pathlib import Path

import numpy as np
import shapely

from overlens.claims import scratch_beside
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine, reproject
from overlens.labels.output import Features
from overlens.progress import Progress
from overlens.tasks.landcover.patches import Patch
from overlens.tasks.landcover.regions import BLOCK_PX, Region, find_regions
from overlens.tasks.landcover.results import SheetCanvas
from overlens.tasks.landcover.sheets import Sheet


def polygons(
    patches: Iterable[Patch], classes: Sequence[str], crs: str | None, output: Path, workers: int, progress: Progress
) -> Generator[Features, None, None]:
    """Yield a polygon for each connected region. A sheet's patches must come together, with their confidence."""
    for sheet, own in groupby(patches, key=lambda patch: patch.sheet):
        with scratch_beside(output) as scratch:
            canvas = SheetCanvas.beside(scratch / output.name, sheet)
            corners: set[tuple[int, int]] = set()
            for patch in own:
                canvas.add(patch)
                left, top, right, bottom = patch.window.aligned(BLOCK_PX)
                corners.update(product(range(top, bottom, BLOCK_PX), range(left, right, BLOCK_PX)))
            blocks = [Window(x, y, x + BLOCK_PX, y + BLOCK_PX).clipped(sheet.grid.window) for y, x in sorted(corners)]
            with closing(find_regions(*canvas, blocks, workers, progress)) as batches:
                yield from (_as_features(regions, sheet, classes, crs) for regions in batches if regions)


def _as_features(regions: list[Region], sheet: Sheet, classes: Sequence[str], crs: str | None) -> Features:
    outlines = np.array([region.outline() for region in regions])
    shapes = apply_affine(outlines, sheet.grid.transform)
    columns = {
        "class": [classes[region.class_id] for region in regions],
        "area_m2": np.round(sheet.pixel_areas_m2(outlines) * [region.pixels for region in regions], 6),
        "image": sheet.mosaic.file_names_at(reproject(shapely.centroid(shapes), sheet.grid.crs, sheet.mosaic.crs)),
        "score": [round(region.percent / region.pixels / 100, 4) for region in regions],
    }
    return Features(shapely.orient_polygons(reproject(shapes, sheet.grid.crs, crs)), columns)
