"""Put a data set's images in a new folder: as they are, or cut down to their labelled ground."""

import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.windows import Window

from overlens.errors import ImageryError
from overlens.imagery.geotiffs import writing_geotiff
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.opening import open_dataset
from overlens.imagery.source import Source
from overlens.labels.boxes.dataset import BoxScene
from overlens.labels.boxes.folders import safe_name
from overlens.labels.boxes.sheets import Sheet, box_corners

_AFTER_NAME = (".aux.xml", ".ovr", ".msk", "w")
_AFTER_STEM = (".prj", ".wld", ".tfw", ".jgw", ".pgw", ".j2w", ".bpw", ".aux", ".hdr", ".ige", ".rrd")
_RESERVED = ("classes", "labels")  # their label files would be taken for something else
_BLOCK_PX = 512


class ImageFolder:
    """Gives each image a stem of its own, since label files are named after it."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True)
        self._path = path
        self._taken = set(_RESERVED)
        self._numbers = count(2)
        self.renamed = 0

    def copy(self, source: Source) -> Path:
        """Copy an image with its sidecars."""
        file = Path(source.path)
        if file.suffix.lower() == ".vrt" or source.placed_by == "GCPs or RPCs":  # not the pixels of one file
            return self._rewrite(source, self._new(file.stem, ".tif"), (0, 0, source.width, source.height), None)
        copy = self._new(file.stem, file.suffix)
        shutil.copyfile(file, copy)
        for old, new, ends in ((file.name, copy.name, _AFTER_NAME), (file.stem, copy.stem, _AFTER_STEM)):
            for end in (*ends, *map(str.upper, ends)):
                if (sidecar := file.with_name(old + end)).is_file():
                    shutil.copyfile(sidecar, copy.with_name(new + end))
        return copy

    def cut(self, source: Source, area: Any) -> tuple[Path, tuple[int, int, int, int]]:
        """Write an area, given in pixels, with no data around it. Return the file and its bounds in the source."""
        left, top, right, bottom = (round(side, 3) for side in area.bounds)
        bounds = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
        # DOTA's way to name a chip, by which the parts of one image are known again.
        stem = f"{Path(source.path).stem}__1__{bounds[0]}___{bounds[1]}"
        return self._rewrite(source, self._new(stem, ".tif"), bounds, area), bounds

    def _new(self, stem: str, suffix: str) -> Path:
        free = safe_name(stem)
        while free.casefold() in self._taken:
            free = f"{next(self._numbers)}_{safe_name(stem)}"  # the end of a name can be its georeference
        self._taken.add(free.casefold())
        self.renamed += free != stem
        return self._path / (free + suffix)

    @staticmethod
    def _rewrite(source: Source, path: Path, bounds: tuple[int, int, int, int], area: Any) -> Path:
        left, top, right, bottom = bounds
        layout = {"width": right - left, "height": bottom - top, "count": source.band_count, "compress": "deflate"}
        layout |= {"tiled": True, "blockxsize": _BLOCK_PX, "blockysize": _BLOCK_PX, "bigtiff": "if_safer"}
        if source.placed_by:
            layout |= {"crs": source.crs, "transform": source.transform @ Affine.translation(left, top)}
        try:
            with ExitStack() as closing:
                old = open_dataset(source.path, closing)
                new = closing.enter_context(writing_geotiff(path, dtype=old.dtypes[0], nodata=old.nodata, **layout))
                if old.colorinterp[0] == ColorInterp.palette:
                    new.write_colormap(1, old.colormap(1))
                new.colorinterp, new.descriptions = old.colorinterp, old.descriptions
                for _, block in new.block_windows():
                    there = Window(left + block.col_off, top + block.row_off, block.width, block.height)
                    pixels, valid = old.read(window=there), old.dataset_mask(window=there) > 0
                    if area is not None:
                        corner = Affine.translation(there.col_off, there.row_off)
                        valid &= rasterio.features.geometry_mask([area], valid.shape, corner, invert=True)
                    pixels[:, ~valid] = old.nodata or 0  # other trainers do not read masks
                    new.write(pixels, window=block)
                    new.write_mask(valid, window=block)
        except RasterioError as error:
            raise ImageryError(f"{source.path} cannot be copied: {error.__cause__ or error} Check the file.") from error
        return path


def copied_sheets(scene: BoxScene, source: Source, copies: ImageFolder, clip: bool) -> Iterator[Sheet]:
    """Copy one of a scene's files, or its labelled parts, and yield the labels of each copy."""

    def in_pixels(shapes: Any) -> Any:
        return apply_affine(reproject(shapes, scene.mosaic.crs, source.crs), ~source.transform)

    extent = reproject(source.outline, source.crs, scene.mosaic.crs)
    alone = len(scene.mosaic.sources) == 1
    near = np.flatnonzero(alone | shapely.intersects(scene.boxes, extent))
    boxes, whole = in_pixels(scene.boxes[near]), shapely.box(0, 0, source.width, source.height)
    uncut = scene.region is None or extent.difference(scene.region).area < abs(source.transform.determinant)
    for area in [whole] if uncut else shapely.get_parts(in_pixels(scene.region & extent) & whole):
        if area.area < 1:
            continue
        image, (left, top, right, bottom) = (
            (copies.copy(source), (0, 0, source.width, source.height)) if uncut else copies.cut(source, area)
        )
        # Labels that are in pixels are written as they were, even outside their image.
        on = np.flatnonzero((alone and uncut) | (shapely.intersects(boxes, area) & ~shapely.touches(boxes, area)))
        rows, size = near[on], (right - left, bottom - top)
        corners = box_corners(boxes[on]) - (left, top)
        outlines = apply_affine(in_pixels(scene.outlines[rows]), Affine.translation(-left, -top))
        yield Sheet(
            image,
            scene.split,
            corners.clip(0, size) if clip else corners,
            [scene.classes[row] for row in rows],
            [],
            scene.ignored[rows],
            None if shapely.is_missing(outlines).all() else outlines,
            size,
            gsd=scene.mosaic.gsd,
            image_id=scene.image_id if uncut else None,
        )
