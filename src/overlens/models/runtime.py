"""Load model files and run them with ONNX Runtime."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import cv2
import numpy as np

from overlens.arrays import Floats, Ids, Pixels
from overlens.errors import ModelError
from overlens.imagery.bands import HEIGHT
from overlens.imagery.mosaic import Mosaic
from overlens.limits import MAX_MODEL_BYTES
from overlens.models.card import Card, ClassifierCard, parse_card
from overlens.models.sessions import Session, open_stored, weights_elsewhere

AnyCard = TypeVar("AnyCard", bound=Card)

STARTERS = Path(__file__).parent / "starters"
_BATCH_PX = 80_000  # a larger batch leaves the processor's cache


def starter_names() -> list[str]:
    return ["starter", *sorted(path.stem for path in STARTERS.glob("*.onnx"))]


def find_model(name: str, task: str) -> Path:
    """Return the file for a path, a starter's name, or `starter` for the task's own."""
    if Path(name).is_file():
        return Path(name)
    starters = starter_names()
    if name == "starter" and task not in starters:
        raise ModelError(f"There is no starter for {task}. Make a model with `overlens train {task}`.")
    if name in starters:
        return STARTERS / f"{task if name == 'starter' else name}.onnx"
    raise ModelError(f"{name} is neither a file nor a starter. Give an .onnx file or one of: {', '.join(starters)}.")


def load(name: str, task: str, threads: int = 1) -> tuple[Any, Card]:
    """Return a model's session and its card. `task` only says which model `starter` means."""
    session = open_session(find_model(name, task), threads)
    return session, parse_card(session.get_modelmeta().custom_metadata_map, name)


def open_session(path: Path, threads: int = 1) -> Any:
    return open_stored(model_bytes(path), str(path), threads)


def model_bytes(path: Path) -> bytes:
    if (size := path.stat().st_size) > MAX_MODEL_BYTES:
        raise ModelError(
            f"{path} is {size / 1e9:,.1f} GB, and the limit for a model is {MAX_MODEL_BYTES / 1e9:g} GB. "
            "Give a smaller network."
        )
    return path.read_bytes()


def read_graph(path: Path) -> Any:
    """Return the parsed file, whose weights can be read without opening any other."""
    import onnx

    model = onnx.load_model_from_string(model_bytes(path))
    if any(tensor.data_location == tensor.EXTERNAL for tensor in model.graph.initializer):
        raise weights_elsewhere(str(path))
    return model


class Runnable(Generic[AnyCard]):
    """A model for one task, ready to be called from any number of threads. It pickles as its bytes and settings.

    `device` is `cpu`, `cuda`, or `auto` for a GPU if there is one. It is looked for where the model first runs.
    """

    def __init__(self, name: str, task: str, threads: int = 1, *, device: str = "cpu") -> None:
        self.name = name
        self.path = find_model(name, task)
        self._session = Session(model_bytes(self.path), name, threads, device)
        checked = open_stored(self._session.stored, name)
        card = parse_card(checked.get_modelmeta().custom_metadata_map, name)
        if card.task != task:
            raise ModelError(
                f"{name} is a model for {card.task}, and one for {task} is needed here. Give another model."
            )
        shapes = [each.shape for each in checked.get_inputs()]
        takes_one_image = len(shapes) == 1 and len(shapes[0]) == 4
        if not takes_one_image or (isinstance(shapes[0][1], int) and shapes[0][1] != len(card.bands)):
            raise ModelError(f"{name} takes {shapes}, but its card names {len(card.bands)} bands. Get a new copy.")
        self.card = cast(AnyCard, card)
        self._input = checked.get_inputs()[0].name, checked.get_inputs()[0].type
        self._outputs = [output.name for output in checked.get_outputs()]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file."""
        return hashlib.sha256(self._session.stored).hexdigest()

    @property
    def device(self) -> str:
        """`cpu` or `cuda`. Asking opens the model there, so a GPU that was asked for and is absent is an error."""
        return self._session.device

    def use_threads(self, threads: int) -> None:
        """Set how many cores work inside each call."""
        self._session.use_threads(threads)

    def require_height_of(self, mosaic: Mosaic) -> None:
        """Refuse a scene that has a DSM if the model takes none, and the other way round."""
        if HEIGHT in self.card.bands and not mosaic.dsm:
            raise ModelError(f"{self.name} was trained with height. Give the DSM of {mosaic.name} with --dsm.")
        if HEIGHT not in self.card.bands and mosaic.dsm:
            raise ModelError(f"{self.name} was trained without height. Leave out --dsm, or train a model with it.")


class Classifier(Runnable[ClassifierCard]):
    """A model that names cut-outs."""

    def __call__(self, cutouts: Iterable[Pixels], output: str = "probabilities") -> Floats:
        """Map (side, side, bands) cut-outs to a row of `probabilities`, or of `embedding`, for each."""
        return self._run(cutouts, [output])[0]

    def embedded(self, cutouts: Iterable[Pixels], width: int) -> list[Floats]:
        """Return the probabilities and the embeddings from one pass. `width` is `embedding_width`, or 0 for none."""
        probabilities, *embeddings = self._run(cutouts, ["probabilities", "embedding"][: 1 + bool(width)])
        return [probabilities, np.reshape(embeddings, (len(probabilities), width))]

    def embedding_width(self) -> int:
        if "embedding" not in self._outputs:
            raise ModelError(
                f"{self.name} gives no embedding, so it cannot be refitted. Use one from `overlens train`."
            )
        side = self.card.framing.side
        return self([np.zeros((side, side, len(self.card.bands)), dtype=np.uint8)], "embedding").size

    def _run(self, cutouts: Iterable[Pixels], outputs: list[str]) -> list[Floats]:
        card, side, waiting = self.card, self.card.framing.side, iter(cutouts)
        rows = []
        while batch := list(islice(waiting, max(1, _BATCH_PX // side**2))):
            planes = normalise(np.concatenate(batch), card.mean, card.std).reshape(-1, len(batch), side, side)
            rows.append(self._session.run(outputs, {"image": np.ascontiguousarray(planes.swapaxes(0, 1))}))
        nothing = [np.empty((0, len(card.classes)), dtype=np.float32)] * len(outputs)
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)] or nothing


def choose_classes(probabilities: Floats, weights: Sequence[float]) -> Ids:
    """Return the class of each row.

    >>> choose_classes(np.array([[0.6, 0.4], [0.8, 0.2]]), (1, 2)).tolist()
    [1, 0]
    """
    return np.asarray((probabilities * weights).argmax(axis=1))


def normalise(pixels: Pixels, mean: Sequence[float], std: Sequence[float]) -> Floats:
    """Turn (rows, cols, bands) uint8 into the (bands, rows, cols) float32 that a network takes."""
    planes = np.empty((len(mean), *pixels.shape[:2]), dtype=np.float32)
    for plane, band, centre, spread in zip(planes, cv2.split(pixels), mean, std, strict=True):
        cv2.LUT(band, ((np.arange(256) / 255 - centre) / spread).astype(np.float32), plane)
    return planes


def padded(pixels: Pixels, step: int) -> Pixels:
    """Add black to make an image's sides multiples of `step`."""
    return np.pad(pixels, ((0, -len(pixels) % step), (0, -pixels.shape[1] % step), (0, 0)))


def padded_batch(pixels: Pixels, step: int, mean: Sequence[float], std: Sequence[float]) -> Floats:
    """Return a batch of one padded image."""
    return normalise(padded(pixels, step), mean, std)[None]
