"""Compare a land-cover model with labels, on each file's own pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Pixels
from overlens.colours import Colour
from overlens.imagery.reader import Reader
from overlens.labels.cover.dataset import UNLABELLED, CoverData, CoverScene
from overlens.labels.spelling import class_numbers
from overlens.models.card import LandCoverCard
from overlens.progress import Progress
from overlens.scoring.confusion import confusion
from overlens.tasks.landcover.scenes import Mapping
from overlens.tasks.landcover.sheets import Sheet

_PREVIEW_PX = 384


@dataclass(eq=False)
class Compared:
    sheet: Sheet
    matrix: Floats
    step: int  # the previews have every so many pixels
    previews: Ids  # (2, rows, cols): the labels, and the result

    def side_by_side(self, colours: Sequence[Colour]) -> Pixels:
        """Return the imagery, its labels and the result. What is unlabelled is black."""
        palette = np.zeros((256, 3), dtype=np.uint8)
        palette[: len(colours)] = colours
        view = self.sheet.grid.scaled(self.step)
        with Reader(self.sheet.mosaic, view) as reader:
            image = reader.read(view.window)
        panels = list(palette[self.previews])
        pixels = cv2.resize(image.pixels, self.previews.shape[:0:-1]) if image else 0 * panels[0]
        return np.hstack([np.pad(panel, ((0, 0), (0, 6), (0, 0)), constant_values=255) for panel in (pixels, *panels)])


def model_classes(dataset: CoverData, card: LandCoverCard) -> Ids:
    """Return the model's class for each of the labels' classes, or -1: by name, else by id or colour if unnamed."""
    numbers = class_numbers(dataset.classes, card.classes)
    for i in np.flatnonzero(numbers < 0).tolist():
        name, colour = dataset.classes[i], dataset.colours[i]
        if dataset.ids and dataset.ids[i] in card.ids:
            number = card.ids.index(dataset.ids[i])
            numbers[i] = number if f"class-{dataset.ids[i]}" in (name, card.classes[number]) else -1
        elif name.startswith("#") and colour in card.colours:
            numbers[i] = card.colours.index(colour)
    return numbers


def compare_with_labels(
    mapping: Mapping, scenes: Sequence[CoverScene], numbers: Ids, progress: Progress
) -> list[Compared]:
    """Return a comparison for each file that has labels. `numbers` is from `model_classes`."""
    count, table = len(mapping.model.card.classes), np.full(256, UNLABELLED, dtype=np.uint8)
    table[: len(numbers)] = np.where(numbers < 0, UNLABELLED, numbers)
    scene_of = {sheet: scene for scene, run in zip(scenes, mapping.runs, strict=True) for sheet in run.sheets}
    results: dict[Sheet, Compared] = {}
    for patch in mapping.patches(progress):
        sheet, window = patch.sheet, patch.window
        if sheet not in results:
            step = math.ceil(max(sheet.grid.size) / _PREVIEW_PX)
            blank = np.full((2, *(math.ceil(side / step) for side in sheet.grid.window.shape)), UNLABELLED, np.uint8)
            results[sheet] = Compared(sheet, np.zeros((count, count + 1), dtype=int), step, blank)
        result, truth = results[sheet], table[scene_of[sheet].read(sheet.grid, window)]
        both = (truth != UNLABELLED) & (patch.ids != UNLABELLED)
        result.matrix += confusion(truth[both].astype(np.int32), patch.ids[both].astype(np.int32), count)

        (top, first_row), (left, first_col) = (divmod(-start, result.step) for start in (window.top, window.left))
        sample = np.stack([each[first_row :: result.step, first_col :: result.step] for each in (truth, patch.ids)])
        shown = result.previews[:, -top : sample.shape[1] - top, -left : sample.shape[2] - left]
        np.minimum(shown, sample, out=shown)
    return [result for result in results.values() if result.matrix.any()]
