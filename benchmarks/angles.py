"""F1 by look angle on rendered towns, for models trained with and without angles.

python benchmarks/angles.py TRAIN TEST WORK [--steps N]

TRAIN and TEST come from recipes/angles.py. The last arm is meant for --steps 7000.
Models that are already in WORK are not trained again.
"""

import argparse
from pathlib import Path

import overlens

SHARED = "[training]\ncrop = 128\nbatch = 8\ncolour = 0.3\nlearning_rate = 0.002\n"
ARMS = {
    "without angles": "look = false\noffsets = false\n",
    "the look": "look = true\noffsets = false\n",
    "the look and offsets": "look = true\n",
    "and small buildings weighted up": "look = true\n[loss]\nsmall = 0.4\n",
}


def main():
    parser = argparse.ArgumentParser()
    for name in ("train", "test", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--arm", choices=ARMS, action="append")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for arm in options.arm or ARMS:
        model = options.work / f"{arm}.onnx"
        if not model.exists():
            (config := model.with_suffix(".toml")).write_text(SHARED + ARMS[arm])
            settings = {"config": config, "steps": options.steps, "from_model": "starter", "workers": 1}
            overlens.train("buildings", options.train, model, complete=True, **settings)
        result = overlens.evaluate(model, options.test, complete=True, workers=1)
        near, middle, far = (figures["f1"] for figures in result["angle_bins"].values())
        suns = {name: round(figures["f1"], 3) for name, figures in result["by_sun"].items()}
        print(f"{arm}: {near:.3f}, {middle:.3f}, {far:.3f}; a loss of {1 - far / near:.0%}; {suns}", flush=True)


if __name__ == "__main__":
    main()
