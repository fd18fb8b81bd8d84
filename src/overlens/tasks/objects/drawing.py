"""Close-ups of a detector's errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine

from overlens.arrays import Floats
from overlens.colours import SKY_BLUE, VERMILION, YELLOW
from overlens.engine.scenes import SceneRun
from overlens.imagery.picture import Picture, encode_picture
from overlens.scoring.objects import Outcome
from overlens.tasks.objects.labels import shapes_of

_PICTURES, _PICTURE_PX, _LEAST_VIEW_PX = 12, 250, 125

Pictures = list[tuple[str, bytes]]


def worst_errors(
    outcome: Outcome, runs: Sequence[SceneRun], classes: Sequence[str], min_score: float
) -> tuple[Pictures, Pictures]:
    """Return named JPEGs of the misses that were least suspected, largest first, and of the surest false boxes."""
    found, true, taken = outcome.found, outcome.true, outcome.taken()
    sure, best = found.scores >= min_score, np.zeros(len(true.boxes))
    np.maximum.at(best, taken[taken >= 0], found.scores[taken >= 0])
    missed = (best < min_score) & ~true.ignored
    order = np.lexsort((-true.boxes[:, 2] * true.boxes[:, 3], best))

    def close_up(scene: int, box: Floats, caption: str) -> tuple[str, bytes]:
        run, side = runs[scene], max(_LEAST_VIEW_PX, 2 * box[2:4].max())
        view = replace(
            run.grid, transform=run.grid.transform @ Affine.translation(*box[:2] - side / 2), size=(side, side)
        )
        picture, mine = Picture([run.mosaic], view, _PICTURE_PX), sure & (outcome.found_scenes == scene)
        layers = {
            "found": (YELLOW, found.boxes[mine & (taken >= 0)]),
            "false": (VERMILION, found.boxes[mine & (taken < 0)]),
            "missed": (SKY_BLUE, true.boxes[missed & (outcome.true_scenes == scene)]),
        }
        for colour, boxes in layers.values():
            near = (np.abs(boxes[:, :2] - box[:2]) < side).all(axis=1)
            picture.outline(shapes_of(boxes[near], run.grid), run.grid.crs, colour)
        pixels = picture.with_legend([(name, colour) for name, (colour, _) in layers.items()])
        return f"{caption} in {run.mosaic.sources[0].name}", encode_picture(pixels, ".jpg")

    misses = [
        close_up(outcome.true_scenes[j], true.boxes[j], classes[true.classes[j]])
        for j in order[missed[order]][:_PICTURES]
    ]
    return misses, [
        close_up(outcome.found_scenes[i], found.boxes[i], f"{classes[found.classes[i]]}, {found.scores[i]:.2f},")
        for i in np.flatnonzero(sure & (taken < 0))[:_PICTURES]
    ]
