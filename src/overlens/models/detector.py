"""Run a detector, and read its boxes from the layouts that overlens and the YOLO family export."""

from collections.abc import Callable

import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.boxes import Detections, from_bounds
from overlens.errors import ModelError
from overlens.models.card import DetectorCard
from overlens.models.inputs import normalise
from overlens.models.runtime import Runnable

LEAST_SCORE = 0.01


class Detector(Runnable[DetectorCard]):
    def __init__(self, name: str, threads: int = 1, *, device: str = "cpu") -> None:
        super().__init__(name, "objects", threads, device=device)

    def __call__(self, pixels: Pixels, min_score: float) -> Detections:
        """Find boxes in (rows, cols, 3) RGB, whose sides are multiples of the stride. They may overlap."""
        output = self.run(pixels)
        try:
            rows = _LAYOUTS[self.card.output](output, min_score)
            found = Detections.from_rows(rows[(rows[:, 5] >= min_score) & (rows[:, 2:4] > 0).all(axis=1)])
        except (IndexError, ValueError) as error:
            raise ModelError(
                f"{self.name} gives {output.shape}, which is not the layout {self.card.output}. Wrap it again."
            ) from error
        if ((found.classes < 0) | (found.classes >= len(self.card.classes))).any():
            raise ModelError(f"{self.name} finds more classes than its card names. Wrap it again with all of them.")
        return found

    def run(self, pixels: Pixels) -> Floats:
        """Run the bare network."""
        return self._session.run(normalise(pixels, self.card.mean, self.card.std)[None])[0]


def _best_classes(boxes: Floats, angles: Floats, scores: Floats, min_score: float) -> Floats:
    """Take (4, n) centres and sizes, and (classes, n) scores."""
    kept = np.flatnonzero(scores.max(axis=0) >= min_score)
    scores = scores[:, kept]
    return np.column_stack([boxes[:, kept].T, angles[kept], scores.max(axis=0), scores.argmax(axis=0)])


_LAYOUTS: dict[str, Callable[[Floats, float], Floats]] = {
    "boxes": lambda rows, _: rows,
    "yolov5": lambda out, least: _best_classes(out[0].T[:4], 0 * out[0, :, 0], out[0].T[5:] * out[0, :, 4], least),
    "yolov8": lambda out, least: _best_classes(out[0, :4], 0 * out[0, 0], out[0, 4:], least),
    "yolov8-obb": lambda out, least: _best_classes(out[0, :4], out[0, -1], out[0, 4:-1], least),
    "yolo-nms-obb": lambda out, _: out[0][:, [0, 1, 2, 3, 6, 4, 5]],
    "yolo-nms": lambda out, _: np.hstack([from_bounds(out[0, :, :4]), out[0, :, 4:]]),
}
