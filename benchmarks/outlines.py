"""Corners, F1 and time of regular outlines against plain ones."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import shapely
from measure import arguments

from overlens.engine.compute import Compute
from overlens.engine.scenes import SceneRun
from overlens.imagery.reader import Reader
from overlens.labels.dataset import LabelledScene
from overlens.labels.layouts import open_datasets
from overlens.progress import silent
from overlens.scoring.analysis import count_corners
from overlens.scoring.counts import Counts
from overlens.scoring.matching import compare
from overlens.tasks.buildings.footprints import OUTLINES, Footprints, join_footprints
from overlens.tasks.buildings.scenes import Search

SETS = ("xbd/test", "buildings/banepa")
MIN_AREA_M2 = 5


@dataclass
class Tally:
    counts: Counts = field(default_factory=Counts)
    corners: list[int] = field(default_factory=list)
    vertices: list[int] = field(default_factory=list)
    seconds: float = 0

    def add(self, scene: LabelledScene, run: SceneRun, found: Footprints) -> None:
        with Reader(run.mosaic, run.grid) as reader:
            region = reader.valid_area(run.blocks)
        pixel = abs(run.grid.transform.a)
        least = MIN_AREA_M2 * (pixel / run.grid.gsd) ** 2
        self.counts += compare(scene.buildings, *found, region=region, ignored=scene.ignored, min_area=least).counts
        shells = shapely.get_exterior_ring(found.shapes)
        self.vertices += list(shapely.get_num_coordinates(shells) - 1)
        self.corners += list(count_corners(found.shapes))


def search(scene: LabelledScene, model: str, outlines: str) -> tuple[float, SceneRun, Footprints]:
    """Return the CPU time from reading to finished polygons, on one worker, and what was found."""
    planned = Search([scene.mosaic], [model], areas=None, tile=None, compute=Compute(1), outlines=outlines)
    started = time.process_time()
    found = join_footprints([batch for _, batch in planned.footprints(silent)])
    return time.process_time() - started, planned.runs[0], found


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--set", action="append", help=f"a folder under DATA; by default {' and '.join(SETS)}")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--scenes", type=int, help="use only so many of each set, to run small")
    parser.add_argument("--repeats", type=int, default=3, help="each scene's least time counts")
    options = parser.parse_args()
    print("| data | outlines | F1 | median corners | median vertices | CPU seconds |\n|---|---|---|---|---|---|")
    for name in options.set or SETS:
        (dataset,) = open_datasets([str(options.data / name)], complete=True)
        tallies: defaultdict[str, Tally] = defaultdict(Tally)
        for scene in [scene for scene in dataset.scenes if not scene.loose][: options.scenes]:
            trials = [{kind: search(scene, options.model, kind) for kind in OUTLINES} for _ in range(options.repeats)]
            for kind in OUTLINES:
                tallies[kind].seconds += min(trial[kind][0] for trial in trials)
                tallies[kind].add(scene, *trials[0][kind][1:])
        for kind, tally in tallies.items():
            medians = f"{np.median(tally.corners):g} | {np.median(tally.vertices):g}"
            print(f"| {name} | {kind} | {tally.counts.f1:.4f} | {medians} | {tally.seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
