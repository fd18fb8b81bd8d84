"""Read and replace the last, linear layer of a classifier."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from onnx import helper, numpy_helper

from overlens.arrays import Floats
from overlens.errors import ModelError
from overlens.models.card import METADATA_KEY, ClassifierCard, parse_card
from overlens.models.runtime import read_graph


class HeadFile:
    """A classifier's file. A head is (embedding + 1, classes): the weights, and in the last row the biases."""

    def __init__(self, path: Path) -> None:
        self._model = read_graph(path)
        self.card = cast(ClassifierCard, parse_card({p.key: p.value for p in self._model.metadata_props}, str(path)))
        graph = self._model.graph
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        tensors |= {node.output[0]: tensors[node.input[0]] for node in graph.node if _casts(node, tensors)}
        layers = [node for node in graph.node if node.op_type == "Gemm" and node.input[0] == "embedding"]
        if len(layers) != 1 or len(layers[0].input) != 3 or not set(layers[0].input[1:]) <= set(tensors):
            raise ModelError(
                f"{path} does not end in a plain linear layer, so it cannot be refitted. "
                "Use a model from `overlens train`."
            )
        self._weights, self._biases = (tensors[name] for name in layers[0].input[1:])

    @property
    def head(self) -> Floats:
        return np.vstack([numpy_helper.to_array(self._weights).T, numpy_helper.to_array(self._biases)]).astype(float)

    @head.setter
    def head(self, head: Floats) -> None:
        """The values are rounded to the precision that the file has."""
        for tensor, values in ((self._weights, head[:-1].T), (self._biases, head[-1])):
            tensor.CopyFrom(numpy_helper.from_array(values.astype(numpy_helper.to_array(tensor).dtype), tensor.name))

    def save(self, path: Path, card: ClassifierCard) -> None:
        helper.set_model_props(self._model, {METADATA_KEY: card.model_dump_json()})
        path.write_bytes(self._model.SerializeToString())


def _casts(node: Any, tensors: dict[str, Any]) -> bool:
    return bool(node.op_type == "Cast" and node.input[0] in tensors)
