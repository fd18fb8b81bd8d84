"""Write footprints as a submission to SpaceNet's building challenges."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import shapely

from overlens.arrays import Floats, Shapes
from overlens.errors import OutputError
from overlens.files import check_output, publishing, require_apart
from overlens.imagery.ground import apply_affine
from overlens.imagery.source import Source
from overlens.labels.folder_formats.spacenet import image_id
from overlens.labels.vector_formats.csv import as_text


class SpaceNetSubmission:
    """A CSV file. It is checked at once, and appears only when it is complete."""

    def __init__(self, path: Path, chips: Sequence[Source], *, overwrite: bool, inputs: Iterable[Path]) -> None:
        if path.suffix.lower() != ".csv":
            raise OutputError(f"{path} is not the name of a SpaceNet submission. End it in .csv.")
        require_apart([path], inputs)
        check_output(path, overwrite=overwrite)
        self._path, self._overwrite = path, overwrite
        first: dict[str, str] = {}
        for chip in chips:
            name = image_id(Path(chip.path).parent / chip.name)  # without a URL's query, which can be a secret
            if (other := first.setdefault(name, chip.path)) != chip.path:
                raise OutputError(
                    f"{other} and {chip.path} would both be {name} in a submission. Give one product of each chip."
                )
        self._ids = {chip: as_text(name) for name, chip in first.items()}
        self._counts = dict.fromkeys(self._ids, 0)
        self._writer: Any = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        with (
            publishing(self._path, overwrite=self._overwrite) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            self._writer = csv.writer(file, lineterminator="\n")
            self._writer.writerow(["ImageId", "BuildingId", "PolygonWKT_Pix", "Confidence"])
            yield
            # One of the official scorers skips an image that is not listed.
            empty = (self._ids[chip] for chip, count in self._counts.items() if not count)
            self._writer.writerows([name, -1, "POLYGON EMPTY", 1] for name in empty)

    def add(self, chip: Source, shapes: Shapes, scores: Floats) -> None:
        """Take footprints in the chip's map coordinates."""
        outlines = shapely.to_wkt(apply_affine(shapes, ~chip.transform), rounding_precision=4)
        for outline, score in zip(outlines, scores, strict=True):
            # That scorer also misreads a hole that comes after a space.
            row = self._ids[chip.path], self._counts[chip.path], outline.replace("), (", "),("), f"{score:.6f}"
            self._writer.writerow(row)
            self._counts[chip.path] += 1
