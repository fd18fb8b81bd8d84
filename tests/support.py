"""Builders for test files."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pyarrow
import pyogrio
import pytest
import rasterio
import rasterio.features
import rasterio.warp
import shapely
from affine import Affine
from onnx import helper, numpy_helper

import overlens
from overlens.imagery.ground import reproject
from overlens.labels.names import GRADES
from overlens.scoring.matching import count_matches, match
from overlens.tasks.damage.views import BANDS

UTM = "EPSG:32633"
HALF_METRE = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)

CARD = {
    "format": 1,
    "task": "buildings",
    "classes": ["building"],
    "bands": ["red", "green", "blue"],
    "mean": [0.5, 0.5, 0.5],
    "std": [1, 1, 1],
    "gsd": {"finest": 0.3, "coarsest": 0.6, "assumed": 0.5},
    "stride": 16,
    "halo": 32,
    "window": None,
    "thresholds": {"body": 0.5, "seed": 0.5, "score": 0.5},
    "network": {},
    "training_data": [],
    "licence": "none",
    "scores": {},
}

DAMAGE_CARD = {key: value for key, value in CARD.items() if key not in ("stride", "halo", "window", "thresholds")} | {
    "task": "damage",
    "classes": GRADES,
    "bands": BANDS,
    "mean": [0] * 7,
    "std": [1] * 7,
    "framing": {"side": 64, "margin": 0.2, "context_m": 8, "least_m": 0},
    "class_weights": [1] * 4,
}
MAGENTA = (220, 30, 220)


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray  # (bands, rows, cols)
    transform: Affine | None = HALF_METRE
    crs: object = UTM

    def but(self, **changes):
        return replace(self, **changes)

    def crop(self, left, top, right, bottom):
        return self.but(
            pixels=self.pixels[:, top:bottom, left:right], transform=self.transform @ Affine.translation(left, top)
        )

    def moved(self, east, north):
        """Return the same pixels under a georeference that is wrong by this much."""
        return self.but(transform=Affine.translation(east, north) @ self.transform)

    def coloured(self, shapes, colour):
        """Return the scene with shapes, given in its CRS, painted over."""
        inside = rasterio.features.rasterize(shapes, self.pixels.shape[1:], transform=self.transform) > 0
        return self.but(pixels=np.where(inside, np.array(colour, dtype=np.uint8)[:, None, None], self.pixels))

    def warped(self, crs=None, transform=None, shape=None):
        """Return the scene on another grid, with an alpha band."""
        _, rows, cols = self.pixels.shape
        if transform is None:
            bounds = rasterio.transform.array_bounds(rows, cols, self.transform)
            transform, *size = rasterio.warp.calculate_default_transform(self.crs, crs, cols, rows, *bounds)
            shape = size[::-1]
        pixels = np.zeros((4, *shape), dtype=np.uint8)
        rasterio.warp.reproject(
            self.pixels,
            pixels,
            src_transform=self.transform,
            src_crs=self.crs,
            dst_transform=transform,
            dst_crs=crs or self.crs,
            dst_alpha=4,
            resampling=rasterio.enums.Resampling.cubic,
        )
        return Scene(pixels, transform, crs or self.crs)

    def save(self, path, *, mask=None, names=None, overviews=(), tags=None, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        count, height, width = self.pixels.shape
        layout = {"width": width, "height": height, "count": count, "dtype": self.pixels.dtype}
        with rasterio.open(path, "w", crs=self.crs, transform=self.transform, **layout, **options) as file:
            file.write(self.pixels)
            if mask is not None:
                file.write_mask(mask)
            if tags:
                file.update_tags(**tags)
            if names:
                file.descriptions = names
            if overviews:
                file.build_overviews(overviews, rasterio.enums.Resampling.average)
        return path


def painted(shapes, size=(256, 256)):
    """Return a dark scene with bright shapes, given in pixels."""
    mask = rasterio.features.rasterize(shapes, size) if len(shapes) else np.zeros(size)
    return Scene(np.repeat(np.where(mask, 230, 30).astype(np.uint8)[None], 3, axis=0))


def write_brightness_model(path, **changes):
    weights = np.zeros((3, 3, 1, 1), dtype=np.float32)
    weights[0] = 20
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["image", "w", "b"], ["logits"]),
            helper.make_node("Sigmoid", ["logits"], ["probabilities"]),
        ],
        "bright",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, "rows", "cols"])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 3, "rows", "cols"])],
        [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.float32([0, -20, -20]), "b")],
    )
    return _save_model(graph, CARD | changes, path)


def write_magenta_model(path, **changes):
    """Write a damage model that calls a building destroyed when most of its footprint is magenta afterwards."""
    magenta = np.zeros((1, 7, 1, 1), dtype=np.float32)
    magenta[0, 3:6, 0, 0] = 50, -100, 50
    constants = {
        "w": magenta,
        "b": np.float32([-40]),
        "last": np.int64([6]),
        "head": np.float32([[0], [0], [0], [20]]),
        "bias": np.float32([10, 0, 0, 0]),
    }
    node = helper.make_node
    graph = helper.make_graph(
        [
            node("Conv", ["image", "w", "b"], ["logits"]),
            node("Sigmoid", ["logits"], ["marked"]),
            node("Gather", ["image", "last"], ["footprint"], axis=1),
            node("Mul", ["marked", "footprint"], ["inside"]),
            *(node("ReduceMean", [name], [f"{name}s"], axes=[2, 3], keepdims=0) for name in ("inside", "footprint")),
            node("Div", ["insides", "footprints"], ["embedding"]),
            node("Gemm", ["embedding", "head", "bias"], ["odds"], transB=1),
            node("Softmax", ["odds"], ["probabilities"]),
        ],
        "magenta",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 7, 64, 64])],
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])
            for name, width in (("probabilities", 4), ("embedding", 1))
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return _save_model(graph, DAMAGE_CARD | changes, path)


def _save_model(graph, card, path):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    card = {key: value for key, value in card.items() if value is not ...}
    helper.set_model_props(model, {"overlens": json.dumps(card)})
    onnx.save(model, path)
    return path


def write_vectors(path, shapes, crs=UTM, columns=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pyarrow.table({**(columns or {}), "shape": pyarrow.array(shapely.to_wkb(shapes), "binary")})
    pyogrio.write_arrow(table, path, geometry_name="shape", geometry_type="Unknown", crs=crs and str(crs), **options)
    return path


def read_layer(path, crs=None):
    """Return a file's shapes, moved to `crs` if given, and its columns."""
    meta, _, wkb, fields = pyogrio.raw.read(path, layer=0)
    return reproject(shapely.from_wkb(wkb), meta["crs"], crs), dict(zip(meta["fields"], fields, strict=True))


def find(scenes, folder, crs=None, **options):
    overlens.buildings(scenes, folder / "found.gpkg", overwrite=True, **options)
    return read_layer(folder / "found.gpkg", crs)


def agreement(first, second, iou=0.5):
    return count_matches(match(first, second, np.ones(len(second)), iou), len(first)).f1


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "overlens", *map(str, arguments)], capture_output=True, text=True, **options
    )


@contextmanager
def files_end_at(size):
    """As on a full disk, a write past this size fails, whichever library makes it."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
