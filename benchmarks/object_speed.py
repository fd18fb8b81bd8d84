"""A large DOTA scene beside SAHI and GeoDeep, recall at block borders, and the search at scale."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from measure import OVERLENS, timed
from scale import repeated
from timing.peers import peer_command

import overlens
from overlens.boxes import Detections, from_bounds
from overlens.engine.compute import Compute
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.reader import Reader
from overlens.labels.boxes.layouts import open_boxes
from overlens.labels.spelling import class_numbers
from overlens.models.detector import Detector
from overlens.progress import silent
from overlens.scoring.objects import Outcome, Truths
from overlens.tasks.objects.labels import truths_on
from overlens.tasks.objects.search import Search
from overlens.tasks.objects.suppression import suppress

CRS, TRANSFORM, LEAST_SCORE = "EPSG:32633", Affine(0.25, 0, 500_000, 0, -0.25, 5_000_000), 0.1
SECOND_CALL = """
import overlens, sys
print([overlens.objects(*sys.argv[1:3], model=sys.argv[3], overwrite=True)["seconds"] for _ in range(2)][1])
"""


def read_result(path, classes):
    if path.suffix == ".json":
        rows = np.array(json.loads(path.read_text()))
        return Detections(from_bounds(rows[:, :4]), rows[:, 4], rows[:, 5].astype(int))
    meta, _, wkb, fields = pyogrio.raw.read(path)
    columns = dict(zip(meta["fields"], fields, strict=True))
    shapes = apply_affine(reproject(shapely.from_wkb(wkb), meta["crs"], CRS), ~TRANSFORM)
    return Detections(from_bounds(shapely.bounds(shapes)), columns["score"], class_numbers(columns["class"], classes))


def against_peers(scene, labelled, lean, yolo, folder):
    classes, same = yolo.card.classes, folder / "same.onnx"
    timed(sys.executable, Path(__file__).with_name("yolov5_export.py"), yolo.path, same)  # torch would count as memory
    overlens.wrap(same, folder / "wrapped.onnx", classes=classes)
    numbers = class_numbers(labelled.classes, classes)
    true = Truths(from_bounds(shapely.bounds(labelled.boxes)), numbers.clip(0), numbers < 0)
    ours = (OVERLENS, "objects", scene, "--min-score", LEAST_SCORE, "--model")
    commands = {
        "default.geojson": (*ours, lean, "--overwrite", "-o"),
        "same.geojson": (*ours, folder / "wrapped.onnx", "--overwrite", "-o"),
        "geodeep.geojson": (*peer_command("GeoDeep"), "objects", scene, same),
        "sahi.json": (*peer_command("SAHI"), "objects", scene, same),
    }
    for name, command in commands.items():
        timing = timed(*command, folder / name, repeats=3)
        outcome = Outcome.of([(read_result(folder / name, classes), true)])
        agnostic = outcome.renamed(np.zeros(len(classes), dtype=int)).average_precision()
        print(f"{Path(name).stem}: {timing}; AP50 {outcome.average_precision():.3f}, ignoring class {agnostic:.3f}")
    print("A second call in Python:", timed(sys.executable, "-c", SECOND_CALL, scene, folder / "a.gpkg", lean).stdout)


def at_borders(labelled, lean):
    """Recall of the objects that a border of 300 px blocks cuts, and of the same objects in the middle of one block."""
    search = Search([labelled.mosaic], lean, areas=None, tile=4096, compute=Compute())
    card, grid = search.model.card, search.runs[0].grid
    true, least, side = truths_on(grid, labelled, card.classes, False), card.thresholds.score, 304
    reach = np.abs((true.boxes[:, :2] + side / 2) % side - side / 2) < true.boxes[:, 2:4] / 2
    cut = reach.any(axis=1) & ~true.ignored

    def chips(step):
        parts, (rows, cols) = [], grid.window.shape
        with Reader(labelled.mosaic, grid) as reader:
            for top, left in np.ndindex(-(-rows // step), -(-cols // step)):
                window = Window(left * step, top * step, left * step + side, top * step + side)
                pixels = np.pad(reader.read(window).pixels, ((0, -side % card.stride),) * 2 + ((0, 0),))
                parts.append(search.model(pixels, least).moved(*window[:2]))
        return suppress(Detections.joined(parts), card.thresholds.overlap)

    def engine(tile):
        return next(
            Search([labelled.mosaic], lean, areas=None, tile=tile, compute=Compute()).detections(least, silent)
        )[1]

    ways = {
        "4096 px blocks": engine(4096),
        "300 px blocks": engine(side),
        "no overlap": chips(side),
        "50% overlap": chips(side // 2),
    }
    for name, found in ways.items():
        outcome = Outcome.of([(found, true)])
        hit = np.isin(np.arange(len(cut)), outcome.taken(any_class=True))
        precision = (outcome.taken(any_class=True) >= 0).mean()
        print(
            f"{name}: recall {hit[cut].mean():.3f} of {cut.sum()} on borders, "
            f"{hit[~cut].mean():.3f} of the rest; precision {precision:.3f}"
        )


def at_scale(scene, lean, folder):
    for copies in (3, 9):
        megapixels = repeated(scene, copies, copies, folder / "large.vrt")
        run = timed(
            OVERLENS, "objects", folder / "large.vrt", "--model", lean, "-o", folder / "a.gpkg", "--overwrite", "--json"
        )
        print(f"{megapixels:,.0f} MP: {run}, {json.loads(run.stdout)['objects']:,} objects")
    rng = np.random.default_rng(0)
    for count in (100_000, 1_000_000):
        for turned in (0, 3):
            things = rng.random((count // 2, 7)) * (*[30 * count**0.5] * 2, 20, 20, turned, 1, 10) + (
                0,
                0,
                10,
                10,
                0,
                0,
                0,
            )
            twice = np.vstack([things, things + rng.normal(0, 1, things.shape) * (1, 1, 1, 1, 0, 0.01, 0)])
            started = time.perf_counter()
            kept = len(suppress(Detections.from_rows(twice), 0.5).scores)
            seconds = time.perf_counter() - started
            print(f"Suppressing {count:,} boxes to {kept:,}, turned {bool(turned)}: {seconds:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", help="dota/test, from object_sets.py")
    parser.add_argument("lean", help="the default detector, trained on dota/fit")
    parser.add_argument("yolo", help="YOLOv3, trained on dota/fit with gsd = 1")
    parser.add_argument("--parts", nargs="+", default=["peers", "borders", "scale"])
    given = parser.parse_args()
    (labelled,) = open_boxes([given.test])[0].scenes
    with tempfile.TemporaryDirectory() as name, rasterio.open(labelled.mosaic.name) as image:
        folder, layout = Path(name), {"width": image.width, "height": image.height, "count": 3, "dtype": "uint8"}
        with rasterio.open(folder / "scene.tif", "w", crs=CRS, transform=TRANSFORM, tiled=True, **layout) as scene:
            scene.write(image.read())
        if "peers" in given.parts:
            against_peers(folder / "scene.tif", labelled, given.lean, Detector(given.yolo), folder)
        if "borders" in given.parts:
            at_borders(labelled, given.lean)
        if "scale" in given.parts:
            at_scale(folder / "scene.tif", given.lean, folder)


if __name__ == "__main__":
    main()
