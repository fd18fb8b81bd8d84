"""Run a land-cover model over whole mosaics, and hand over the classes on the imagery's own pixels."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import shapely

from overlens.arrays import Ids
from overlens.engine.blocks import DEFAULT_TILE, block_side, plan_blocks, read_block
from overlens.engine.compute import Compute
from overlens.engine.readers import Readers
from overlens.engine.scenes import SceneRun, run_blocks
from overlens.imagery.bands import HEIGHT
from overlens.imagery.describe import assumptions, missing_bands
from overlens.imagery.grid import Window
from overlens.imagery.mosaic import Mosaic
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
        compute: Compute,
        *,
        areas: Sequence[Any] | None = None,
        tile: int | None = None,
        joined: bool = False,
    ) -> None:
        self.model, self._compute = model, compute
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

    def patches(self, progress: Progress = silent, *, confidence: bool = False) -> Generator[Patch, None, None]:
        """Yield patches that between them give each valid pixel once. Only those of a rotated sheet overlap."""
        work = partial(_paint_block, self.model, confidence)
        with closing(run_blocks("Mapping land cover", self.runs, work, self.model, self._compute, progress)) as results:
            for run, _, painted in results:
                yield from (Patch(run.sheets[number], *pixels) for number, pixels in painted.items())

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


def _paint_block(
    model: LandCoverModel, confidence: bool, readers: Readers, run: CoverRun, block: Window
) -> tuple[int, dict[int, tuple[Window, Ids, Ids | None]]]:
    """Return a block's number of valid pixels, and its patch of each sheet by that sheet's number."""
    with readers.borrow(run.mosaic, run.grid) as reader:
        view = read_block(reader, model.card, block, EDGE_PX)
    if view is None:
        return 0, {}
    painter = Painter(view, run.grid, model(view.image.pixels), readers, overlapping=len(run.sheets) > 1)
    painted = {
        number: (patch.window, patch.ids, patch.confidence)
        for number in sorted(run.index.query(block.grown(1).box).tolist())
        if (patch := painter.paint(run.sheets[number], run.area, confidence))
    }
    return int(view.image.valid[view.core.within(view.window)].sum()), painted
