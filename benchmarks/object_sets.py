"""Cut the sets that the object benchmarks use from NWPU VHR-10 and DOTA.

python benchmarks/object_sets.py OUT NWPU_FOLDER DOTA_FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

VEHICLES = {9: "large-vehicle", 13: "small-vehicle"}
CHIP = 384


def nwpu(source, out):
    """A fifth of the training images, `dev`, is for choosing settings. The set's own `val` is the test."""
    training = json.loads((source / "instances_train2017.json").read_text())
    images = sorted(training["images"], key=lambda image: image["file_name"])
    parts = {"fit": [image for i, image in enumerate(images) if i % 5], "dev": images[::5]}
    for name, chosen in parts.items():
        ids = {image["id"] for image in chosen}
        labels = [label for label in training["annotations"] if label["image_id"] in ids]
        (out / name).mkdir(parents=True)
        (out / name / "labels.json").write_text(json.dumps(training | {"images": chosen, "annotations": labels}))
        for image in chosen:
            (out / name / image["file_name"]).write_bytes(
                (source / "positive image set" / image["file_name"]).read_bytes()
            )


def read_yolo(image):
    pixels = cv2.imread(str(image))
    rows = np.loadtxt(image.parents[1] / "labels" / f"{image.stem}.txt", ndmin=2).reshape(-1, 5)
    return pixels, rows * (1, *pixels.shape[1::-1], *pixels.shape[1::-1])


def write_yolo(folder, name, pixels, rows, classes):
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(classes))
    cv2.imwrite(str(folder / "images" / f"{name}.jpg"), pixels)
    sizes = (1, *pixels.shape[1::-1], *pixels.shape[1::-1])
    np.savetxt(folder / "labels" / f"{name}.txt", rows / sizes, fmt=["%d"] + ["%.6f"] * 4)


def vehicles(source, out):
    """Chips with vehicles: 50 to train on from half the scenes, and from the rest 80 for `dev` and 80 for `test`."""
    chips = {"fit": [], "dev": [], "test": []}
    for number, image in enumerate(sorted((source / "train" / "images").iterdir())):
        pixels, rows = read_yolo(image)
        rows = rows[np.isin(rows[:, 0], list(VEHICLES))]
        rows[:, 0] = rows[:, 0] == max(VEHICLES)
        for top in range(0, len(pixels) - CHIP, CHIP):
            for left in range(0, pixels.shape[1] - CHIP, CHIP):
                moved = rows - (0, left, top, 0, 0)
                own = moved[((moved[:, 1:3] >= 0) & (moved[:, 1:3] < CHIP)).all(axis=1)]
                if len(own):
                    chip = pixels[top : top + CHIP, left : left + CHIP]
                    chips[("fit", "dev", "fit", "test")[number % 4]].append(
                        (f"{image.stem[:5]}_{left}_{top}", chip, own)
                    )
    for name, found in chips.items():
        for i in np.random.default_rng(0).permutation(len(found))[: 50 if name == "fit" else 80]:
            write_yolo(out / name, *found[i], VEHICLES.values())


def scenes(source, out):
    """The scene with the most objects is the test, and the other eleven are for training."""
    names = (source / "data.yaml").read_text().partition("names: [")[2].partition("]")[0].replace("'", "").split(", ")
    for image in (source / "train" / "images").iterdir():
        split = out / ("test" if image.name.startswith("P0023") else "fit")
        for folder, file in (("images", image), ("labels", image.parents[1] / "labels" / f"{image.stem}.txt")):
            (split / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, split / folder)
        (split / "classes.txt").write_text("\n".join(names))


if __name__ == "__main__":
    out, nwpu_folder, dota_folder = map(Path, sys.argv[1:4])
    nwpu(nwpu_folder, out / "nwpu")
    vehicles(dota_folder, out / "vehicles")
    scenes(dota_folder, out / "dota")
