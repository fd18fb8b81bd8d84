"""Load model files and run them with ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from overlens.arrays import Floats, Pixels
from overlens.errors import ModelError
from overlens.models.card import Card, parse_card

STARTERS = Path(__file__).parent / "starters"


def starter_names() -> list[str]:
    return ["starter", *sorted(path.stem for path in STARTERS.glob("*.onnx"))]


def find_model(name: str, task: str = "buildings") -> Path:
    """Return the file for a path, a starter's name, or `starter` for the task's own."""
    if Path(name).is_file():
        return Path(name)
    starters = starter_names()
    if name in starters:
        return STARTERS / f"{task if name == 'starter' else name}.onnx"
    raise ModelError(f"{name} is neither a file nor a starter. Give an .onnx file or one of: {', '.join(starters)}.")


class Model:
    """A model file, ready to be called from any number of threads."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self.name = name
        self.path = find_model(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # it reserves a new buffer for every shape of block
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # outlining needs the cores next
        options.log_severity_level = 4
        try:
            # From bytes, so that a model cannot name other files as its weights.
            self._session = onnxruntime.InferenceSession(self.path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ModelError(f"{name} is not a readable ONNX model: {error} Get a new copy.") from error
        self.card = parse_card(self._session.get_modelmeta().custom_metadata_map, name)

    def __call__(self, pixels: Pixels) -> Floats:
        """Map (rows, cols, 3) RGB to (channels, rows, cols) probabilities. Sides are multiples of the stride."""
        return self.run(normalise(pixels, self.card.mean, self.card.std)[None]).squeeze(0)

    def run(self, batch: Floats) -> Floats:
        """Run the bare network."""
        return np.asarray(self._session.run(None, {"image": batch})[0])


class Ensemble:
    """One model, or the mean of several that work at the same scale. The first one's card speaks for all."""

    def __init__(self, names: Sequence[str], threads: int = 1) -> None:
        self._models = [Model(name, threads) for name in names]
        cards = [model.card for model in self._models]
        for name, card in zip(names, cards, strict=True):
            if (card.scale[:2], card.window) != (cards[0].scale[:2], cards[0].window):
                raise ModelError(
                    f"{name} and {names[0]} differ in their range of pixel sizes or their window, "
                    "so they cannot form an ensemble. Run them one at a time."
                )
        largest = {key: max(getattr(card, key) for card in cards) for key in ("stride", "halo")}
        self.card: Card = cards[0].model_copy(update=largest)

    def __call__(self, pixels: Pixels) -> Floats:
        first, *others = (model(pixels) for model in self._models)
        return sum(others, first) / len(self._models) if others else first


def normalise(pixels: Pixels, mean: Sequence[float], std: Sequence[float]) -> Floats:
    """Turn (rows, cols, 3) uint8 into the (3, rows, cols) float32 that a network takes."""
    planes = np.empty((3, *pixels.shape[:2]), dtype=np.float32)
    for plane, band, centre, spread in zip(planes, cv2.split(pixels), mean, std, strict=True):
        cv2.LUT(band, ((np.arange(256) / 255 - centre) / spread).astype(np.float32), plane)
    return planes
