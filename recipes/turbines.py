"""Render wind turbines over backgrounds, as a YOLO data set of outlines. It needs only numpy and OpenCV."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from overlens.synthesis.windfarm import render_windfarm

SIDE = 384
SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff"}


def label_line(outline: np.ndarray) -> str:
    if len(outline) == 4:  # four points would be read as an oriented box
        outline = np.vstack([outline, (outline[0] + outline[-1]) / 2])
    return "0 " + " ".join(f"{value:.5f}" for value in outline.ravel() / SIDE) + "\n"


def write_sample(output: Path, backgrounds: list[Path], seed: int, index: int) -> int:
    """Write one image and its labels, and return the number of turbines."""
    cv2.setNumThreads(1)
    rng = np.random.default_rng([seed, index])  # its own stream, so that the number of workers changes nothing
    path = backgrounds[rng.integers(len(backgrounds))]
    background = cv2.imread(str(path))
    if background is None:
        raise SystemExit(f"{path} cannot be read as an image. Take it out of the backgrounds.")
    image, outlines = render_windfarm(cv2.cvtColor(background, cv2.COLOR_BGR2RGB), SIDE, rng)
    name = f"rendered_{seed}_{index:06d}"
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 97)))
    cv2.imwrite(str(output / "images" / f"{name}.jpg"), cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)
    (output / "labels" / f"{name}.txt").write_text("".join(map(label_line, outlines)))
    return len(outlines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("backgrounds", type=Path, nargs="+", help="images without turbines, or folders of them")
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, help="one for each core, unless given")
    options = parser.parse_args()
    backgrounds = []
    for source in options.backgrounds:
        paths = sorted(source.iterdir()) if source.is_dir() else [source]
        found = [path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()]
        if not found:
            parser.error(f"{source} is neither an image nor a folder of images")
        backgrounds += found
    for folder in ("images", "labels"):
        (options.output / folder).mkdir(parents=True, exist_ok=True)
    (options.output / "classes.txt").write_text("turbine\n")
    write = partial(write_sample, options.output, backgrounds, options.seed)
    with ProcessPoolExecutor(options.workers) as pool:
        turbines = sum(pool.map(write, range(options.count), chunksize=32))
    print(f"{options.count} images with {turbines} turbines in {options.output}")


if __name__ == "__main__":
    main()
