"""Turn a model's convolutions into 8-bit arithmetic."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime import quantization

from overlens.arrays import Floats
from overlens.models.card import METADATA_KEY, Card


class _Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, batches: Iterable[Floats]) -> None:
        self._feeds = ({name: batch} for batch in batches)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def write_int8(source: Path, path: Path, batches: Iterable[Floats]) -> None:
    """Write the model to `path`, in a folder of scratch files. The ranges of its values are taken from `batches`."""
    options, folded = onnxruntime.SessionOptions(), path.with_name("folded.onnx.part")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # folds batch norm
    options.optimized_model_filepath, options.log_severity_level = str(folded), 4
    session = onnxruntime.InferenceSession(source.read_bytes(), options, ["CPUExecutionProvider"])
    convolutions = [
        node.name for node in onnx.load_model_from_string(folded.read_bytes()).graph.node if node.op_type == "Conv"
    ]
    logging.disable(logging.WARNING)  # the quantiser advises the folding that was just done
    try:
        quantization.quantize_static(
            onnx.load_model_from_string(folded.read_bytes()),
            path,
            _Samples(session.get_inputs()[0].name, batches),
            op_types_to_quantize=["Conv", "Clip", "Relu"],
            nodes_to_exclude=[convolutions[0], convolutions[-1]],  # the two that lose most, and gain least
            per_channel=True,
            reduce_range=True,  # without it, sums overflow on processors that lack VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)


def replace_card(path: Path, card: Card) -> None:
    model = onnx.load_model_from_string(path.read_bytes())
    onnx.helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})
    path.write_bytes(model.SerializeToString())
