"""Builders for test files."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pyogrio
import rasterio
import rasterio.features
import rasterio.warp
import shapely
from affine import Affine
from onnx import helper, numpy_helper

import overlens
from overlens.imagery.ground import reproject
from overlens.scoring.matching import count_matches, match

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

    def save(self, path, *, mask=None, names=None, overviews=(), **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        count, height, width = self.pixels.shape
        layout = {"width": width, "height": height, "count": count, "dtype": self.pixels.dtype}
        with rasterio.open(path, "w", crs=self.crs, transform=self.transform, **layout, **options) as file:
            file.write(self.pixels)
            if mask is not None:
                file.write_mask(mask)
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
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    card = {key: value for key, value in (CARD | changes).items() if value is not ...}
    helper.set_model_props(model, {"overlens": json.dumps(card)})
    onnx.save(model, path)
    return path


def write_vectors(path, shapes, crs=UTM, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [], [], crs=crs, geometry_type="Unknown", **options)
    return path


def read_layer(path, crs=None):
    """Return a file's shapes, moved to `crs` if given, and its columns."""
    meta, _, wkb, fields = pyogrio.raw.read(path)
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
