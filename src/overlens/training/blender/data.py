"""Find unlabelled imagery, and tell which files show one place on two dates."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import Source, open_source
from overlens.labels.boxes.listing import training_images

_DATE_WORD = re.compile(r"(?<![a-z])(pre|post|before|after)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Imagery:
    """A folder or a scene. Each of its `places` is the files of one piece of ground."""

    path: Path
    places: list[list[Mosaic]]
    notes: list[str]
    layout: str = "imagery"

    def summary(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "layout": self.layout,
            "images": sum(map(len, self.places)),
            "date_pairs": sum(len(dates) // 2 for dates in self.places),
        }

    def describe(self) -> str:
        counts = "{path}: {images:,} image(s), with {date_pairs:,} pair(s) of dates.".format(**self.summary())
        return " ".join([counts, *self.notes])


def open_imagery(name: str, bands: Sequence[int] | None) -> Imagery:
    files, notes = training_images(path := Path(name))
    places = defaultdict(list)
    for source in (open_source(file, bands) for file in files):
        places[_ground(source), source.width, source.height].append(Mosaic((source,)))
    xbd = any(Path(file).stem.endswith(("_pre_disaster", "_post_disaster")) for file in files)  # its terms pass on
    return Imagery(path, list(places.values()), notes, "xBD" if xbd else "imagery")


def _ground(source: Source) -> Hashable:
    """Return what two dates of a place have in common: their georeference or, without one, the rest of their path."""
    return (source.crs, source.transform) if source.crs else _DATE_WORD.sub("", source.path)
