"""20,000 generated truths and as many proposals for each challenge, and the official scorers."""

import json
from pathlib import Path

import numpy as np
import shapely

COUNT, COCO_IMAGES = 20_000, 40

# Importing solaris whole needs TensorFlow and GDAL's bindings, so its two parent packages are left empty.
SOLARIS = """
import os, sys, sysconfig, types, warnings
warnings.simplefilter("ignore")
os.environ["TQDM_DISABLE"] = "1"
for name in ("solaris", "solaris.eval"):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [os.path.join(sysconfig.get_path("purelib"), *name.split("."))]
from solaris.eval.base import Evaluator
evaluator = Evaluator(sys.argv[1])
evaluator.load_proposal(sys.argv[2], conf_field_list=["Confidence"], proposalCSV=True)
(counts,) = evaluator.eval_iou_spacenet_csv(miniou=0.5, min_area=20)
print(counts["F1Score"])
"""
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


def spacenet_files(folder: Path) -> tuple[Path, Path]:
    rng = np.random.default_rng(COUNT)
    centres = 40.0 * np.column_stack(np.divmod(np.arange(COUNT), 142))[:, None]
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False) + rng.uniform(0, 1, (COUNT, 1))
    true = centres + np.dstack([np.cos(angles), np.sin(angles)]) * rng.uniform(10, 18, (COUNT, 8, 1))

    def table(corners: np.ndarray, last_column: str, values: np.ndarray) -> str:
        outlines = shapely.to_wkt(shapely.polygons(corners), rounding_precision=2)
        rows = (f'AOI_1_City_img1,{i},"{outline}",{values[i]}\n' for i, outline in enumerate(outlines))
        return f"ImageId,BuildingId,PolygonWKT_Pix,{last_column}\n" + "".join(rows)

    moved = true + rng.normal(0, 4, (COUNT, 1, 2))
    return (
        _write(folder / "truth.csv", table(true, "PolygonWKT_Geo", np.ones(COUNT))),
        _write(folder / "proposals.csv", table(moved, "Confidence", rng.random(COUNT))),
    )


def xview_files(folder: Path) -> tuple[Path, Path]:
    true, found = _boxes()
    features = [
        {"properties": {"image_id": "1.tif", "type_id": 18, "bounds_imcoords": ",".join(map(str, box))}} for box in true
    ]
    lines = "".join("{} {} {} {} 18 {}\n".format(*box, score) for box, score in found)
    return (
        _write(folder / "truth.geojson", json.dumps({"features": features})),
        _write(folder / "xview" / "1.tif.txt", lines).parent,
    )


def dota_files(folder: Path) -> tuple[Path, Path]:
    def outline(x0: float, y0: float, x1: float, y1: float) -> str:
        return f"{x0 + 2} {y0} {x1} {y0 + 2} {x1 - 2} {y1} {x0} {y1 - 2}"

    true, found = _boxes()
    return (
        _write(folder / "labelTxt" / "a.txt", "".join(f"{outline(*box)} car 0\n" for box in true)).parent,
        _write(folder / "dota" / "Task1_car.txt", "".join(f"a {s} {outline(*box)}\n" for box, s in found)).parent,
    )


def coco_files(folder: Path) -> tuple[Path, Path]:
    def entry(i: int, x0: float, y0: float, x1: float, y1: float) -> dict:
        size = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
        return {"id": i + 1, "image_id": i % COCO_IMAGES, "category_id": 1, "iscrowd": 0, **size}

    true, found = _boxes()
    dataset = {"info": {}, "images": [{"id": i} for i in range(COCO_IMAGES)], "categories": [{"id": 1}]}
    dataset["annotations"] = [entry(i, *box) for i, box in enumerate(true)]
    results = [entry(i, *box) | {"score": score} for i, (box, score) in enumerate(found)]
    return _write(folder / "truth.json", json.dumps(dataset)), _write(folder / "results.json", json.dumps(results))


def _boxes() -> tuple[list, list]:
    """Return the true boxes, and the found ones with their scores."""
    rng = np.random.default_rng(COUNT)
    corners = 40 * np.column_stack(np.divmod(np.arange(COUNT), 142)) + 20
    true = np.hstack([corners, corners + rng.integers(12, 36, (COUNT, 2))])
    found, scores = true + np.tile(rng.normal(0, 3, (COUNT, 2)), 2).round(1), rng.random(COUNT).round(6)
    return true.tolist(), list(zip(found.tolist(), scores.tolist(), strict=True))


def _write(path: Path, content: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return path
