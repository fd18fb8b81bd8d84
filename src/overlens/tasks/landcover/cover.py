"""Read a land-cover result back, with its class names, its scale and its confidence."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.errors import RasterioError

from overlens.arrays import Ids
from overlens.errors import ImageryError
from overlens.files import PathLike
from overlens.imagery.grid import Window
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.imagery.opening import open_dataset
from overlens.labels.class_tags import class_names
from overlens.models.card import NO_DATA
from overlens.tasks.landcover.rasters import GSD_TAG, MODEL_TAG, confidence_path, read_padded


@dataclass(frozen=True)
class Cover:
    """An open result, for one thread."""

    mosaic: Mosaic
    names: dict[int, str]
    ids: Any  # rasterio datasets
    confidence: Any | None

    def read(self, window: Window) -> tuple[Ids, Ids | None]:
        """Return the ids, and the confidence in per cent. Both are `NO_DATA` where unknown or outside."""
        return _read(self.ids, window), self.confidence and _read(self.confidence, window)


def open_result(
    path: Path, closing: ExitStack, *, gsd: float | None, dsm: PathLike | None, needs_confidence: bool
) -> Cover:
    """Open a result until `closing` closes. A map from elsewhere has no confidence, and its ids are its names."""
    if path.is_dir():
        raise ImageryError(f"{path} is a folder. Give one land-cover raster; to map tiles as one, join them in a VRT.")
    ids = open_dataset(str(path), closing)
    if ids.dtypes != ("uint8",):
        raise ImageryError(f"{path} is not one band of 8-bit class ids. Give the .tif that `overlens landcover` wrote.")
    tags = ids.tags()
    gsd = gsd or (float(tags[GSD_TAG]) if GSD_TAG in tags else None)
    (mosaic,) = open_mosaics([str(path)], gsd=gsd, dsm=dsm)
    if not mosaic.measurable:
        raise ImageryError(
            f"{path} has no known scale, so nothing in it can be measured. Give its pixel size with --gsd."
        )

    confidence, beside = None, confidence_path(path)
    if beside.exists():
        confidence = open_dataset(str(beside), closing)
        if (confidence.shape, confidence.transform, confidence.dtypes) != (ids.shape, ids.transform, ids.dtypes):
            raise ImageryError(f"{beside} does not belong to {path}. Run `overlens landcover` again.")
    elif needs_confidence and MODEL_TAG in tags:
        raise ImageryError(
            f"{path} has no {beside.name} beside it, so its uncertain pixels are not known. Run `overlens landcover` "
            "with its confidence, or trust every pixel with --min-confidence 0."
        )
    return Cover(mosaic, class_names(ids) or _numbers(ids), ids, confidence)


def _numbers(dataset: Any) -> dict[int, str]:
    present = np.zeros(256, dtype=bool)
    for _, block in dataset.block_windows(1):
        (top, bottom), (left, right) = block.toranges()
        present[_read(dataset, Window(left, top, right, bottom))] = True
    return {index: str(index) for index in np.flatnonzero(present[:NO_DATA]).tolist()}


def _read(dataset: Any, window: Window) -> Ids:
    try:
        return read_padded(dataset, window)
    except RasterioError as error:
        raise ImageryError(f"{dataset.name} cannot be read: {error.__cause__ or error} Get a new copy.") from error
