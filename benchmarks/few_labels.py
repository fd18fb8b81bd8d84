"""Label 20 of a large scene's 200 or so objects, train with the defaults, and score on the rest.

python benchmarks/few_labels.py FOLDER DATA DOTA_FOLDER {turbines,vehicles,cars} {scattered,together} [MINUTES]

`--steps N`, in place of the minutes, gives a result that repeats.
The turbine scene is a mosaic of Iowa's tiles. The vehicles are the lorries and buses of one DOTA scene,
and the cars are the small vehicles of another. Choose no setting on the cars: they are the test.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import pyarrow
import pyogrio
import rasterio
import shapely
from affine import Affine
from object_sets import read_yolo

import overlens
from overlens.imagery.ground import apply_affine
from overlens.scoring.matching import count_matches, match

CRS, TILE, ACROSS = "EPSG:32615", 300, 17
DOTA_SCENES = {"vehicles": ("P0002", 9, 0.27), "cars": ("P0025", 13, 0.2)}  # name, class and rough pixel size


def turbines(data):
    tiles = [read_yolo(path) for path in sorted((data / "turbines/iowa/train/images").iterdir())[:200]]
    empty = sorted((data / "turbines/iowa/backgrounds").iterdir())[: ACROSS**2 - len(tiles)]
    tiles += [(cv2.imread(str(path))[:TILE, :TILE], np.empty((0, 5))) for path in empty]
    scene, boxes = np.zeros((ACROSS * TILE, ACROSS * TILE, 3), np.uint8), []
    for (pixels, rows), place in zip(tiles, np.random.default_rng(0).permutation(ACROSS**2), strict=True):
        top, left = np.multiply(divmod(place, ACROSS), TILE)
        scene[top : top + TILE, left : left + TILE] = pixels
        boxes.append(rows[:, 1:] + (left, top, 0, 0))
    return scene, np.concatenate(boxes), 1.0


def dota_scene(dota, name, number, gsd):
    pixels, rows = read_yolo(next((dota / "train/images").glob(f"{name}*")))
    return pixels, rows[rows[:, 0] == number, 1:], gsd


def main(folder, data, dota, kind, choice, minutes, steps, workers):
    pixels, boxes, gsd = turbines(data) if kind == "turbines" else dota_scene(dota, *DOTA_SCENES[kind])
    transform = Affine(gsd, 0, 400_000, 0, -gsd, 4_650_000)
    folder.mkdir(parents=True, exist_ok=True)
    size = {"height": len(pixels), "width": pixels.shape[1], "count": 3, "dtype": "uint8"}
    with rasterio.open(folder / "scene.tif", "w", crs=CRS, transform=transform, tiled=True, **size) as file:
        file.write(pixels.transpose(2, 0, 1)[::-1])
    shapes = apply_affine(
        shapely.box(*(boxes[:, :2] - boxes[:, 2:] / 2).T, *(boxes[:, :2] + boxes[:, 2:] / 2).T), transform
    )
    order = np.random.default_rng(0).permutation(len(boxes))
    if choice == "together":
        order = np.argsort(np.linalg.norm(boxes[:, :2] - boxes[order[0], :2], axis=1))
    labels = pyarrow.table({"shape": shapely.to_wkb(shapes[order[:20]])})
    (folder / "labels.gpkg").unlink(missing_ok=True)
    pyogrio.write_arrow(labels, folder / "labels.gpkg", geometry_name="shape", geometry_type="Polygon", crs=CRS)

    inputs, model, found = [folder / "scene.tif", folder / "labels.gpkg"], folder / "model.onnx", folder / "found.gpkg"
    budget = {"steps": steps} if steps else {"minutes": minutes}
    overlens.train("objects", inputs, model, overwrite=True, workers=workers, **budget)
    overlens.objects(inputs[0], found, model=model, overwrite=True, workers=workers)
    _, _, wkb, (scores,) = pyogrio.raw.read(found, layer=found.stem, columns=["score"])
    taken = match(shapes, shapely.from_wkb(wkb), scores)
    counts = count_matches(taken[~np.isin(taken, order[:20])], len(shapes) - 20).summary()
    print(f"{len(shapes)} {kind}, {choice}: recall {counts['recall']:.2f}, precision {counts['precision']:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "data", "dota"):
        parser.add_argument(name, type=Path)
    parser.add_argument("kind", choices=["turbines", *DOTA_SCENES])
    parser.add_argument("choice", choices=["scattered", "together"])
    parser.add_argument("minutes", type=float, nargs="?", default=3)
    parser.add_argument("--steps", type=int, help="in place of the minutes")
    parser.add_argument("--workers", type=int)
    main(**vars(parser.parse_args()))
