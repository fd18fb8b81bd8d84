"""Turn a graph's convolutions, and the layers between them, into float16.

What follows the last convolutions stays in float32, because float16 cannot hold a box's place to a pixel.
ONNX Runtime's own converter is not used: it rounds to float16 even between two nodes that it is told to leave.
"""

from typing import Any

from onnx import TensorProto, helper

from overlens.models.graphs import parts

CHECKSUM = "half.checksum"  # an added output, which is finite unless float16 overflowed
_CONVOLUTIONS = {"Conv", "ConvTranspose"}
_ALL_INPUTS = {*_CONVOLUTIONS, "Add", "Mul", "Concat", "Clip", "BatchNormalization"}
_FIRST_INPUT = {  # their other inputs are scales and indices
    *("Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Slice", "Split"),
}


def to_half(model: Any) -> bytes | None:
    """Take a folded float32 model. Its input and outputs keep their types. One in int8 gives None."""
    graph = model.graph
    inside = _half_nodes(graph)
    if not inside or any("Quantize" in node.op_type or node.op_type.endswith("Integer") for node in graph.node):
        return None
    made = [name for node in inside for name in node.output]
    taken = dict.fromkeys(name for node in inside for name in _features(node) if name not in made)
    for node in inside:
        node.input[: len(_features(node))] = [_halved(name) for name in _features(node)]
        node.output[:] = [_halved(name) for name in node.output]
    needed = {name for node in parts(graph, "NodeProto") for name in node.input} | {out.name for out in graph.output}
    given = [name for name in made if name in needed]

    # ONNX Runtime sorts the nodes, and casts the weights once as it loads.
    cast = helper.make_node
    graph.node.extend(cast("Cast", [name], [_halved(name)], to=TensorProto.FLOAT16) for name in taken if name)
    graph.node.extend(cast("Cast", [_halved(name)], [name], to=TensorProto.FLOAT) for name in given)
    _add_checksum(graph, given)
    return bytes(model.SerializeToString())


def _half_nodes(graph: Any) -> list[Any]:
    """List the convolutions, and the plain layers that lead to one."""
    nodes, wanted = [], set[str]()
    for node in reversed(graph.node):
        plain = node.op_type in _ALL_INPUTS or node.op_type in _FIRST_INPUT
        has_indices = node.op_type == "MaxPool" and len(node.output) > 1
        if node.op_type in _CONVOLUTIONS or (plain and not has_indices and not wanted.isdisjoint(node.output)):
            nodes.append(node)
            wanted.update(_features(node))
    return nodes


def _features(node: Any) -> list[str]:
    return list(node.input if node.op_type in _ALL_INPUTS else node.input[:1])


def _halved(name: str) -> str:
    return name and f"{name}.float16"  # an input that is left out has no name


def _add_checksum(graph: Any, names: list[str]) -> None:
    sums = [f"{name}.sum" for name in names]
    graph.node.extend(helper.make_node("ReduceSum", [name], [f"{name}.sum"], keepdims=0) for name in names)
    graph.node.append(helper.make_node("Sum", sums, [CHECKSUM]))
    graph.output.append(helper.make_tensor_value_info(CHECKSUM, TensorProto.FLOAT, []))
