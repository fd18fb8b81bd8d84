"""Copy the Semantic Drone set into `train` and `test`, which has every tenth file from the first.

python recipes/drone_splits.py DATASET_FOLDER OUT
"""

import shutil
import sys
from pathlib import Path

source, out = map(Path, sys.argv[1:])
for number, image in enumerate(sorted((source / "images").iterdir())):
    split = out / ("train" if number % 10 else "test")
    for folder, file in (("images", image), ("masks", source / "label_images" / f"{image.stem}.png")):
        (split / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, split / folder)
for split in ("train", "test"):
    shutil.copy(Path(__file__).with_name("drone-classes.csv"), out / split / "classes.csv")
