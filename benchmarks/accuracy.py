"""Footprint F1 on xBD's test images, and in countries left out of training."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from measure import arguments

import overlens
from overlens.labels.layouts import label_files
from overlens.labels.output import Features, VectorOutput
from overlens.labels.vectors import read_vectors

RECIPE = Path(__file__).parents[1] / "recipes" / "buildings.toml"
LEFT_OUT = {"Nepal": "buildings/banepa", "Tanzania": "buildings/openaerialmap/zanzibar"}
ELSEWHERE = ["xbd/train", "xbd/post_only", "buildings/atlanta"] + [
    f"buildings/openaerialmap/{place}" for place in ("catanduanes", "kampala", "nairobi")
]


def described(summary: dict[str, Any]) -> str:
    return "F1 {f1:.3f} ({f1_interval[0]:.2f} to {f1_interval[1]:.2f}), {fp} false, {fn} missed, {tp} found".format(
        **summary
    )


def halves(place: Path, folder: Path) -> tuple[Path, Path]:
    """Write areas of interest west and east of the middle building."""
    labels = read_vectors(label_files(place)[0])
    middle = np.median(shapely.get_x(shapely.centroid(labels.shapes)))
    west, south, east, north = shapely.total_bounds(labels.shapes) + np.array([-1, -1, 1, 1]) / 100
    paths = folder / "west.gpkg", folder / "east.gpkg"
    for path, (left, right) in zip(paths, ((west, middle), (middle, east)), strict=True):
        area = Features(np.array([shapely.box(left, south, right, north)]), {})
        VectorOutput(path, overwrite=True).write([area], {}, labels.crs)
    return paths


def left_out(data: Path, model: Path) -> None:
    if not model.exists():
        overlens.train("buildings", [data / d for d in ELSEWHERE], model, steps=10_000, config=RECIPE, complete=True)
    for country, relative in LEFT_OUT.items():
        place = data / relative
        print(f"{country}, left out: {described(overlens.evaluate(model, place, complete=True))}", flush=True)
        with tempfile.TemporaryDirectory() as name:
            west, east = halves(place, Path(name))
            tuned = Path(name, "tuned.onnx")
            steps = overlens.train("buildings", place, tuned, minutes=5, from_model=model, aoi=west)["steps"]
            before, after = (overlens.evaluate(each, place, aoi=east) for each in (model, tuned))
        fewer = 1 - (after["fp"] + after["fn"]) / (before["fp"] + before["fn"])
        print(f"  east half: {described(before)}")
        print(f"  after five minutes ({steps} steps) on the west half: {described(after)}: {fewer:.0%} fewer errors")


def on_xbd(model: str, test: Path) -> None:
    for settings in ({"views": "both"}, {"fine": True}, {"flips": True}):
        summary = overlens.evaluate(model, test, **settings)
        small, error = summary["recall_by_area"]["under 40"], summary["calibration"]["error"]
        print(f"{model} {settings}: {described(summary)}; under 40 m² {small}; calibration {error:.3f}", flush=True)
        if after := summary.get("after"):
            for name, figures in {"over 25°": after["over_25"], **after["angle_bins"], **after["by_collect"]}.items():
                print(f"  after-images, {name}: F1 {figures['f1']:.3f} of {figures['tp'] + figures['fn']} buildings")
            print(f"  before-images: { {name: round(each['f1'], 3) for name, each in summary['by_collect'].items()} }")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", action="append", help="score this model on xbd/test, in place of the starter")
    parser.add_argument("--left-out", type=Path, help="the model without Nepal and Tanzania; trained if absent")
    options = parser.parse_args()
    if options.left_out:
        left_out(options.data, options.left_out)
    else:
        for model in options.model or ["starter"]:
            on_xbd(model, options.data / "xbd" / "test")


if __name__ == "__main__":
    main()
