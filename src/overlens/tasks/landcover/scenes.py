"""Run a land-cover model over whole mosaics, and hand over the classes on the imagery's own pixels."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from overlens.engine.blocks import DEFAULT_TILE, block_side, plan_blocks, read_block
from overlens.engine.cells import Readers
from overlens.engine.scenes import SceneRun, run_blocks
from overlens.engine.workers import core_count
from overlens.errors import require_positive
from overlens.imagery.bands import HEIGHT
from overlens.imagery.describe import assumptions, missing_bands
from overlens.imagery.grid import Window
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader
from overlens.models.grids import frame_px, grid_for
from overlens.models.landcover import LandCoverModel
from overlens.progress import Progress, silent
from overlens.tasks.landcover.patches import EDGE_PX, Painter, Patch
from overlens.tasks.landcover.sheets import Sheet

_PATCH_SIDE_PX, _LEAST_TILE = 4096, 128


@dataclass(eq=False, kw_only=True)
class CoverRun(SceneRun):
    sheets: list[Sheet]
    area: Any  # of interest, in the mosaic's coordinates, or None

    @cached_property
    def index(self) -> Any:
        outlines = (self.grid.to_pixels(sheet.mosaic.outlines, sheet.mosaic.crs) for sheet in self.sheets)
        return shapely.STRtree([shapely.box(*shapely.total_bounds(each)) for each in outlines])


class Mapping:
    """A planned run, with a sheet for each file or, if `joined`, for each mosaic."""

    def __init__(
        self,
        mosaics: Sequence[Mosaic],
        model: LandCoverModel,
        *,
        areas: Sequence[Any] | None = None,
        tile: int | None = None,
        workers: int | None = None,
        joined: bool = False,
    ) -> None:
        require_positive(workers=workers)
        self.workers = workers or core_count()
        self.runs = []
        for mosaic, area in zip(mosaics, areas or [None] * len(mosaics), strict=True):
            model.require_height_of(mosaic)
            grid = grid_for(mosaic, model.card)
            parts = [mosaic] if joined else [Mosaic((source,), mosaic.stated_gsd) for source in mosaic.sources]
            sheets = [Sheet.covering(part) for part in parts]
            # Where the imagery is far finer than the grid, a block of the usual size would fill the memory.
            fitting = int(_PATCH_SIDE_PX * (mosaic.gsd / grid.gsd if mosaic.gsd else 1 / grid.transform.a))
            side = block_side(model.card, grid, tile, min(DEFAULT_TILE, max(_LEAST_TILE, fitting)))
            blocks = plan_blocks(mosaic, grid, side, area)
            self.runs.append(CoverRun(mosaic.with_bands(model.card.bands[3:]), grid, blocks, sheets=sheets, area=area))
        # With fewer blocks than cores, the spare ones work inside the network.
        threads = self.workers // max(1, sum(len(run.blocks) for run in self.runs))
        self.model = LandCoverModel(model.name, threads) if threads > 1 else model

    def patches(self, progress: Progress = silent, *, confidence: bool = False) -> Generator[Patch, None, None]:
        """Yield patches that between them give each valid pixel once. Only those of a rotated sheet overlap."""

        def work(run: CoverRun, reader: Reader, block: Window) -> tuple[int, list[Patch]]:
            if (view := read_block(reader, self.model.card, block, EDGE_PX)) is None:
                return 0, []
            painter = Painter(view, run.grid, self.model(view.image.pixels), masks, overlapping=len(run.sheets) > 1)
            sheets = (run.sheets[i] for i in np.sort(run.index.query(block.grown(1).box)))
            patches = [patch for sheet in sheets if (patch := painter.paint(sheet, run.area, confidence))]
            return int(view.image.valid[view.core.within(view.window)].sum()), patches

        halo, stage = self.model.card.halo, "Mapping land cover"
        results = run_blocks(self.runs, work, halo=halo, workers=self.workers, progress=progress, stage=stage)
        with Readers() as masks, closing(results):
            for run, _, (valid_pixels, patches) in results:
                run.valid_pixels += valid_pixels
                yield from patches

    def notes(self) -> list[str]:
        card, mosaics = self.model.card, [run.mosaic for run in self.runs]
        others = [mosaic for mosaic in mosaics if not frame_px(mosaic, card)]
        notes = assumptions(others, card.scale if card.measured else None, overlaps=False, thing="thing")
        if frames := [mosaic for mosaic in mosaics if frame_px(mosaic, card)]:
            notes.append(
                f"{frames[0].name} has no scale, so it is taken for one whole photo and seen at {card.frame_px} pixels "
                "on its longer side, like the model's training photos. Areas are in pixels. "
                "Give the true size with --gsd."
            )
        return notes + missing_bands(mosaics, [role for role in card.bands[3:] if role != HEIGHT])
