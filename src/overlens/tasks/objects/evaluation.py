"""Run a detector on labelled scenes."""

from collections.abc import Sequence

import shapely

from overlens.boxes import Detections, bounds_of, from_bounds
from overlens.labels.boxes.dataset import BoxScene
from overlens.progress import Progress
from overlens.scoring.objects import Truths
from overlens.tasks.objects.labels import centred_in, truths_on
from overlens.tasks.objects.search import Search


def compare_with_labels(
    search: Search, scenes: Sequence[BoxScene], min_score: float, oriented: bool, progress: Progress
) -> list[tuple[Detections, Truths]]:
    """Return each scene's detections and labels on its grid. Off the labelled ground, neither counts."""
    found = dict(search.detections(min_score, progress))
    pairs = []
    for scene, run in zip(scenes, search.runs, strict=True):
        boxes, true = found.get(run) or Detections.joined([]), truths_on(run.grid, scene, search.classes, oriented)
        # A box on an object of another class is a false one, so such labels must not excuse it.
        true = Truths(*(values[(true.classes >= 0) | scene.ignored] for values in true))
        if not oriented:
            boxes = boxes._replace(boxes=from_bounds(bounds_of(boxes.boxes)))
        if scene.region is not None:
            shapely.prepare(scene.region)
            true = true._replace(ignored=true.ignored | ~centred_in(scene.region, true.boxes, run.grid))
        pairs.append((boxes, true))
    return pairs
