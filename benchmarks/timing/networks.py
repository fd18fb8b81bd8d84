"""Our starters in the forms that the peers take, a stand-in for their usual network, and the bare networks' rates."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from measure import timed
from onnx.helper import make_node, make_tensor_value_info, set_model_props

from overlens.engine.workers import core_count
from overlens.models.graphs import Graph
from overlens.models.lookup import find_model
from overlens.models.runtime import read_card
from overlens.models.sessions import Session

# It finds nothing, which spares the peers the outlining. Its arithmetic is that of a trained one.
_UNET = """
import segmentation_models_pytorch as smp, sys, torch
network = smp.Unet("resnet34", encoder_weights=None, classes=2).eval()
network.segmentation_head[0].bias.data[0] = 1000
torch.save(network.state_dict(), sys.argv[1] + ".pth")
torch.onnx.export(network, (torch.zeros(1, 3, 512, 512),), sys.argv[1] + ".onnx", input_names=["images"], dynamo=False)
"""
# GeoDeep takes map units for metres and shrinks by whole factors. At 60 it runs Namie at our pixel size.
_RESOLUTION_CM = {"buildings": 60, "landcover": 10, "objects": 10}


def for_peers(task: str, folder: Path) -> Path:
    """Write the starter with RGB from 0 to 1 in, and a plane for each class or YOLOv5's rows out."""
    card, model = read_card("starter", task), onnx.load(find_model("starter", task))
    graph, side = model.graph, 640 if task == "objects" else 512
    constants = {
        "mean": np.float32(card.mean).reshape(1, 3, 1, 1),
        "std": np.float32(card.std).reshape(1, 3, 1, 1),
        "first": np.int64([0]),
        "one": np.float32(1),
        "columns": np.int64([0, 1, 2, 3, 5, 5]),
        "zoom": np.float32([1, 1, *[getattr(card, "output_stride", 1)] * 2]),
    }
    graph.node.insert(0, make_node("Sub", ["images", "mean"], ["centred"]))
    graph.node.insert(1, make_node("Div", ["centred", "std"], [graph.input[0].name]))
    own, classes = graph.output[0].name, ["ground", "building"] if task == "buildings" else card.classes
    endings = {
        "buildings": [
            make_node("Gather", [own, "first"], ["body"], axis=1),
            make_node("Sub", ["one", "body"], ["ground"]),
            make_node("Concat", ["ground", "body"], ["theirs"], axis=1),
        ],
        "landcover": [make_node("Resize", [own, "", "zoom"], ["theirs"], mode="linear")],
        "objects": [
            make_node("Gather", [own, "columns"], ["rows"], axis=1),
            make_node("Unsqueeze", ["rows", "first"], ["theirs"]),
        ],
    }
    graph.node.extend(endings[task])
    used = constants.keys() & {name for node in graph.node for name in node.input}
    graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(constants[name]), name) for name in sorted(used))
    shape = [1, "boxes", 6] if task == "objects" else [1, len(classes), side, side]
    graph.input[0].CopyFrom(make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, side, side]))
    graph.output[0].CopyFrom(make_tensor_value_info("theirs", onnx.TensorProto.FLOAT, shape))
    return _save(model, task, classes, folder / f"{task}-for-peers.onnx")


def unet(task: str, folder: Path) -> Path:
    """Write an untrained U-Net ResNet-34 as ONNX, with PyTorch's weights in `unet.pth` beside it."""
    if not (folder / "unet.onnx").exists():
        timed(sys.executable, "-W", "ignore", "-c", _UNET, folder / "unet")
    return _save(onnx.load(folder / "unet.onnx"), task, ["ground", "building"], folder / f"unet-{task}.onnx")


def _save(model: onnx.ModelProto, task: str, classes: list[str], path: Path) -> Path:
    kind = "Detector" if task == "objects" else "Segmentor"
    names = dict(enumerate(classes))
    card = {"model_type": kind, "resolution": _RESOLUTION_CM[task], "class_names": names}
    set_model_props(model, {key: json.dumps(value) for key, value in card.items()} | {"names": repr(names)})
    onnx.save(model, path)
    return path


@cache
def bare_rate(task: str) -> float:
    """Return the megapixels a second of a starter alone on 512 px, with one call running on each core."""
    session, cores = Session(Graph.read(find_model("starter", task))), core_count()
    batch = np.random.default_rng(0).standard_normal((1, 3, 512, 512), dtype=np.float32)
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(session.run, [batch] * 2 * cores))
        started = time.perf_counter()
        calls = sum(1 for _ in pool.map(session.run, [batch] * 25 * cores))
    return calls * 512**2 / 1e6 / (time.perf_counter() - started)
