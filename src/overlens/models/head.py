"""Read and replace the last, linear layer of a classifier."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from onnx import helper, numpy_helper

from overlens.arrays import Floats
from overlens.errors import ModelError
from overlens.models.card import ClassifierCard, parse_card
from overlens.models.graphs import metadata_of, read_graph, write_graph


class HeadFile:
    """A classifier's file. A head is (embedding + 1, classes): the weights, and in the last row the biases."""

    def __init__(self, path: Path) -> None:
        self._model = read_graph(path)
        self.card = cast(ClassifierCard, parse_card(metadata_of(self._model), str(path)))
        graph = self._model.graph
        tensors = {tensor.name: tensor for tensor in graph.initializer}
        tensors |= {node.output[0]: tensors[node.input[0]] for node in graph.node if _casts(node, tensors)}
        layers = [node for node in graph.node if node.op_type == "Gemm" and node.input[0] == "embedding"]
        if len(layers) != 1 or not _is_linear(layers[0]) or not set(layers[0].input[1:]) <= set(tensors):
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
        write_graph(self._model, card, path)


def _is_linear(gemm: Any) -> bool:
    """Say whether it has a bias, and its weights as (classes, embedding), unscaled."""
    plain = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}
    settings = plain | {attribute.name: helper.get_attribute_value(attribute) for attribute in gemm.attribute}
    return len(gemm.input) == 3 and settings == plain | {"transB": 1}


def _casts(node: Any, tensors: dict[str, Any]) -> bool:
    return bool(node.op_type == "Cast" and node.input[0] in tensors)
