"""Each kind of run, on a scene of several blocks and with models that take little time."""

from pathlib import Path

import numpy as np
import rasterio
import shapely
from support import MAGENTA, painted, read_layer, write_brightness_model, write_magenta_model, write_vectors

import overlens
from overlens.imagery.ground import apply_affine

STORED = Path(__file__).parent / "stored"
KINDS = ("buildings", "landcover", "polygons", "classify", "damage", "damage-found", "objects")


class Runs:
    def __init__(self, folder):
        roofs = np.array([shapely.box(x, 30 + x % 50, x + 40, 140) for x in range(20, 1560, 110)])
        scene = painted(roofs, (192, 1600))
        scene = scene.but(pixels=scene.pixels - np.random.default_rng(0).integers(0, 20, (3, 192, 1600), np.uint8))
        roofs = apply_affine(roofs, scene.transform)
        self.scene, self.file = scene, scene.save(folder / "pre.tif")
        self.bright = write_brightness_model(folder / "bright.onnx")
        post = scene.coloured(roofs[::3], MAGENTA).save(folder / "post.tif")
        shapes, classifier = write_vectors(folder / "roofs.gpkg", roofs), STORED / "format-1-classify.onnx"
        damage = {"post": post, "pre": self.file, "model": write_magenta_model(folder / "magenta.onnx")}
        cover = {"scenes": self.file, "model": "starter", "gsd": 0.05, "tile": 256}
        self.options = {
            "buildings": {"scenes": self.file, "model": self.bright, "tile": 128},
            "landcover": cover,
            "polygons": cover,
            "classify": {"scenes": self.file, "sites": shapes, "model": classifier},
            "damage": damage | {"footprints": shapes},
            "damage-found": damage | {"localiser": self.bright},
            "objects": {
                "scenes": self.file,
                "model": STORED / "format-1-objects.onnx",
                "second_look": classifier,
                "min_score": 0.01,
            },
        }
        self._folder, self._unbroken = folder, {}

    def __call__(self, kind, folder, **changes):
        """Return the summary, and what was written."""
        task = getattr(overlens, {"polygons": "landcover", "damage-found": "damage"}.get(kind, kind))
        output = folder / ("out.tif" if kind == "landcover" else "out.gpkg")
        summary = task(output=output, **{"workers": 1, "overwrite": True} | self.options[kind] | changes)
        return summary, contents(output)

    def unbroken(self, kind):
        if kind not in self._unbroken:
            self._unbroken[kind] = self(kind, self._folder)[1]
        return self._unbroken[kind]


def contents(path):
    if path.suffix == ".tif":
        with rasterio.open(path) as ids, rasterio.open(path.with_suffix(".confidence.tiff")) as confidence:
            return ids.read().tobytes(), confidence.read().tobytes()
    shapes, columns = read_layer(path)
    assert len(shapes)
    return shapely.to_wkb(shapes).tolist(), {name: repr(values.tolist()) for name, values in columns.items()}


def after(blocks, act):
    """Return a progress callback that calls `act` once this many blocks are done."""
    done = []

    def progress(stage, work, total):
        if work:
            done.append(stage)
            if len(done) == blocks:
                act()

    return progress


def interrupt():
    raise KeyboardInterrupt
