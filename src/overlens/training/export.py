"""Write a network as one ONNX file, and read its weights back."""

import copy
import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from overlens.arrays import Floats, Pixels
from overlens.errors import ModelError
from overlens.models.blender import BlenderModel
from overlens.models.card import METADATA_KEY, BlenderCard, Card, ClassifierCard, DenseCard, DetectorCard, LandCoverCard
from overlens.models.classifier import Classifier
from overlens.models.dense import Model
from overlens.models.detector import LEAST_SCORE, Detector
from overlens.models.graphs import read_graph
from overlens.models.inputs import normalise
from overlens.models.landcover import LandCoverModel
from overlens.training.devices import predict

FIXED_WINDOW = 576  # divides into the 1, 2, 3 and 6 cells of pyramid pooling at any stride up to 32
_MAX_DISAGREEMENT = 2e-3  # in probability
# With any of these, a pixel's result depends on the whole input.
_GLOBAL_OPERATORS = frozenset(
    (
        "GlobalAveragePool",
        "GlobalMaxPool",
        "ReduceMean",
        "ReduceMax",
        "ReduceL2",
        "InstanceNormalization",
        "Softmax",
    )
)
_COMPARED_BOXES = 20
_DENSE_REMEDY = f"a transformer needs `options = {{ img_size = {FIXED_WINDOW} }}`"
_OUTPUTS = {
    "buildings": ("probabilities",),
    "damage": ("probabilities", "embedding"),
    "classify": ("probabilities", "embedding"),
    "landcover": ("logits",),
    "objects": ("boxes",),
    "blender": ("guide",),
}
_PREFIX = "0."  # the network is the first stage of what is traced


def fixed_window(network: nn.Module, bands: int) -> int | None:
    """Return the input size to fix for a network that looks at its whole input; None for a local one."""
    # Pooling to a fixed size can only be exported for a fixed input.
    if not any(isinstance(layer, nn.AdaptiveAvgPool2d | nn.AdaptiveMaxPool2d) for layer in network.modules()):
        with suppress(RuntimeError, AssertionError, ValueError):
            if not any(
                node.op_type in _GLOBAL_OPERATORS for node in _trace(with_sigmoid(network), None, bands).graph.node
            ):
                return None
    return FIXED_WINDOW


def export(network: nn.Module, card: DenseCard, path: Path, sample: Pixels) -> float:
    """Write a dense model, check it against torch on `sample`, and return the largest difference."""
    written = _write(with_sigmoid(network), card, card.window, path, _DENSE_REMEDY)
    pixels = _of_untraced_size(sample, card.window)
    return _compare(written, card, pixels, Model(str(path))(pixels))


def export_landcover(network: nn.Module, card: LandCoverCard, path: Path, sample: Pixels) -> float:
    """As `export`, for a network that gives logits."""
    written = _write(nn.Sequential(network), card, card.window, path, _DENSE_REMEDY)
    pixels = _of_untraced_size(sample, card.window)
    exported = torch.from_numpy(LandCoverModel(str(path))(pixels)).softmax(dim=0).numpy()
    return _compare(nn.Sequential(written, nn.Softmax(dim=1)), card, pixels, exported)


def export_classifier(network: nn.Sequential, card: ClassifierCard, path: Path, sample: Pixels) -> float:
    """As `export`, for a network that gives probabilities and an embedding."""
    written = _write(network, card, card.framing.side, path, "try another `side` under [cutout]")
    return _compare(written, card, sample, Classifier(str(path), card.task)([sample, sample]))


def export_detector(network: nn.Module, card: DetectorCard, path: Path, sample: Pixels) -> float:
    """As `export`. Near-ties decide which boxes come out, so only sure, untied ones are looked for."""
    written = _write(nn.Sequential(network), card, card.window, path, "try another `encoder`")
    pixels = _of_untraced_size(sample, card.window)
    expected, exported = predict(written, normalise(pixels, card.mean, card.std)[None]), Detector(str(path)).run(pixels)
    scores, firsts, counts = np.unique(expected[:, 5].round(4), return_index=True, return_counts=True)
    sure = expected[firsts[(counts == 1) & (scores > 2 * LEAST_SCORE)][-_COMPARED_BOXES:]]
    gaps = np.abs(sure[:, None] - exported[None]) / (100, 100, 100, 100, np.inf, 1, 1)  # pixels count for less
    return _agreed(float(np.quantile(gaps.max(axis=2).min(axis=1, initial=1), 0.25)) if len(sure) else 0)


def export_blender(network: nn.Module, card: BlenderCard, path: Path, sample: Pixels) -> float:
    """As `export`, for a network that gives a colour guide of the sample's size."""
    written = _write(nn.Sequential(network), card, len(sample), path, "try other `widths`")
    return _compare(written, card, sample, BlenderModel(str(path)).run(sample))


def _of_untraced_size(sample: Pixels, window: int | None) -> Pixels:
    rows, cols = (window, window) if window else (192, 288)
    return np.pad(sample[:rows, :cols], ((0, rows), (0, cols), (0, 0)), mode="symmetric")[:rows, :cols]


def with_sigmoid(network: nn.Module) -> nn.Sequential:
    return nn.Sequential(network, nn.Sigmoid())


def _write(network: nn.Sequential, card: Card, window: int | None, path: Path, remedy: str) -> nn.Module:
    """Return the network as it was written, with its kernels rounded."""
    network = copy.deepcopy(network).eval()
    for tensor in network.state_dict().values():
        if tensor.ndim > 1:
            tensor.copy_(tensor.half())
    try:
        model = _trace(network, window, len(card.bands), _OUTPUTS[card.task])
    except (RuntimeError, AssertionError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(
            f"This network cannot be exported at {window} px: {cause} Check [network]; {remedy}."
        ) from error
    _store_kernels_as_float16(model.graph)
    helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})
    path.write_bytes(model.SerializeToString())
    return network


def _compare(network: nn.Module, card: Card, pixels: Pixels, exported: Floats) -> float:
    expected = predict(network, normalise(pixels, card.mean, card.std)[None])[0]
    return _agreed(float(np.abs(exported - expected).max()))


def _agreed(difference: float) -> float:
    if not difference <= _MAX_DISAGREEMENT:
        raise ModelError(f"The exported model differs from torch by {difference:.3g}. Choose another network.")
    return difference


def load_weights(network: nn.Module, path: Path) -> None:
    """Give the network the weights of a model file that was exported from the same design."""
    stored = {
        tensor.name.removeprefix(_PREFIX).removesuffix(".half"): torch.tensor(numpy_helper.to_array(tensor))
        for tensor in read_graph(path).graph.initializer
        if tensor.name.startswith(_PREFIX)
    }
    # Missing keys are layers that the network never runs, and batch norm's counters.
    unexpected = network.load_state_dict(stored, strict=False).unexpected_keys
    if unexpected or not stored:
        raise ModelError(f"The weights in {path} do not fit the network that its card names. Train without --from.")


def _trace(
    network: nn.Sequential, window: int | None, bands: int = 3, outputs: Sequence[str] = ("probabilities",)
) -> onnx.ModelProto:
    side = window or 128
    free = {0: "batch"} if window else {0: "batch", 2: "rows", 3: "cols"}
    axes = dict.fromkeys(["image", *outputs], free)
    if "boxes" in outputs:  # a detector takes one image at a time
        axes = {"image": {axis: name for axis, name in free.items() if axis}, "boxes": {0: "count"}}
    buffer = io.BytesIO()
    torch._C._jit_set_onnx_log_output_stream("stderr")  # a failed trace prints its graph, and stdout is for results
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Without folding, and with initializers as inputs, each weight keeps its value and its name.
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, bands, side, side),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=17,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
            dynamo=False,
        )
    model = onnx.load_model_from_string(buffer.getvalue())
    del model.graph.input[1:]
    return model


def _store_kernels_as_float16(graph: onnx.GraphProto) -> None:
    """Halve the file. The runtime casts the kernels back, and folds batch norm into them, as it loads."""
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
