"""Find the footprints in whole mosaics."""

from collections.abc import Generator, Sequence
from typing import Any

import shapely

from overlens.engine.blocks import block_side, plan_blocks
from overlens.engine.joining import Piece
from overlens.engine.objects import ObjectTask, find_objects
from overlens.engine.scenes import SceneRun
from overlens.engine.workers import core_count
from overlens.errors import require_positive
from overlens.imagery.grid import plan_grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.models.card import Thresholds
from overlens.models.dense import Ensemble
from overlens.progress import Progress
from overlens.tasks.buildings.footprints import Footprints, find_pieces, finish
from overlens.tasks.buildings.outlines import largest_parts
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
        workers: int | None,
        flips: bool = False,
    ) -> None:
        require_positive(workers=workers)
        self.workers = workers or core_count()
        self.model = Ensemble(models, flips=flips)
        self.runs = []
        for mosaic, area in zip(mosaics, areas or [None] * len(mosaics), strict=True):
            for model in self.model.models:
                model.require_height_of(mosaic)
            grid = plan_grid(mosaic, self.model.card.scale)
            side = block_side(self.model.card, grid, tile)
            self.runs.append(
                SceneRun(
                    mosaic.with_bands(self.model.card.image_bands[3:]), grid, plan_blocks(mosaic, grid, side, area)
                )
            )
        # With fewer blocks than cores, the spare ones work inside the network.
        if (threads := self.workers // max(1, sum(len(run.blocks) for run in self.runs))) > 1:
            self.model = Ensemble(models, threads, flips=flips)

    def footprints(
        self, progress: Progress, thresholds: Thresholds | None = None
    ) -> Generator[tuple[SceneRun, Footprints], None, None]:
        """Yield batches of footprints in their mosaic's coordinates, by default at the model's own thresholds."""
        thresholds = thresholds or self.model.card.thresholds

        def on_map(run: SceneRun, pieces: list[Piece]) -> Footprints:
            shapes, scores = finish(pieces, thresholds, self.model.card.filter)
            # The grid's last row and column can reach past the imagery.
            past = (shapely.bounds(shapes)[:, 2:] > run.grid.size).any(axis=1)
            shapes[past] = largest_parts(shapely.intersection(shapes[past], shapely.box(0, 0, *run.grid.size)))
            return Footprints(shapely.orient_polygons(apply_affine(shapes, run.grid.transform)), scores)

        task = ObjectTask("Finding buildings", REACH_PX, lambda p: find_pieces(p, thresholds), on_map)
        return find_objects(self.runs, self.model, task, self.workers, progress)
