"""The pictures that a damage run can write besides its layer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from overlens.arrays import Pixels
from overlens.errors import OutputError
from overlens.files import PathLike, check_output, publishing, require_apart
from overlens.imagery.pairings import Pairing
from overlens.imagery.picture import encode_picture
from overlens.tasks.damage.assessment import Shown
from overlens.tasks.damage.drawing import draw_grades, draw_masks, localisation_file, submission_files
from overlens.tasks.damage.results import Graded


class Pictures:
    """One of the grades, and xView2's masks, each if it is asked for. Their names are checked at once."""

    def __init__(
        self,
        picture: PathLike | None,
        xview2: PathLike | None,
        pairings: Sequence[Pairing],
        inputs: Sequence[Path],
        *,
        overwrite: bool,
    ) -> None:
        self._picture, self._overwrite = None if picture is None else Path(picture), overwrite
        if self._picture and self._picture.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise OutputError(f"{picture} is not the name of a picture. End it in .png or .jpg.")
        self._masks = {} if xview2 is None else submission_files(pairings, Path(xview2))
        files = [*self._masks, *map(localisation_file, self._masks), *filter(None, [self._picture])]
        require_apart(files, inputs)
        for file in files:
            check_output(file, overwrite=overwrite)

    def write(self, graded: list[Graded], shown: Shown) -> None:
        for path, (pairing, source) in self._masks.items():
            _, i, rows = shown.get(pairing, (None, 0, np.empty(0, dtype=int)))
            buildings, grades = draw_masks(source, graded[i].part.store, rows, graded[i].grades.grade)
            self._save(localisation_file(path), buildings)
            self._save(path, grades)
        if self._picture:
            ground, i, rows = max((s for s in shown.values() if s[0].pairing.after), key=lambda s: len(s[2]))
            self._save(self._picture, draw_grades(ground, graded[i].part.store, rows, graded[i].grades))

    def _save(self, path: Path, pixels: Pixels) -> None:
        with publishing(path, overwrite=self._overwrite) as draft:
            draft.write_bytes(encode_picture(pixels, draft.suffix))
