"""What each aid to footprints gains and costs, on models with one small budget.

python benchmarks/gains.py DATA WORK [--steps N]

Models that are already in WORK are not trained again.
"""

import argparse
import time
from pathlib import Path

import overlens

SHARED = "[training]\ncrop = 128\nbatch = 8\ncolour = 0.3\ngsd_range = [0.4, 0.6]\n"
PLAIN = "look = false\nfilter = false\n"
MODELS = {  # the config, the seed and the teachers
    "plain": (PLAIN, 0, ()),
    "another seed": (PLAIN, 1, ()),
    "no edge or contact": (PLAIN + "[loss]\nedge = 0\ncontact = 0\n", 0, ()),
    "look and slant": ("look = true\nfilter = false\nslant = 0.25\n", 0, ()),
    "distilled": (PLAIN, 0, ("plain", "another seed")),
    "taught by the starter": (PLAIN, 0, ("starter",)),
    "filter": ("look = false\n", 0, ()),
}


def timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, workers=1, **options), time.process_time() - started


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    work, xbd = options.work, options.data / "xbd"
    work.mkdir(parents=True, exist_ok=True)
    before_images = sorted((xbd / "test" / "images").glob("*_pre_*"))

    def score(name, models, **settings):
        found = work / "found.gpkg"
        paths = [work / f"{model}.onnx" for model in models]
        _, seconds = timed(overlens.buildings, before_images, found, model=paths, overwrite=True, **settings)
        print(f"{name}: F1 {overlens.evaluate(found, xbd / 'test')['f1']:.3f} in {seconds:.1f} s", flush=True)

    for name, (config, seed, teachers) in MODELS.items():
        if not (model := work / f"{name}.onnx").exists():
            (work / "config.toml").write_text(SHARED + config)
            settings = {"config": work / "config.toml", "steps": options.steps, "seed": seed}
            teachers = [work / f"{teacher}.onnx" if teacher in MODELS else teacher for teacher in teachers]
            _, seconds = timed(overlens.train, "buildings", xbd / "train", model, teachers=teachers, **settings)
            print(f"{name}: trained in {seconds:.0f} s", flush=True)
        score(name, [name])
        if name in ("plain", "look and slant"):
            after = overlens.evaluate(model, xbd / "test", views="after", workers=1)["over_25"]["f1"]
            print(f"{name}: F1 {after:.3f} on after-images over 25 degrees", flush=True)
    score("ensemble of the two seeds", ["plain", "another seed"])
    score("flips", ["plain"], flips=True)


if __name__ == "__main__":
    main()
