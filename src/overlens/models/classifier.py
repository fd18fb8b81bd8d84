"""Run a network that names cut-outs."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from overlens.arrays import Floats, Ids, Pixels
from overlens.errors import ModelError
from overlens.models.card import ClassifierCard
from overlens.models.inputs import normalise
from overlens.models.runtime import Runnable

_CPU_BATCH_PX = 80_000  # a larger batch leaves the processor's cache
_GPU_BATCH_PX, _GPU_BATCH = 2**20, 64


class Classifier(Runnable[ClassifierCard]):
    def __call__(self, cutouts: Iterable[Pixels], output: str = "probabilities") -> Floats:
        """Map (side, side, bands) cut-outs to a row of `probabilities`, or of `embedding`, for each."""
        return self._in_batches(cutouts, [output])[0]

    def embedded(self, cutouts: Iterable[Pixels], width: int) -> list[Floats]:
        """Return the probabilities and the embeddings from one pass. `width` is `embedding_width`, or 0 for none."""
        outputs = ["probabilities", "embedding"] if width else ["probabilities"]
        probabilities, *embeddings = self._in_batches(cutouts, outputs)
        return [probabilities, np.reshape(embeddings, (len(probabilities), width))]

    def embedding_width(self) -> int:
        if "embedding" not in self._session.graph.outputs:
            raise ModelError(
                f"{self.name} gives no embedding, so it cannot be refitted. Use one from `overlens train`."
            )
        side = self.card.framing.side
        return self([np.zeros((side, side, len(self.card.bands)), dtype=np.uint8)], "embedding").size

    def _in_batches(self, cutouts: Iterable[Pixels], outputs: list[str]) -> list[Floats]:
        card, side, waiting = self.card, self.card.framing.side, iter(cutouts)
        on_gpu = self.device == "cuda"
        size = min(_GPU_BATCH, _GPU_BATCH_PX // side**2) if on_gpu else max(1, _CPU_BATCH_PX // side**2)
        rows = []
        while batch := list(islice(waiting, size)):
            planes = normalise(np.concatenate(batch), card.mean, card.std).reshape(-1, len(batch), side, side)
            # cuDNN plans each layer anew when the shape changes, so a GPU's batches are all filled up.
            images = np.zeros((size if on_gpu else len(batch), len(planes), side, side), dtype=np.float32)
            images[: len(batch)] = planes.swapaxes(0, 1)
            rows.append([values[: len(batch)] for values in self._session.run(images, outputs)])
        nothing = [np.empty((0, len(card.classes)), dtype=np.float32)] * len(outputs)
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)] or nothing


def choose_classes(probabilities: Floats, weights: Sequence[float]) -> Ids:
    """Return the class of each row.

    >>> choose_classes(np.array([[0.6, 0.4], [0.8, 0.2]]), (1, 2)).tolist()
    [1, 0]
    """
    return np.asarray((probabilities * weights).argmax(axis=1))
