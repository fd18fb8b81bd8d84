"""Corrupt 5% of NWPU's training labels, and see how high `audit` ranks them, from out-of-fold models.

python benchmarks/audit.py SETS/nwpu/fit MINUTES
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import overlens

KINDS = ("wrong-class", "missing", "misplaced")


def corrupt(source, path):
    """Write the labels with errors, and return each error's kind, image and centre."""
    document, rng = json.loads((source / "labels.json").read_text()), np.random.default_rng(0)
    labels, classes = document["annotations"], [category["id"] for category in document["categories"]]
    names, errors = {image["id"]: image["file_name"] for image in document["images"]}, []
    for number, i in enumerate(rng.choice(len(labels), len(labels) // 20, replace=False)):
        label, kind = labels[i], KINDS[number % 3]
        box = np.array(label["bbox"], dtype=float)
        if kind == "wrong-class":
            label["category_id"] = int(rng.choice([each for each in classes if each != label["category_id"]]))
        elif kind == "misplaced":
            box[:2] += box[2:] * rng.uniform(0.25, 0.45, 2) * rng.choice((-1, 1), 2)
            label |= {"bbox": box.tolist(), "segmentation": []}
        else:
            labels[i] = None
        errors.append((kind, names[label["image_id"]], box))
    path.write_text(json.dumps(document | {"annotations": list(filter(None, labels))}))
    return errors, len(labels)


def main(source, minutes):
    with tempfile.TemporaryDirectory() as name:
        data, model = Path(name, "data"), Path(name, "model.onnx")
        data.mkdir()
        for image in source.glob("*.jpg"):
            (data / image.name).symlink_to(image.resolve())
        errors, count = corrupt(source, data / "labels.json")
        overlens.train("objects", data, model, steps=1)  # it only lends its design to the folds
        top = overlens.audit(data, model=model, minutes=minutes)["doubts"][: count // 10]

    def listed(image, box):
        middles = [np.reshape(doubt["bounds"], (2, 2)).mean(axis=0) for doubt in top if doubt["image"] == image]
        return any((np.abs(middle - box[:2] - box[2:] / 2) < box[2:] / 4).all() for middle in middles)

    found = Counter(kind for kind, image, box in errors if listed(image, box))
    print(f"{found.total()} of {len(errors)} errors are among the first {len(top)}, of {count} labels: {dict(found)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
