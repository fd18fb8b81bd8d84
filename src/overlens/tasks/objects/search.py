"""Find the objects in whole mosaics."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from overlens.boxes import Detections, bounds_of, from_bounds, longest_sides
from overlens.engine.compute import Compute
from overlens.engine.scenes import SceneRun, run_blocks
from overlens.files import PathLike
from overlens.imagery.describe import assumptions
from overlens.imagery.mosaic import Mosaic
from overlens.labels.boxes.families import families_of, read_hierarchy
from overlens.models.detector import Detector
from overlens.progress import Progress
from overlens.tasks.objects.blocks import detect_block, plan
from overlens.tasks.objects.labels import centred_in
from overlens.tasks.objects.passes import PASS_FACTOR, SHARED_SIZES, pass_grids, sizes_of_pass
from overlens.tasks.objects.suppression import Sighting, join_cut, suppress


class Search:
    """A planned search for objects. Planning refuses unsuitable imagery before any work starts."""

    def __init__(
        self,
        mosaics: Sequence[Mosaic],
        model: str,
        *,
        areas: Sequence[Any] | None,
        tile: int | None,
        compute: Compute,
        second_look: PathLike | None = None,
        hierarchy: PathLike | None = None,
    ) -> None:
        self._compute = compute
        self.model = Detector(model, device=compute.device)
        card = self.model.card
        relatives = card.families if hierarchy is None else read_hierarchy(hierarchy)
        self._second_look = None
        if second_look is not None:
            from overlens.tasks.objects.second_look import SecondLook  # loads Arrow and a second GDAL

            self._second_look = SecondLook(str(second_look), card.classes, relatives, compute)
        self.classes = self._second_look.classes if self._second_look else card.classes
        self.families = families_of(self.classes, relatives) if relatives else {}
        self._areas: dict[SceneRun, Any] = {}
        self.runs: list[SceneRun] = []  # the finest pass of each mosaic, on whose grid its boxes are given
        self._passes: dict[SceneRun, tuple[SceneRun, int]] = {}
        for mosaic, area in zip(mosaics, areas or [None] * len(mosaics), strict=True):
            passes = [SceneRun(mosaic, grid, plan(mosaic, grid, card, tile, area)) for grid in pass_grids(mosaic, card)]
            self.runs.append(passes[0])
            self._areas[passes[0]] = area
            self._passes |= {run: (passes[0], level) for level, run in enumerate(passes)}

    def detections(self, min_score: float, progress: Progress) -> Generator[tuple[SceneRun, Detections], None, None]:
        """Yield each scene that has blocks with all its objects, from the highest score down."""
        with closing(self._first_look(min_score, progress)) as scenes:
            if self._second_look is None:
                yield from scenes
                return
            for scene, found in self._second_look(dict(scenes), progress).items():
                yield scene, suppress(found, self.model.card.thresholds.overlap)

    def notes(self) -> list[str]:
        card, mosaics = self.model.card, [run.mosaic for run in self.runs]
        return assumptions(mosaics, card.scale if card.measured else None, thing="object")

    def _first_look(self, min_score: float, progress: Progress) -> Generator[tuple[SceneRun, Detections], None, None]:
        work = partial(detect_block, self.model, min_score)
        results = run_blocks("Finding objects", list(self._passes), work, self.model, self._compute, progress)
        with closing(results):
            for scene, of_scene in groupby(results, key=lambda result: self._passes[result[0]][0]):
                passes = [
                    self._of_pass(run, [sighting for *_, sighting in blocks if sighting])
                    for run, blocks in groupby(of_scene, key=lambda result: result[0])
                ]
                yield scene, self._finish(scene, Detections.joined(passes))

    def _finish(self, scene: SceneRun, found: Detections) -> Detections:
        card = self.model.card
        if not card.oriented:
            found = found._replace(boxes=from_bounds(bounds_of(found.boxes).clip(0, scene.grid.size * 2)))
        found = suppress(found.where(found.boxes[:, 2:4].min(axis=1) > 0), card.thresholds.overlap)
        area = self._areas[scene]
        return found if area is None else found.where(centred_in(area, found.boxes, scene.grid))

    def _of_pass(self, run: SceneRun, sightings: list[Sighting]) -> Detections:
        if not sightings:
            return Detections.joined([])
        parts, cut, windows = zip(*sightings, strict=True)
        card, level = self.model.card, self._passes[run][1]
        found = join_cut(
            Sighting(Detections.joined(parts), np.concatenate(cut), np.concatenate(windows)), card.oriented
        )
        (least, most), lengths = sizes_of_pass(level, card, SHARED_SIZES), longest_sides(found.boxes)
        return found.where((lengths >= least) & (lengths <= most)).moved(0, 0, PASS_FACTOR**level)
