"""Turn a model's convolutions into 8-bit arithmetic."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from overlens.arrays import Floats
from overlens.errors import ModelError
from overlens.models.graphs import Graph, folded


class _Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, batches: Iterable[Floats]) -> None:
        self._feeds = ({name: batch} for batch in batches)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def write_int8(source: Path, path: Path, batches: Iterable[Floats]) -> None:
    """Write the model to `path`. The ranges of its values are taken from `batches`."""
    graph = Graph.read(source)
    model = folded(graph)
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    if graph.half or not convolutions:
        raise ModelError(f"{source} has no float32 convolutions to turn into int8. Give a float32 export of it.")
    for node in convolutions:
        node.name = node.name or node.output[0]  # a node need have no name, and the quantiser goes by them
    logging.disable(logging.WARNING)  # the quantiser advises the folding that was just done
    try:
        quantization.quantize_static(
            model,
            path,
            _Samples(graph.input, batches),
            op_types_to_quantize=["Conv", "Clip", "Relu"],
            nodes_to_exclude=[convolutions[0].name, convolutions[-1].name],  # the two that lose most, and gain least
            per_channel=True,
            reduce_range=True,  # without it, sums overflow on processors that lack VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)
