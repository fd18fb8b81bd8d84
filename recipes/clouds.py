"""Rebuild the cloud screen: lay rendered cloud and smoke over xBD's training images, and learn what they hide."""

import argparse
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
import shapely

import overlens
from overlens.labels.folder_formats.xbd import XbdImage, xbd_images

HIDDEN_FROM, CLEAR_UP_TO = 0.9, 0.45  # the mean opacity over a building
MOST_BUILDINGS, OPEN_GROUND = 120, 40  # for each image


def billows(shape: tuple[int, int], largest: float, roughness: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise with a mean of 0 and a spread of 1, whose features are up to `largest` pixels wide."""
    total, weight = np.zeros(shape, dtype=np.float32), 1.0
    while largest >= 3:
        coarse = rng.standard_normal([int(side / largest) + 2 for side in shape], dtype=np.float32)
        total += weight * cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
        largest, weight = largest / 2, weight * roughness
    return (total - total.mean()) / total.std()


def veil(shape: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the colours and the opacity of a layer of cloud or smoke."""
    density = billows(shape, rng.uniform(150, 500), rng.uniform(0.3, 0.6), rng) + rng.uniform(-0.4, 0.6)
    if rng.random() < 0.15:  # a straight edge, as where two scenes were joined
        density = np.tensordot(rng.normal(0, 1, 2), np.indices(shape) - 512, 1).astype(np.float32)
    opacity = (density * np.exp(rng.uniform(0.3, 4)) + 0.5).clip(0, rng.choice([1, 1, rng.uniform(0.92, 1)]))
    if rng.random() < 0.5:  # smoke, or cloud in poor light
        level = rng.uniform(95, 200)
        tint = np.array([1, 0, -1]) * rng.uniform(-0.2, 0.14) + np.array([-1, 1, -0.5]) * rng.uniform(-0.02, 0.12)
    else:
        level, tint = rng.uniform(185, 270), np.array([1, 0, -1]) * rng.uniform(-0.07, 0.02)
    shading = billows(shape, np.exp(rng.uniform(3, 5.7)), rng.uniform(0.35, 0.7), rng) * rng.uniform(0, 22)
    grain = rng.standard_normal((*shape, rng.choice([1, 3])), dtype=np.float32) * rng.choice([0, 1, rng.uniform(1, 7)])
    return (level + shading[..., None]) * (1 + tint).astype(np.float32) + grain, opacity


def repaint_roofs(pixels: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> None:
    """Make some roofs as smooth and pale as cloud, so that only their shape and their edges tell them from it."""
    for shape in shapes[rng.random(len(shapes)) < 0.35]:
        colour = rng.uniform(90, 270) + rng.normal(0, rng.choice([3, 50], p=[0.8, 0.2]), 3)
        points = (shapely.get_coordinates(shape) * 16).astype(np.int32)
        cv2.fillPoly(pixels, [points], colour.clip(5, 255).tolist(), cv2.LINE_AA, 4)


def looks_like_cloud(pixels: np.ndarray) -> bool:
    """Some of xBD's open ground is under real cloud or smoke, and cannot be called clear. Muddy water can."""
    red, _, blue = pixels.mean(axis=(0, 1))
    return bool(blue > max(85, 0.8 * red) and pixels.std(axis=(0, 1)).max() < 9)


def composite(image: XbdImage, path: Path, rng: np.random.Generator, *, clouded: bool) -> None:
    pixels = cv2.imread(image.mosaic.sources[0].path, cv2.IMREAD_COLOR_RGB)
    imaged = pixels.max(axis=2) > 3
    if not image.after:
        repaint_roofs(pixels, image.shapes, rng)
    opacity = np.zeros(pixels.shape[:2], dtype=np.float32)
    if clouded:
        colours, opacity = veil(pixels.shape[:2], rng)
        pixels = (pixels + (colours - pixels) * (opacity * imaged)[..., None]).clip(0, 255).astype(np.uint8)
    cv2.imwrite(str(path), pixels[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, int(rng.choice([85, 95, 100]))))

    # Open ground stands in for buildings that flood or fire has wiped out.
    corners, sizes = rng.uniform(0, 980, (2, OPEN_GROUND)), rng.uniform(10, 44, (2, OPEN_GROUND))
    graded = image.shapes[np.array([grade != "un-classified" for grade in image.grades], dtype=bool)]
    features = []
    for shape in [*rng.permutation(graded)[:MOST_BUILDINGS], *shapely.box(*corners, *(corners + sizes))]:
        left, top, right, bottom = np.maximum(shape.bounds, 0).astype(int)
        under = np.s_[top : bottom + 1, left : right + 1]
        cover = opacity[under].mean() if opacity[under].size else 0.5
        doubtful = shape not in graded and looks_like_cloud(pixels[under])
        if cover >= HIDDEN_FROM or (cover <= CLEAR_UP_TO and not doubtful):
            features.append(_feature(shape, "hidden" if cover >= HIDDEN_FROM else "clear"))
    path.with_suffix(".geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def _feature(shape: shapely.Geometry, name: str) -> dict:
    return {"type": "Feature", "properties": {"class": name}, "geometry": shape.__geo_interface__}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds xbd/")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "composited")
        folder.mkdir()
        for part in ("train", "post_only"):
            for image in xbd_images(options.data / "xbd" / part, None, None):
                name = Path(image.mosaic.sources[0].name).with_suffix(".jpg")
                composite(image, folder / name, rng, clouded=not image.after or rng.random() < 0.5)
        config = Path(__file__).with_suffix(".toml")
        summary = overlens.train("classify", folder, options.output, steps=4000, config=config, gsd=0.5, workers=1)
    print(summary["validation"])


if __name__ == "__main__":
    main()
