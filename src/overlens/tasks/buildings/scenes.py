"""Find the footprints in whole mosaics."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import shapely

from overlens.engine.blocks import block_side, plan_blocks
from overlens.engine.compute import Compute
from overlens.engine.objects import ObjectTask, find_objects
from overlens.engine.scenes import SceneRun
from overlens.engine.settling import Settler
from overlens.errors import OverlensError
from overlens.imagery.grid import plan_grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.models.card import Thresholds
from overlens.models.dense import Ensemble
from overlens.progress import Progress
from overlens.tasks.buildings.footprints import OUTLINES, Footprints, find_pieces, join_footprints, outline_each
from overlens.tasks.buildings.neighbours import NEAR_PX, STEPS, fit_together
from overlens.tasks.buildings.squaring import STRAY_PX
from overlens.tasks.buildings.targets import MAX_OFFSET_PX
from overlens.tasks.buildings.watershed import REACH_PX


class Search:
    """A planned search for buildings. Planning refuses unsuitable imagery before any work starts."""

    def __init__(
        self,
        mosaics: Sequence[Mosaic],
        models: Sequence[str],
        *,
        areas: Sequence[Any] | None,
        tile: int | None,
        compute: Compute,
        flips: bool = False,
        fine: bool = False,
        outlines: str = "regular",
    ) -> None:
        if outlines not in OUTLINES:
            raise OverlensError(f"--outlines is {outlines!r}. Choose from: {', '.join(OUTLINES)}.")
        self.outlines = outlines
        self._compute = compute
        self.model = Ensemble(models, flips=flips, device=compute.device)
        self.runs = []
        for mosaic, area in zip(mosaics, areas or [None] * len(mosaics), strict=True):
            for model in self.model.models:
                model.require_height_of(mosaic)
            grid = plan_grid(mosaic, self.model.card.scale)
            if fine:
                grid = grid.scaled(min(1, self.model.card.gsd.finest / grid.gsd))
            side = block_side(self.model.card, grid, tile)
            self.runs.append(
                SceneRun(
                    mosaic.with_bands(self.model.card.image_bands[3:]), grid, plan_blocks(mosaic, grid, side, area)
                )
            )

    def footprints(
        self, progress: Progress, thresholds: Thresholds | None = None, *, filtered: bool = True
    ) -> Generator[tuple[SceneRun, Footprints], None, None]:
        """Yield batches of footprints in their mosaic's coordinates, by default at the model's own thresholds."""
        thresholds = thresholds or self.model.card.thresholds
        card = self.model.card
        forest = card.filter if filtered else None
        task = ObjectTask(
            "Finding buildings",
            REACH_PX,
            partial(find_pieces, thresholds=thresholds),
            partial(outline_each, thresholds=thresholds, forest=forest, outlines=self.outlines),
        )
        beyond_pixels = (STRAY_PX + MAX_OFFSET_PX * card.offsets) * np.array([-1, -1, 1, 1])
        with closing(find_objects(self.runs, self.model, task, self._compute, progress)) as results:
            for run, rows in groupby(results, key=lambda row: row.run):
                rule = partial(fit_together, share_walls=self.outlines == "regular", size=run.grid.size)
                settler = Settler(rule, STEPS, NEAR_PX)
                for row in rows:
                    settler.add(*join_footprints(row.found))
                    for shapes, scores in settler.release(row.pending + beyond_pixels):
                        yield run, Footprints(shapely.orient_polygons(apply_affine(shapes, run.grid.transform)), scores)
