"""Train with the defaults on 50 drone photos whose classes are merged into six, and score on the 40 test photos.

python benchmarks/small_cover.py SETS/drone MINUTES [WORKERS]
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import overlens

MERGED = {
    "paving": ("paved-area",),
    "bare": ("dirt", "gravel", "rocks"),
    "grass": ("grass",),
    "plants": ("vegetation", "tree", "bald-tree"),
    "water": ("water", "pool"),
    "building": ("roof", "wall", "window", "door"),
}


def main(source, minutes, workers=None):
    with (Path(source) / "train" / "classes.csv").open() as file:
        ids = {row["name"]: int(row["id"]) for row in csv.DictReader(file)}
    merged = np.full(256, 255, dtype=np.uint8)
    for number, names in enumerate(MERGED.values()):
        merged[[ids[name] for name in names]] = number
    with tempfile.TemporaryDirectory() as name:
        for split, step in (("train", 7), ("test", 1)):
            for part in ("images", "masks"):
                Path(name, split, part).mkdir(parents=True)
            for image in sorted(Path(source, split, "images").iterdir())[::step][:50]:
                shutil.copy(image, Path(name, split, "images"))
                mask = cv2.imread(str(Path(source, split, "masks", f"{image.stem}.png")), cv2.IMREAD_GRAYSCALE)
                cv2.imwrite(str(Path(name, split, "masks", f"{image.stem}.png")), merged[mask])
        model, workers = Path(name, "model.onnx"), workers and int(workers)
        overlens.train("landcover", name, model, minutes=float(minutes), workers=workers)
        scores = overlens.evaluate(model, name, workers=workers)
    print({key: round(scores[key], 3) for key in ("miou", "miou_per_image", "accuracy")})


if __name__ == "__main__":
    main(*sys.argv[1:])
