"""Time whole commands on small and large inputs, beside GeoDeep running the same network."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measure import OVERLENS, arguments, peer, timed
from onnx import helper, numpy_helper

from overlens.models.dense import Model

SECOND_CALL = """
import overlens, sys
print([overlens.buildings(*sys.argv[1:], overwrite=True)["seconds"] for _ in range(2)][1])
"""


def for_geodeep(model: Model, path: Path) -> Path:
    """Give the network GeoDeep's interface: 512 px of RGB from 0 to 1 in, and a plane for each class out."""
    wrapped = onnx.load(model.path)
    graph = wrapped.graph
    constants = {
        "mean": np.float32(model.card.mean).reshape(1, 3, 1, 1),
        "std": np.float32(model.card.std).reshape(1, 3, 1, 1),
        "first": np.int64([0]),
        "one": np.float32(1),
    }
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    graph.node.insert(0, helper.make_node("Sub", ["rgb", "mean"], ["centred"]))
    graph.node.insert(1, helper.make_node("Div", ["centred", "std"], ["image"]))
    graph.node.append(helper.make_node("Gather", ["probabilities", "first"], ["body"], axis=1))
    graph.node.append(helper.make_node("Sub", ["one", "body"], ["ground"]))
    graph.node.append(helper.make_node("Concat", ["ground", "body"], ["classes"], axis=1))
    graph.input[0].CopyFrom(helper.make_tensor_value_info("rgb", onnx.TensorProto.FLOAT, [1, 3, 512, 512]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("classes", onnx.TensorProto.FLOAT, [1, 2, 512, 512]))
    # GeoDeep takes map units for metres and shrinks by whole factors. At 60 it runs Namie at our pixel size.
    classes = json.dumps({"0": "background", "1": "building"})
    helper.set_model_props(wrapped, {"model_type": '"Segmentor"', "resolution": "60", "class_names": classes})
    onnx.save(wrapped, path)
    return path


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--unet", help="a U-Net ResNet-34 model, from recipes/unet-resnet34.toml")
    options = parser.parse_args()
    geodeep = peer("geodeep", "geodeep==0.9.13") / "geodeep"
    namie = options.data / "scenes" / "namie.tif"
    chip = options.data / "formats" / "cogeo.tif"

    print(f"overlens --help: {timed(OVERLENS, '--help', repeats=9).seconds:.2f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        same = {"the same network": for_geodeep(Model("starter"), folder / "same.onnx")}
        unet = {"U-Net ResNet-34": for_geodeep(Model(options.unet), folder / "unet.onnx")} if options.unet else {}
        for scene, models in ((namie, same | unet), (chip, same), (options.data / "buildings" / "banepa", {})):
            output = folder / "ours.geojson"
            ours = timed(OVERLENS, "buildings", scene, "-o", output, "--overwrite", repeats=5)
            in_python = timed(sys.executable, "-c", SECOND_CALL, scene, output).stdout.strip()
            print(f"{scene.name}: command {ours}; a second call in Python {in_python} s")
            for label, model in models.items():
                theirs = timed(geodeep, scene, model, "-q", "-o", folder / "theirs.geojson", repeats=3)
                print(f"  GeoDeep with {label}: {theirs}, {theirs.seconds / ours.seconds:.1f} times as long")


if __name__ == "__main__":
    main()
