"""Read and write ONNX files, and refuse those that reach outside themselves or need never end.

The onnx package takes longer to import than a chip takes to map, so prediction does without it.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import onnxruntime

from overlens.errors import ModelError
from overlens.limits import MAX_MODEL_BYTES
from overlens.models.card import METADATA_KEY, Card

CPU = "CPUExecutionProvider"
_LOOPS = ("Loop", "Scan", "SequenceMap")
_OTHER_FILE = "location"  # the key that names a tensor's file
_LEVELS = onnxruntime.GraphOptimizationLevel


@dataclass(frozen=True)
class Graph:
    """The bytes of a file that ONNX Runtime can open, and that takes one batch of images."""

    name: str
    stored: bytes = field(repr=False)
    input: str
    shape: list[int | str | None]  # a free side has a name, or none
    half: bool  # whether it takes float16
    outputs: list[str]
    metadata: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Self:
        stored, options = _checked_bytes(path), session_options()
        options.graph_optimization_level = _LEVELS.ORT_DISABLE_ALL  # quick, and nothing in the graph is computed
        session = open_session(stored, str(path), options)
        inputs = session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in ("tensor(float)", "tensor(float16)"):
            takes = " and ".join(f"{each.type} {each.shape}" for each in inputs) or "nothing"
            raise ModelError(f"{path} takes {takes}. Export it for one image of floats, such as [1, 3, 640, 640].")
        image, outputs = inputs[0], [output.name for output in session.get_outputs()]
        metadata = dict(session.get_modelmeta().custom_metadata_map)
        return cls(str(path), stored, image.name, image.shape, "16" in image.type, outputs, metadata)


def session_options(threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads  # 0 would take every core
    options.enable_mem_pattern = False  # it reserves a new buffer for every shape of block
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # outlining needs the cores next
    options.add_session_config_entry("session.load_model_format", "ONNX")  # its own format would pass unchecked
    return options


def open_session(stored: bytes, name: str, options: Any, providers: tuple[Any, ...] = (CPU,)) -> Any:
    try:
        # Falling back prints to stdout and hides a fault, and a file's own settings can name files to write.
        session = onnxruntime.InferenceSession(stored, options, providers, enable_fallback=0, read_config_from_model=0)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise _unreadable(name, error) from error
    session.disable_fallback()
    return session


def read_graph(path: Path) -> Any:
    """Return the parsed file, whose weights can be read without opening any other."""
    return _parse(_checked_bytes(path), str(path))


def folded(graph: Graph) -> Any:
    """Return the parsed graph with its constants computed, and batch norm folded into the convolutions."""
    with tempfile.TemporaryDirectory() as folder:
        options, path = session_options(), Path(folder, "folded.onnx")
        options.graph_optimization_level, options.optimized_model_filepath = _LEVELS.ORT_ENABLE_BASIC, str(path)
        open_session(graph.stored, graph.name, options)
        return _parse(path.read_bytes(), graph.name)


def write_graph(model: Any, card: Card, path: Path) -> None:
    """Write a parsed file with this card, and the rest of its metadata."""
    from onnx.helper import set_model_props

    set_model_props(model, metadata_of(model) | {METADATA_KEY: card.model_dump_json()})
    path.write_bytes(model.SerializeToString())


def metadata_of(model: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def parts(message: Any, kind: str) -> Iterator[Any]:
    """Yield each message of a kind, such as `NodeProto`, in the attributes, subgraphs and functions too."""
    if message.DESCRIPTOR.name == kind:
        yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from parts(inner, kind)


def _checked_bytes(path: Path) -> bytes:
    if (size := path.stat().st_size) > MAX_MODEL_BYTES:
        raise ModelError(
            f"{path} is {size / 1e9:,.1f} GB, and the limit for a model is {MAX_MODEL_BYTES / 1e9:g} GB. "
            "Give a smaller network."
        )
    stored = path.read_bytes()
    # Protobuf stores text as it is, so a file without these words need not be parsed.
    if any(word.encode() in stored for word in (*_LOOPS, _OTHER_FILE)):
        model = _parse(stored, str(path))
        if any(tensor.external_data for tensor in parts(model, "TensorProto")):
            raise ModelError(f"{path} takes its weights from other files, which are never read. Export it as one file.")
        if loop := next((node.op_type for node in parts(model, "NodeProto") if node.op_type in _LOOPS), None):
            raise ModelError(f"{path} has a {loop}, which might never end. Export the network without post-processing.")
    return stored


def _parse(stored: bytes, name: str) -> Any:
    import onnx

    try:
        return onnx.load_model_from_string(stored)
    except Exception as error:  # protobuf's own
        raise _unreadable(name, error) from error


def _unreadable(name: str, error: Exception) -> ModelError:
    return ModelError(f"{name} is not a readable ONNX model: {one_line(error)}. Get a new copy.")


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()).rstrip(".")
