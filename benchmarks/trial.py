"""Train one model, score it on other data, and print a line. trials.sh lists the runs behind the tables."""

import argparse
import tempfile
from pathlib import Path

import overlens
from overlens.api.evaluations import HEADLINES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("settings", nargs="*", help="lines of TOML, such as training.crop=128")
    parser.add_argument("--keep", type=Path, help="where to leave the model")
    parser.add_argument("--device", default="cpu")
    for name, kind in {
        "config": Path,
        "from-model": str,
        "minutes": float,
        "steps": int,
        "seed": int,
        "workers": int,
    }.items():
        parser.add_argument(f"--{name}", type=kind)
    options = {key: value for key, value in vars(parser.parse_intermixed_args()).items() if value is not None}
    task, train, test, settings = (options.pop(key) for key in ("task", "train", "test", "settings"))

    with tempfile.TemporaryDirectory() as folder:
        model, config = options.pop("keep", Path(folder, "model.onnx")), Path(folder, "config.toml")
        config.write_text("\n".join(settings))
        trained = overlens.train(task, train, model, overwrite=True, **{"config": config} | options)
        scores = overlens.evaluate(model, test, workers=options.get("workers"))
    figures = [f"{key} {scores[key]:.3f}" for key in (*HEADLINES[task], "ap50_any_class") if key in scores]
    asked = [*settings, *(f"{key} {options[key]}" for key in ("config", "from_model", "seed") if key in options)]
    print(f"{train} {asked}: {trained['steps']} steps in {trained['seconds']:.0f} s; {', '.join(figures)}")


if __name__ == "__main__":
    main()
