"""Open the data of either classifier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from overlens.files import PathLike
from overlens.imagery.ground import reproject
from overlens.labels.aoi import areas_of_interest
from overlens.labels.classed import ClassedData, ClassedScene
from overlens.labels.grades import open_graded
from overlens.labels.layouts import in_splits
from overlens.labels.sites import open_sites
from overlens.labels.splits import Purpose


def open_classed(
    task: str,
    paths: Sequence[str],
    *,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    layer: str | None = None,
    column: str | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    purpose: Purpose = "all",
) -> list[ClassedData]:
    """Open data sets for `damage` or `classify`. Labels outside `aoi` are ignored.

    `purpose` chooses among their splits.
    """
    if task == "damage":
        datasets = open_graded(paths, bands=bands, gsd=gsd, layer=layer, column=column, aoi=aoi)
        datasets = in_splits(datasets, paths, purpose)
    else:
        datasets = open_sites(
            paths, bands=bands, gsd=gsd, layer=layer, column=column, aoi=aoi, complete=complete, purpose=purpose
        )
    if aoi is None:
        return datasets
    areas = iter(areas_of_interest(aoi, [m for dataset in datasets for scene in dataset.scenes for m in scene.mosaics]))

    def inside(scene: ClassedScene) -> ClassedScene:
        middles = shapely.point_on_surface(scene.store.repaired(np.arange(len(scene.store))))
        kept = np.any(
            [shapely.intersects(next(areas), reproject(middles, scene.store.crs, m.crs)) for m in scene.mosaics], axis=0
        )
        return replace(scene, labels=[label if keep else "" for label, keep in zip(scene.labels, kept, strict=True)])

    return [replace(dataset, scenes=list(map(inside, dataset.scenes))) for dataset in datasets]
