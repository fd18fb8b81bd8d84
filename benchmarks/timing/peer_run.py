"""Run a peer with its defaults, in its own environment: PEER TASK SCENE MODEL OUT

SCENE is a file, or a folder that one process works through. It prints the seconds after start-up.
"""

import os
import sys
import time
from pathlib import Path


def geodeep(task, model, output):
    import geodeep
    import rasterio

    def run(scene):
        if task == "landcover":
            # Its own writer fails on JPEG scenes.
            mask = geodeep.run(scene, model, "raw")
            layout = {"height": mask.shape[0], "width": mask.shape[1], "count": 1, "dtype": mask.dtype}
            with rasterio.open(f"{output}.tif", "w", compress="deflate", **layout) as file:
                file.write(mask, 1)
        else:
            Path(output).write_text(geodeep.run(scene, model, "geojson"))

    return run


def geoai(task, model, output):
    import onnxruntime
    import torch
    from geoai.train import get_smp_model, semantic_inference_on_geotiff
    from geoai.utils import raster_to_vector

    class Ours(torch.nn.Module):
        def forward(self, batch):
            return torch.cat([torch.tensor(session.run(None, {"images": one[None].numpy()})[0]) for one in batch])

    if "unet" in Path(model).name:
        network, classes = get_smp_model(encoder_weights=None), 2
        network.load_state_dict(torch.load(Path(model).with_name("unet.pth")))
    else:
        network, session = Ours(), onnxruntime.InferenceSession(model)
        classes = session.get_outputs()[0].shape[1]

    def run(scene):
        semantic_inference_on_geotiff(network, scene, f"{output}.tif", num_classes=classes, quiet=True)
        if task == "buildings":
            raster_to_vector(f"{output}.tif", f"{output}.geojson")

    return run


def sahi(_, model, output):
    if model != "torchvision":
        sys.modules["torch"] = sys.modules["torchvision"] = None  # it starts seconds sooner without them
    from sahi_run import detect, open_detector

    detector = open_detector(model)
    return lambda scene: detect(scene, detector, output)


os.environ["OPENCV_LOG_LEVEL"] = "ERROR"
name, task, scenes, model, output = sys.argv[1:]
run = {"GeoDeep": geodeep, "geoai": geoai, "SAHI": sahi}[name](task, model, output)
started = time.perf_counter()
for scene in sorted(Path(scenes).iterdir()) if Path(scenes).is_dir() else [scenes]:
    run(str(scene))
print(time.perf_counter() - started)
