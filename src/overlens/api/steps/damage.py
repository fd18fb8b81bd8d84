"""What `overlens.damage` does in one pass, as separate steps that end in an xView2 submission."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from overlens.api.steps.data import opened, scenes_in
from overlens.api.steps.score import scored
from overlens.arrays import Ids, Mask, Pixels
from overlens.engine.compute import Compute
from overlens.imagery.grid import Scale
from overlens.imagery.picture import encode_picture
from overlens.labels.classed import ClassedScene
from overlens.labels.names import GRADES
from overlens.labels.store import ShapeStore
from overlens.models.card import Framing
from overlens.models.classifier import Classifier, choose_classes
from overlens.pipeline.steps import Done, Made
from overlens.progress import silent
from overlens.scoring.xview2 import score_xview2
from overlens.tasks.damage.drawing import draw_masks, localisation_file, submission_files
from overlens.tasks.damage.locating import Located, locate
from overlens.tasks.damage.survey import Survey
from overlens.tasks.damage.views import BANDS, NONE, Ground, Observation


def framing(folder: Path, model: Done) -> Made:
    card = Classifier(str(model.folder / "model.onnx"), "damage").card
    return Made({"framing": card.framing.model_dump(), "scale": card.scale})


def localise(folder: Path, model: Done, test: Done, view: Done, device: str) -> None:
    grounds, survey = _ground_and_survey(test, view, device)
    found = [
        {"wkb": [wkb.hex() for wkb in each.store.wkb.to_pylist()], "crs": each.store.crs, "in": each.found_in.tolist()}
        for each in locate(grounds, str(model.folder / "model.onnx"), survey, None, None)
    ]
    (folder / "footprints.json").write_text(json.dumps(found), encoding="utf-8")


def cut_out(folder: Path, found: Done, test: Done, view: Done, device: str) -> Made:
    """Say, for each scene, which footprints are buildings and where each one's cut-out is in the file."""
    grounds, survey = _ground_and_survey(test, view, device)
    scenes = [Located(ground, *footprints) for ground, footprints in zip(grounds, _footprints(found), strict=True)]
    places = {each.store: np.full(len(each.store), NONE) for each in scenes}
    spurious = {each.store: np.zeros(len(each.store), dtype=bool) for each in scenes}

    def cut(seen: Observation) -> tuple[Mask, Ids, list[Pixels]]:
        members = np.flatnonzero((seen.after.strip != NONE) & ~seen.spurious())
        return seen.spurious(), members, list(seen.cutouts(members).at(view.result["framing"]["side"]))

    count = 0
    with (folder / "cutouts").open("wb") as file:
        for block, (false, members, cutouts) in survey.aligned([b for s in scenes for b in s.blocks()], cut, ""):
            spurious[block.store][block.rows], places[block.store][block.rows] = false, NONE
            places[block.store][block.rows[members]] = count + np.arange(len(members))
            file.writelines(cutout.tobytes() for cutout in cutouts)
            count += len(cutouts)
    rows = [each.distinct(spurious[each.store]).tolist() for each in scenes]
    return Made({"count": count, "rows": rows, "places": [each.tolist() for each in places.values()]})


def classify(folder: Path, model: Done, cutouts: Done, device: str) -> Made:
    classifier = Classifier(str(model.folder / "model.onnx"), "damage", device=device)
    shape = (classifier.card.framing.side, classifier.card.framing.side, len(BANDS))
    with (cutouts.folder / "cutouts").open("rb") as file:
        each = (np.fromfile(file, np.uint8, np.prod(shape)).reshape(shape) for _ in range(cutouts.result["count"]))
        grades = np.append(choose_classes(classifier(each), classifier.card.class_weights), NONE)
    return Made({"rows": cutouts.result["rows"], "grades": [grades[p].tolist() for p in cutouts.result["places"]]})


def submit(folder: Path, test: Done, found: Done, grades: Done) -> None:
    stores = [store for store, _ in _footprints(found)]
    graded = list(zip(stores, grades.result["rows"], grades.result["grades"], strict=True))
    _draw(folder / "submission", scenes_in(opened(test)), graded, "prediction")


def score(folder: Path, test: Done, submission: Done) -> Made:
    scenes = scenes_in(opened(test))
    truths = [
        (scene.store, range(len(scene.store)), [GRADES.index(label) if label else NONE for label in scene.labels])
        for scene in scenes
    ]
    with tempfile.TemporaryDirectory(dir=folder) as targets:
        _draw(Path(targets), scenes, truths, "target")
        summary = score_xview2(Path(targets), submission.folder / "submission")
    return scored(summary, ["score", "localization_f1", "damage_f1"])


def _ground_and_survey(test: Done, view: Done, device: str) -> tuple[list[Ground], Survey]:
    grounds = [Ground.planned(scene.imagery, Scale(*view.result["scale"])) for scene in scenes_in(opened(test))]
    return grounds, Survey(Framing(**view.result["framing"]), Compute(1, device), silent)


def _footprints(found: Done) -> list[tuple[ShapeStore, Ids]]:
    """Return each scene's footprints, and the strip that each was found in."""
    return [
        (
            ShapeStore(pyarrow.array(map(bytes.fromhex, each["wkb"]), "large_binary"), each["crs"]),
            np.array(each["in"], dtype=int),
        )
        for each in json.loads((found.folder / "footprints.json").read_bytes())
    ]


def _draw(folder: Path, scenes: Sequence[ClassedScene], graded: Sequence[tuple[Any, Any, Any]], kind: str) -> None:
    """Write xView2's masks from each scene's shapes, the rows to draw, and the grades of all rows."""
    folder.mkdir(exist_ok=True)
    of_pairing = {scene.imagery: each for scene, each in zip(scenes, graded, strict=True)}
    for path, (pairing, source) in submission_files(list(of_pairing), folder).items():
        store, rows, grades = of_pairing[pairing]
        masks = draw_masks(source, store, np.array(rows, dtype=int), np.array(grades, dtype=int))
        for file, mask in zip((localisation_file(path), path), masks, strict=True):
            named = file.with_name(f"{file.name.removesuffix('prediction.png')}{kind}.png")
            named.write_bytes(encode_picture(mask, ".png"))
