"""Write detections in the forms that the xView, DOTA and COCO scorers read."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import numpy as np

from overlens.arrays import Floats
from overlens.errors import LabelError, OutputError
from overlens.files import check_output, publishing, require_apart
from overlens.imagery.source import RASTER_SUFFIXES, Source
from overlens.labels.boxes.folders import FolderOutput, safe_name
from overlens.labels.boxes.formats.coco import category_names, coco_boxes
from overlens.labels.boxes.formats.dota import DETECTIONS_PREFIX, one_word, read_dota_truth
from overlens.labels.boxes.formats.xview import XVIEW_IDS, read_xview_truth
from overlens.labels.boxes.sheets import corner_bounds, decimals
from overlens.labels.spelling import class_key
from overlens.labels.text import json_of

CHALLENGES = ("xview", "dota", "coco")

Found: TypeAlias = tuple[Source, Floats, Sequence[str], Floats]  # (n, 4, 2) corners in pixels, classes and scores


class Submission:
    """A folder, or for COCO a file. It is checked at once, and appears only when it is complete.

    `ids_from` is the truth, or COCO's image list, whose numbers and spellings are to be used. `classes` are all that
    the model knows: DOTA wants a file even for one that is never found.
    """

    def __init__(
        self, path: Path, challenge: str, *, overwrite: bool, ids_from: Path | None = None, classes: Sequence[str] = ()
    ) -> None:
        if challenge not in CHALLENGES:
            raise OutputError(f"There is no submission form named {challenge!r}. Choose from: {', '.join(CHALLENGES)}.")
        self._path, self._challenge, self._overwrite, self._ids_from = path, challenge, overwrite, ids_from
        self._folder = FolderOutput(path, overwrite, lambda folder: all(map(self._is_own, folder.iterdir())))
        self._ids: dict[str, Any] = {}  # by class_key
        self._image_ids: dict[str, list[Any]] = {}  # by stem
        self._left_out: Counter[str] = Counter()
        if challenge == "coco":
            require_apart([path], [ids_from] if ids_from else [])
            check_output(path, overwrite=overwrite)
            self._read_coco_ids()
        elif challenge == "xview":
            self._folder.check()
            own = read_xview_truth(ids_from).names if ids_from else {}
            self._ids = XVIEW_IDS | {class_key(name): i for i, name in own.items()}
        else:
            self._folder.check()
            names = (*classes, *(read_dota_truth(ids_from)[1].classes if ids_from else ()))
            self._ids = {class_key(name): name for name in names}
        if classes and not any(class_key(name) in self._ids for name in classes):
            raise LabelError(
                f"{ids_from or 'xView'} has none of the model's classes, such as {classes[0]!r}. "
                "Use a model that is trained on that data set, and take the ids from its truth."
            )

    def write(self, found: Iterable[Found]) -> list[str]:
        """Write the detections of each image, and return notes."""
        output: AbstractContextManager[Path] = (
            publishing(self._path, overwrite=self._overwrite)
            if self._challenge == "coco"
            else self._folder.publishing()
        )
        with output as draft:
            {"xview": self._xview, "dota": self._dota, "coco": self._coco}[self._challenge](draft, self._known(found))
        names = ", ".join(sorted(self._left_out))
        return [f"{self._left_out.total():,} detection(s) are left out, as these have no id: {names}."] if names else []

    def _known(self, found: Iterable[Found]) -> Iterator[tuple[Source, Floats, list[Any], list[float]]]:
        """Give each class its id, and leave out those that have none."""
        seen: dict[str, Source] = {}
        for source, corners, classes, scores in found:
            if (first := seen.setdefault(Path(source.name).stem, source)) is not source:
                raise OutputError(f"{first.path} and {source.path} would have one name in a submission. Rename one.")
            if self._challenge == "dota":
                self._ids = {class_key(name): name for name in set(classes)} | self._ids
            known = {name: self._ids.get(class_key(name)) for name in set(classes)}
            kept = np.array([known[name] is not None for name in classes], dtype=bool)
            self._left_out.update(name for name in classes if known[name] is None)
            ids = [known[name] for name in classes if known[name] is not None]
            yield source, np.reshape(corners, (-1, 4, 2))[kept], ids, np.asarray(scores, dtype=float)[kept].tolist()

    def _xview(self, folder: Path, found: Iterable[Any]) -> None:
        for source, corners, ids, scores in found:
            bounds = corner_bounds(corners.clip(0, (source.width, source.height)))  # it refuses negative ones
            rows = zip(bounds, ids, scores, strict=True)
            text = "".join(f"{' '.join(decimals(box))} {i} {score:.6f}\n" for box, i, score in rows)
            (folder / f"{source.name}.txt").write_text(text, encoding="utf-8")

    def _dota(self, folder: Path, found: Iterable[Any]) -> None:
        lines: dict[str, list[str]] = {name: [] for name in self._ids.values()}
        for source, corners, names, scores in found:
            if (stem := Path(source.name).stem) != one_word(stem):
                raise OutputError(f"{source.path} has a space in its name, which DOTA's form cannot hold. Rename it.")
            for box, name, score in zip(corners, names, scores, strict=True):
                lines.setdefault(name, []).append(f"{stem} {score:.6f} {' '.join(decimals(box))}\n")
        for name, own in lines.items():
            with (folder / safe_name(f"{DETECTIONS_PREFIX}{one_word(name)}.txt")).open("a", encoding="utf-8") as file:
                file.writelines(own)

    def _coco(self, file: Path, found: Iterable[Any]) -> None:
        results: list[dict[str, Any]] = []
        for source, corners, ids, scores in found:
            if len(images := self._image_ids.get(Path(source.name).stem, [])) != 1:
                raise LabelError(
                    f"{self._ids_from} lists {len(images)} images named {source.name}, so its id is unknown. "
                    "Run on the images that it lists, each under a name of its own."
                )
            results += (
                {"image_id": images[0], "category_id": i, "bbox": box, "score": round(score, 6)}
                for box, i, score in zip(coco_boxes(corners), ids, scores, strict=True)
            )
        file.write_text(json.dumps(results), encoding="utf-8")

    def _read_coco_ids(self) -> None:
        if self._ids_from is None:
            raise OutputError("COCO's results name images and classes by id. Give the JSON file that lists them.")
        with json_of(self._ids_from, "a COCO data set or image list") as document:
            self._ids = {class_key(name): i for i, name in category_names(document).items()}
            for image in document["images"]:
                self._image_ids.setdefault(PureWindowsPath(image["file_name"]).stem, []).append(image["id"])

    def _is_own(self, file: Path) -> bool:
        """The official scorers read every file in the folder, so names are the only mark of an earlier output."""
        for_image = Path(file.stem).suffix.lower() in RASTER_SUFFIXES
        named = file.name.startswith(DETECTIONS_PREFIX) if self._challenge == "dota" else for_image
        return named and file.suffix == ".txt" and file.is_file()
