"""Run a land-cover model over whole mosaics, and hand over the classes on the imagery's own pixels."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from overlens.engine.blocks import DEFAULT_TILE, block_side, plan_blocks, read_block
from overlens.engine.cells import Readers
from overlens.engine.workers import core_count, map_in_order
from overlens.errors import ModelError, require_positive
from overlens.imagery.bands import HEIGHT
from overlens.imagery.grid import Grid, Window, plan_grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader, limited_cache
from overlens.models.landcover import LandCoverCard, LandCoverModel
from overlens.progress import Progress, silent
from overlens.tasks.landcover.patches import EDGE_PX, Painter, Patch
from overlens.tasks.landcover.sheets import Sheet

_FRAME_FROM = 1.5  # times the card's frame: a smaller image is near enough to that scale as it is
_LARGEST_FRAME_PX = 16_384  # no camera takes a longer side, so such an image is stitched
_PATCH_SIDE_PX, _LEAST_TILE = 4096, 128


@dataclass(eq=False)
class CoverRun:
    """One mosaic's share of a run."""

    mosaic: Mosaic  # with the model's bands
    grid: Grid  # that the network sees
    blocks: list[Window]
    sheets: list[Sheet]
    area: Any  # of interest, in the mosaic's coordinates, or None
    valid_pixels: int = 0  # on `grid`, counted as the blocks finish


def is_frame(mosaic: Mosaic, card: LandCoverCard) -> bool:
    """Whether this is a photo of unknown scale, to be reduced as the model's training photos were."""
    longer = max(mosaic.bounds[2:])
    return (
        mosaic.gsd is None and card.frame_px is not None and _FRAME_FROM * card.frame_px < longer <= _LARGEST_FRAME_PX
    )


def plan_cover_grid(mosaic: Mosaic, card: LandCoverCard) -> Grid:
    """Return the grid on which the model sees a mosaic."""
    grid = plan_grid(mosaic, card.scale)
    if card.frame_px and is_frame(mosaic, card):
        return replace(grid.scaled(max(grid.size) / card.frame_px), gsd=grid.gsd)
    return grid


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
            _check_height(mosaic, model)
            grid = plan_cover_grid(mosaic, model.card)
            parts = [mosaic] if joined else [Mosaic((source,), mosaic.stated_gsd) for source in mosaic.sources]
            sheets = [Sheet.covering(part) for part in parts]
            # Where the imagery is far finer than the grid, a block of the usual size would fill the memory.
            fitting = int(_PATCH_SIDE_PX * (mosaic.gsd / grid.gsd if mosaic.gsd else 1 / grid.transform.a))
            side = block_side(model.card, grid, tile, min(DEFAULT_TILE, max(_LEAST_TILE, fitting)))
            blocks = plan_blocks(mosaic, grid, side, area)
            self.runs.append(CoverRun(mosaic.with_bands(model.card.bands[3:]), grid, blocks, sheets, area))
        # With fewer blocks than cores, the spare ones work inside the network.
        threads = self.workers // max(1, sum(len(run.blocks) for run in self.runs))
        self.model = LandCoverModel(model.name, threads) if threads > 1 else model

    def patches(self, progress: Progress = silent, *, confidence: bool = False) -> Generator[Patch, None, None]:
        """Yield patches that between them give each valid pixel once. Only those of a rotated sheet overlap."""
        readers: dict[CoverRun, Reader] = {}

        def jobs() -> Generator[tuple[CoverRun, Window, list[Sheet]], None, None]:
            for run in (run for run in self.runs if run.blocks):
                readers[run] = Reader(run.mosaic, run.grid)
                index = shapely.STRtree([_extent(sheet, run.grid) for sheet in run.sheets])
                for block in run.blocks:
                    yield run, block, [run.sheets[i] for i in np.sort(index.query(block.grown(1).box))]

        def work(job: tuple[CoverRun, Window, list[Sheet]]) -> tuple[CoverRun, Window, int, list[Patch]]:
            run, block, sheets = job
            if (view := read_block(readers[run], self.model.card, block, EDGE_PX)) is None:
                return run, block, 0, []
            painter = Painter(view, run.grid, self.model(view.image.pixels), masks, overlapping=len(run.sheets) > 1)
            patches = [patch for sheet in sheets if (patch := painter.paint(sheet, run.area, confidence))]
            return run, block, int(view.image.valid[view.core.within(view.window)].sum()), patches

        done, total = 0, sum(block.area for run in self.runs for block in run.blocks)
        rows = max((run.blocks[0].shape[0] for run in self.runs if run.blocks), default=0) + 2 * self.model.card.halo
        progress("Mapping land cover", done, total)
        try:
            with (
                limited_cache([run.mosaic for run in self.runs], [run.grid for run in self.runs], rows),
                Readers() as masks,
                closing(map_in_order(work, jobs(), self.workers)) as results,
            ):
                for run, block, valid_pixels, patches in results:
                    run.valid_pixels += valid_pixels
                    yield from patches
                    if block is run.blocks[-1]:
                        readers.pop(run).close()
                    done += block.area
                    progress("Mapping land cover", done, total)
        finally:
            for reader in readers.values():
                reader.close()


def _check_height(mosaic: Mosaic, model: LandCoverModel) -> None:
    if HEIGHT in model.card.bands and not mosaic.dsm:
        raise ModelError(f"{model.name} was trained with height. Give the DSM of {mosaic.name} with --dsm.")
    if HEIGHT not in model.card.bands and mosaic.dsm:
        raise ModelError(f"{model.name} was trained without height. Leave out --dsm, or train a model with it.")


def _extent(sheet: Sheet, grid: Grid) -> Any:
    return shapely.box(*shapely.total_bounds(grid.to_pixels(sheet.mosaic.outlines, sheet.mosaic.crs)))
