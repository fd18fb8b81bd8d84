"""Sort imagery into strips, each of one pass of a satellite or an aircraft."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from overlens.imagery.dates import Capture, find_capture
from overlens.imagery.mosaic import Mosaic, join_sources
from overlens.imagery.source import Source, open_source

# Tiles of one strip abut. Files that overlap by more hold each building whole, and can stay apart.
_MAX_TILE_OVERLAP_PX = 32
_TILE_COLUMN = re.compile(r"\d{1,7}")


@dataclass(frozen=True, eq=False)
class Strip:
    """Imagery that is stretched and aligned by itself."""

    mosaic: Mosaic
    capture: Capture | None = None

    @property
    def date(self) -> str | None:
        return self.capture.time.date().isoformat() if self.capture else None


def open_strips(files: Sequence[str], bands: Sequence[int] | None, gsd: float | None) -> list[Strip]:
    """Join abutting files of one folder and date, and return the latest first. The last undated one is the later."""
    passes: defaultdict[tuple[Path, object], list[Source]] = defaultdict(list)
    captures = {}
    for source in (open_source(file, bands) for file in files):
        capture = captures[source.path] = find_capture(source)
        folder = Path(source.path).parent
        folder = folder.parent if _TILE_COLUMN.fullmatch(folder.name) else folder  # as in z/x/y.tif
        passes[folder, capture and capture.time.date()].append(source)
    mosaics = [mosaic for sources in passes.values() for mosaic in join_sources(sources, gsd, _MAX_TILE_OVERLAP_PX)]
    position = {file: i for i, file in enumerate(files)}

    def age(strip: Strip) -> tuple[datetime, int]:
        return strip.capture.time if strip.capture else datetime.min, position[strip.mosaic.sources[-1].path]

    return sorted((Strip(mosaic, captures[mosaic.sources[0].path]) for mosaic in mosaics), key=age, reverse=True)
