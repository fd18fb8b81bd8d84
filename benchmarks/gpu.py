"""Run each starter's network in half precision, and compare it with float32 on the processor.

The inputs are those that the commands give it on real imagery. With `--device cpu` there are no float16 kernels:
each layer is computed in float32 and rounded to float16, which shows the agreement but not the speed.
"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import onnx
from measure import arguments

import overlens
from overlens.models.blender import BlenderModel
from overlens.models.graphs import Graph, folded, open_session, session_options
from overlens.models.half import to_half
from overlens.models.sessions import Session


def recorded(data, photos, count):
    """Return the batches that each starter's file is given."""
    batches, run = defaultdict(list), Session.run

    def record(session, images, outputs=None):
        batches[Path(session.graph.name)].append(images)
        return run(session, images, outputs)

    befores = sorted((data / "xbd/train/images").glob("*pre_disaster.jpg"))
    with tempfile.TemporaryDirectory() as folder, patch.object(Session, "run", record):
        vectors, options = Path(folder, "found.gpkg"), {"workers": 1, "overwrite": True}
        for pre in befores[len(befores) // 2 :: 5][:count]:
            overlens.damage(pre.with_name(pre.name.replace("_pre_", "_post_")), vectors, pre=pre, gsd=0.5, **options)
            BlenderModel("starter")(np.dstack([cv2.imread(str(pre))[:64, :64], np.tri(64, dtype=np.uint8) * 255]))
        turbines = sorted((data / "turbines/iowa/train/images").iterdir())
        overlens.objects(turbines[: 10 * count], vectors, gsd=1, **options)
        for photo in sorted(photos.iterdir())[:count] if photos else ():
            overlens.landcover(photo, Path(folder, "cover.tif"), **options)
    return batches


def rounding_on_cpu(graph):
    model = onnx.load_model_from_string(to_half(folded(graph)))
    # The processor keeps a value in float32 between layers, unless it is an output.
    halves = (name for node in model.graph.node for name in node.output if name.endswith(".float16"))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in halves)
    session = open_session(model.SerializeToString(), graph.name, session_options())
    return lambda images: session.run(graph.outputs[:1], {graph.input: images})


def timed(run, batches):
    run(batches[0])
    started = time.perf_counter()
    results = [run(images)[0] for images in batches]
    return results, sum(images[:, 0].size for images in batches) / 1e6 / (time.perf_counter() - started)


def agreement(name, exact, halves):
    pairs = list(zip(exact, halves, strict=True))
    if name == "objects":
        sure = [abs(half - box) for full, half in pairs for box in full[full[:, 5] > 0.3]]
        gaps = np.array([each[each[:, :2].sum(axis=1).argmin()] for each in sure])  # to the nearest box
        return f"{len(gaps)} boxes, largest difference {gaps[:, :4].max():.2f} px and {gaps[:, 5].max():.4f} in score"
    largest = f"largest difference {max(abs(full - half).max() for full, half in pairs):.4f}"
    if name == "blender":
        return largest
    decide = (lambda maps: maps[:, 0] > 0.5) if name == "buildings" else (lambda values: values.argmax(axis=1))
    same = np.concatenate([(decide(full) == decide(half)).ravel() for full, half in pairs])
    return f"{same.mean():.3%} of {len(same):,} decisions equal, {largest}"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of drone photos, for land cover")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--count", type=int, default=4, help="how many scenes to take")
    options = parser.parse_args()
    for path, batches in recorded(options.data, options.photos, options.count).items():
        graph, on_gpu = Graph.read(path), options.device == "cuda"
        exact, cpu_rate = timed(Session(graph).run, batches)
        halves, rate = timed(Session(graph, device="cuda").run if on_gpu else rounding_on_cpu(graph), batches)
        speed = f"; {rate:.1f} MP/s, against {cpu_rate:.1f} on one core" if on_gpu else ""
        print(f"{path.stem}: {agreement(path.stem, exact, halves)}{speed}")


if __name__ == "__main__":
    main()
