"""The footprints to be scored on each labelled scene: those that a model finds, or those in a vector file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.engine.blocks import DEFAULT_TILE, plan_blocks
from overlens.engine.scenes import SceneRun
from overlens.errors import LabelError
from overlens.imagery.describe import assumptions
from overlens.imagery.grid import Grid, Scale, plan_grid
from overlens.imagery.ground import apply_affine, reproject, reproject_extent
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import open_source
from overlens.labels.dataset import LabelledScene
from overlens.labels.tables import Table, read_csv, read_table, tidied
from overlens.progress import Progress
from overlens.tasks.buildings.footprints import join_footprints
from overlens.tasks.buildings.scenes import Search
from overlens.tasks.buildings.statuses import MATCHED, NEW, STATUSES

_PLAIN_GSD = 0.5


class Predicted(NamedTuple):
    """One scene's footprints, in its mosaic's coordinates."""

    run: SceneRun
    shapes: Shapes
    scores: Floats  # NaN where a file gives none


def plain_grid(mosaic: Mosaic) -> Grid:
    """Return a grid for reading a scene that owes nothing to any model."""
    return plan_grid(mosaic, Scale(_PLAIN_GSD, max([_PLAIN_GSD, *mosaic.gsds]), _PLAIN_GSD))


def from_model(
    model: str, scenes: Sequence[LabelledScene], progress: Progress, **options: Any
) -> tuple[list[Predicted], list[str]]:
    """Return the footprints and any notes. `options` are those of `Search`."""
    mosaics = [scene.mosaic for scene in scenes]
    search = Search(mosaics, [model], areas=[scene.region for scene in scenes], **options)
    batches = defaultdict(list)
    for run, footprints in search.footprints(progress):
        batches[run].append(footprints)
    found = [(run, join_footprints(batches[run])) for run in search.runs]
    notes = assumptions(mosaics, search.model.card.scale, overlaps=False)
    return [Predicted(run, footprints.shapes, footprints.scores) for run, footprints in found], notes


def from_file(path: Path, scenes: Sequence[LabelledScene]) -> tuple[list[Predicted], list[str]]:
    """Return the footprints and any notes."""
    mosaics = [scene.mosaic for scene in scenes]
    table = read_csv(path, mosaics) if path.suffix.lower() == ".csv" else read_table(path, buildings=True)
    table = _without_unfound(table)
    finder, scores, predicted = _Finder(table, scenes), _scores(table), []
    for scene in scenes:
        rows, shapes = finder.on(scene)
        grid = plain_grid(scene.mosaic)
        blocks = plan_blocks(scene.mosaic, grid, grid.even_side(DEFAULT_TILE), scene.region)
        predicted.append(Predicted(SceneRun(scene.mosaic, grid, blocks), shapes, scores[rows]))

    if len(table.store) and not any(len(each.shapes) for each in predicted):
        raise LabelError(
            f"No footprint of {path} lies on {mosaics[0].name} or the other labelled images. Check that it was made "
            "from them, and that its CRS and its `image` column are right."
        )
    notes = list(table.notes)
    if finder.other_image:
        notes.append(f"{path} was made from other images, such as {finder.other_image}, and is placed by position.")
    if bare := [s for s, each in zip(scenes, predicted, strict=True) if len(s.buildings) and not len(each.shapes)]:
        notes.append(
            f"{path} has nothing on {len(bare):,} of {len(scenes):,} scene(s), such as {bare[0].mosaic.name}. "
            "Their buildings count as missed."
        )
    return predicted, notes


def _without_unfound(table: Table) -> Table:
    """With `--existing`, a file also holds the buildings of the user's map that the model did not find."""
    statuses = table.column(None, ("status",))
    if not statuses or not set(statuses) <= set(STATUSES):
        return table
    rows = np.flatnonzero(np.isin(statuses, (NEW, MATCHED)))
    return replace(table, store=table.store.taken(rows), columns=table.columns.take(rows))


def _scores(table: Table) -> Floats:
    texts = table.column(None, ("score", "confidence")) or [""] * len(table.store)
    try:
        return np.array([float(text.replace(",", ".") or "nan") for text in texts])
    except ValueError as error:
        raise LabelError(f"{table.path} has a score that is no number: {error}. Correct it, or clear it.") from error


class _Finder:
    """Finds a file's footprints on each scene. Where several scenes show one place, `image` tells them apart."""

    def __init__(self, table: Table, scenes: Sequence[LabelledScene]) -> None:
        self._table, self._alone = table, len(scenes) == 1
        self._index = shapely.STRtree(shapely.box(*table.store.bounds.T))
        self._images = np.array(table.column(None, ("image",)) or [""] * len(table.store), dtype=object)
        self._collects = {tidied(source.name): scene.collect for scene in scenes for source in scene.mosaic.sources}
        self._by_name = not self._collects.keys().isdisjoint(self._images)
        self.other_image = None if self._by_name else next(filter(None, self._images), None)
        unplaced = Counter(scene.mosaic.sources[0].name for scene in scenes if not scene.mosaic.placed)
        if twice := [name for name, count in unplaced.items() if count > 1]:
            raise LabelError(
                f"Several images without a georeference are named {twice[0]}, so {table.path} cannot say which one "
                "a footprint is on. Evaluate one folder at a time."
            )

    def on(self, scene: LabelledScene) -> tuple[Ids, Shapes]:
        """Return the rows on a scene, and their shapes in its coordinates."""
        store, first = self._table.store, scene.mosaic.sources[0]
        # xBD's labels are in pixels even where its images, and so the footprints, are on a map.
        mosaic = scene.mosaic if scene.mosaic.placed else Mosaic((open_source(first.path, first.bands.indexes),))
        extent = shapely.box(*mosaic.bounds)
        if mosaic.placed:
            rows = np.sort(self._index.query(reproject_extent(extent, mosaic.crs, store.crs)))
        else:
            rows = self._table.rows_on([mosaic], alone=self._alone) if len(store) else np.empty(0, dtype=int)
        shapes = shapely.make_valid(reproject(store.repaired(rows), store.crs, mosaic.crs))
        if self._by_name:
            names = {"", *(tidied(source.name) for source in mosaic.sources)}
            own = np.array([name in names for name in self._images[rows]], dtype=bool)
            # A footprint that crosses from the next chip of the same collect bears that chip's name.
            akin = np.array([self._collects.get(name) == scene.collect for name in self._images[rows]], dtype=bool)
            kept = own | akin & ~shapely.intersects(extent, shapely.centroid(shapes))
            rows, shapes = rows[kept], shapes[kept]
        return rows, shapes if scene.mosaic.placed else apply_affine(shapes, ~mosaic.sources[0].transform)
