"""Tell whether a model was trained on a data set's images, whatever became of their names and labels."""

import zlib
from pathlib import Path

from overlens.labels.boxes.dataset import BoxData
from overlens.models.card import DetectorCard

_KEPT, _PARTS = 64, 32


def fingerprints(dataset: BoxData) -> tuple[int, ...]:
    """Return a sample that any large part of the images has some of. It says nothing of what they show."""
    return tuple(sorted(_all_of(dataset))[:_KEPT])


def has_seen(card: DetectorCard, dataset: BoxData) -> bool:
    return not _all_of(dataset).isdisjoint(each for data in card.training_data for each in data.fingerprints)


def _all_of(dataset: BoxData) -> set[int]:
    files = (Path(source.path) for scene in dataset.scenes for source in scene.mosaic.sources)
    return {_checksum(file) for file in files if file.is_file()}


def _checksum(path: Path) -> int:
    with path.open("rb") as file:
        size, checksum = path.stat().st_size, 0
        for part in range(_PARTS):
            file.seek(size * part // _PARTS)
            checksum = zlib.crc32(file.read(4096), checksum)
        return checksum
