"""Time the detection scorers on 20,000 generated boxes, with COCO's beside pycocotools."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import OVERLENS, timed

COUNT, COCO_IMAGES = 20_000, 40

PYCOCOTOOLS = """
import contextlib, io, sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
with contextlib.redirect_stdout(io.StringIO()):
    truth = COCO(sys.argv[1])
    run = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
    run.evaluate(), run.accumulate(), run.summarize()
print(run.stats[0])
"""


def write(path: Path, content: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return path


def main() -> None:
    rng = np.random.default_rng(COUNT)
    corners = 40 * np.column_stack(np.divmod(np.arange(COUNT), 142)) + 20
    true = np.hstack([corners, corners + rng.integers(12, 36, (COUNT, 2))])
    found, scores = true + np.tile(rng.normal(0, 3, (COUNT, 2)), 2).round(1), rng.random(COUNT).round(6)
    rows = list(zip(found.tolist(), scores.tolist(), strict=True))

    def outline(x0: float, y0: float, x1: float, y1: float) -> str:
        return f"{x0 + 2} {y0} {x1} {y0 + 2} {x1 - 2} {y1} {x0} {y1 - 2}"

    def coco(i: int, x0: float, y0: float, x1: float, y1: float) -> dict:
        size = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
        return {"id": i + 1, "image_id": i % COCO_IMAGES, "category_id": 1, "iscrowd": 0, **size}

    features = [
        {"properties": {"image_id": "1.tif", "type_id": 18, "bounds_imcoords": ",".join(map(str, box))}} for box in true
    ]
    dataset = {"info": {}, "images": [{"id": i} for i in range(COCO_IMAGES)], "categories": [{"id": 1}]}
    dataset["annotations"] = [coco(i, *box) for i, box in enumerate(true.tolist())]
    with tempfile.TemporaryDirectory() as name:
        inputs = {
            "xview": (
                write(Path(name, "truth.geojson"), json.dumps({"features": features})),
                write(
                    Path(name, "xview", "1.tif.txt"), "".join("{} {} {} {} 18 {}\n".format(*box, s) for box, s in rows)
                ).parent,
            ),
            "dota": (
                write(Path(name, "labelTxt", "a.txt"), "".join(f"{outline(*box)} car 0\n" for box in true)).parent,
                write(
                    Path(name, "dota", "Task1_car.txt"), "".join(f"a {s} {outline(*box)}\n" for box, s in rows)
                ).parent,
            ),
            "coco": (
                write(Path(name, "truth.json"), json.dumps(dataset)),
                write(
                    Path(name, "results.json"),
                    json.dumps([coco(i, *box) | {"score": s} for i, (box, s) in enumerate(rows)]),
                ),
            ),
        }
        for challenge, files in inputs.items():
            ours = timed(OVERLENS, "score", challenge, *files, "--json", repeats=3)
            print(f"{challenge}: {ours}, score {json.loads(ours.stdout)['score']}")
        theirs = timed(sys.executable, "-c", PYCOCOTOOLS, *inputs["coco"])
    print(f"pycocotools: {theirs}, score {theirs.stdout.strip()}, {theirs.seconds / ours.seconds:.0f} times as long")


if __name__ == "__main__":
    main()
