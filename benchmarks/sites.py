"""Site classification on NWPU VHR-10's cut-outs, with empty ground as false detections, for three designs."""

import argparse
import json
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import overlens
from overlens.engine.compute import Compute
from overlens.labels.sites import FALSE_DETECTION
from overlens.labels.tasks import open_classed
from overlens.models.classifier import Classifier
from overlens.progress import silent
from overlens.scoring.confusion import class_f1, confusion, macro_f1
from overlens.tasks.sites import View, classify_sites

RECIPES = Path(__file__).parents[1] / "recipes"


def lay_out(nwpu: Path, split: str, folder: Path) -> Path:
    """Copy a split's images, each beside a GeoJSON file of its boxes."""
    coco = json.loads((nwpu / f"instances_{split}2017.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    features = defaultdict(list)
    for label in coco["annotations"]:
        x, y, width, height = label["bbox"]
        box = shapely.box(x, y, x + width, y + height).__geo_interface__
        features[label["image_id"]].append(
            {"type": "Feature", "geometry": box, "properties": {"class": names[label["category_id"]]}}
        )
    folder.mkdir()
    for image in coco["images"]:
        path = Path(shutil.copy(nwpu / "positive image set" / image["file_name"], folder))
        path.with_suffix(".geojson").write_text(
            json.dumps({"type": "FeatureCollection", "features": features[image["id"]]})
        )
    return folder


def embedded(model: Classifier, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    scenes = open_classed("classify", [str(folder)], complete=True)[0].scenes
    views = [View(scene.mosaics[0], scene.store, np.arange(len(scene.store))) for scene in scenes]
    found = [each for each in classify_sites(views, model, Compute(2), silent, "embedding") if len(each[1])]
    labels = [model.card.classes.index(scenes[view].labels[row]) for view, rows, _ in found for row in rows]
    return np.concatenate([embeddings for *_, embeddings in found]), np.array(labels)


def other_heads(model: Classifier, train: Path, test: Path) -> dict[str, np.ndarray]:
    """Return the confusion matrices of the two other designs, fitted to the network's embeddings."""
    (known, labels), (unknown, truth) = embedded(model, train), embedded(model, test)
    scaler = StandardScaler().fit(known)
    known, unknown = scaler.transform(known), scaler.transform(unknown)
    false = model.card.classes.index(FALSE_DETECTION)
    real = labels != false

    # Each class has its own yes-or-no classifier, and a site that all of them turn down is a false detection.
    classes = np.unique(labels[real])
    each = OneVsRestClassifier(LogisticRegression(max_iter=1000)).fit(known, labels[:, None] == classes)
    votes = each.predict_proba(unknown)
    one_against_all = np.where(votes.max(axis=1) > 0.5, classes[votes.argmax(axis=1)], false)

    gate, among_real = SVC().fit(known, real), LogisticRegression(max_iter=1000).fit(known[real], labels[real])
    gated = np.where(gate.predict(unknown), among_real.predict(unknown), false)
    designs = {"one against all": one_against_all, "SVM gate": gated}
    return {name: confusion(truth, chosen, len(model.card.classes)) for name, chosen in designs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nwpu", type=Path, help="the folder that holds instances_train2017.json")
    parser.add_argument("--steps", type=int, default=800)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        train, test = (lay_out(options.nwpu, split, Path(name, split)) for split in ("train", "val"))
        for design, config in (("deep and shallow", RECIPES / "deep-and-shallow.toml"), ("deep alone", None)):
            path = Path(name, f"{design}.onnx")
            run = overlens.train("classify", train, path, steps=options.steps, config=config, complete=True, workers=1)
            print(f"{design}: {run['seconds']} s, held-out macro F1 {run['validation']['macro_f1']:.3f}")
            model = Classifier(str(path), "classify")
            own = np.array(overlens.evaluate(path, test, complete=True)["confusion"])
            for head, matrix in {"its own last layer": own, **other_heads(model, train, test)}.items():
                false = class_f1(matrix)[model.card.classes.index(FALSE_DETECTION)]
                print(
                    f"  {head}: macro F1 {macro_f1(matrix):.3f}, false detections {false:.3f}, {matrix.sum()} sites",
                    flush=True,
                )


if __name__ == "__main__":
    main()
