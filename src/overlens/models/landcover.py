"""A land-cover model: its card, and the network that gives a logit for each class in each cell."""

from typing import Annotated, Literal, Self

import numpy as np
import onnxruntime
from pydantic import Field, model_validator

from overlens.arrays import Floats, Pixels
from overlens.errors import ModelError
from overlens.imagery.bands import COLOURS
from overlens.models.card import METADATA_KEY, Card
from overlens.models.runtime import find_model, load, normalise

NO_DATA = 255

_Byte = Annotated[int, Field(ge=0, le=255)]


class LandCoverCard(Card):
    task: Literal["landcover"]
    classes: tuple[str, ...] = Field(min_length=1, max_length=NO_DATA)
    colours: tuple[tuple[_Byte, _Byte, _Byte], ...]
    stride: int = Field(ge=1, le=256)
    halo: int = Field(ge=16, le=1024)
    window: int | None  # the one input size of a network whose result depends on its whole input
    output_stride: Literal[1, 2, 4]  # the side, in pixels, of a cell of logits
    frame_px: int | None = Field(ge=64)  # the longer side of the training images, if each was a whole photo

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.bands[:3] != COLOURS:
            raise ValueError("the first bands must be red, green and blue")
        if not len(self.colours) == len(self.classes) == len(set(self.classes)):
            raise ValueError("each class must have a colour and a name of its own")
        if self.stride % self.output_stride or self.halo % self.stride:
            raise ValueError("the halo must be a multiple of the stride, and that of the output stride")
        if self.window is not None and (self.window <= 2 * self.halo or self.window % self.stride):
            raise ValueError("the window must be a multiple of the stride, and over twice the halo")
        return self


class LandCoverModel:
    """A land-cover model, ready to be called from any number of threads."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self.name = name
        self.path = find_model(name, "landcover")
        # A stand-in for `runtime.load`, whose `parse_card` does not know this card yet.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_mem_pattern = threads, False
        try:
            self._session = onnxruntime.InferenceSession(self.path.read_bytes(), options, ["CPUExecutionProvider"])
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.card = LandCoverCard.model_validate_json(metadata[METADATA_KEY])
        except Exception as error:
            task = load(name, "landcover")[1].task
            raise ModelError(f"{name} is a model for {task}, and one for landcover is needed here.") from error

    def __call__(self, pixels: Pixels) -> Floats:
        """Map (rows, cols, bands) pixels to (classes, rows, cols) logits, `output_stride` times coarser."""
        batch = normalise(pixels, self.card.mean, self.card.std)[None]
        logits = np.asarray(self._session.run(None, {"image": batch})[0][0])
        shape = (len(self.card.classes), *(side // self.card.output_stride for side in pixels.shape[:2]))
        if logits.shape != shape or not np.isfinite(logits).all():
            raise ModelError(f"{self.name} does not give the finite {shape} logits that its card says. Train it again.")
        return logits
