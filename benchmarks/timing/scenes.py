"""Chips and dense scenes, made from the xBD training pairs that have the most buildings."""

import math
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
import rasterio.shutil
import shapely
from affine import Affine

from overlens.imagery.ground import apply_affine
from overlens.labels.folder_formats.xbd import xbd_images
from overlens.labels.output import Features, VectorOutput

CRS, GSD, TILE, CHIP = "EPSG:32619", 0.5, 1024, 512
_PLACE = Affine(GSD, 0, 200_000, 0, -GSD, 2_100_000)
_JPEG = {"driver": "GTiff", "tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 92}
_PAIRS, _LARGEST_TIFF = 24, 8


class Scene(NamedTuple):
    pre: Path | None
    post: Path
    footprints: Path | None
    megapixels: float


class Piece(NamedTuple):
    pre: np.ndarray
    post: np.ndarray
    shapes: np.ndarray
    grades: np.ndarray


class Scenes:
    """Each is written to `folder` when it is first asked for."""

    def __init__(self, data: Path, folder: Path) -> None:
        self._data, self._folder = data, folder

    def namie(self) -> Scene:
        return Scene(None, self._data / "scenes" / "namie.tif", None, 58.8)

    def chips(self, megapixels: float) -> Scene:
        """Return folders of chips that do not adjoin, or one chip."""
        count = max(1, round(megapixels * 1e6 / CHIP**2))
        pre, post, footprints = self._paths(f"chips{count}", "" if count > 1 else ".tif")
        if not footprints.exists():
            quarters = [_quarter(pair, x, y) for pair in self._pairs for x in (0, CHIP) for y in (0, CHIP)]
            placed = _laid_out(quarters, count, 4 * CHIP)
            for number, (piece, place) in enumerate(placed):
                for path, pixels in ((pre, piece.pre), (post, piece.post)):
                    _write_image(path / f"{number:04}.tif" if count > 1 else path, pixels, place)
            _write_footprints(footprints, placed)
        return Scene(pre, post, footprints, count * CHIP**2 / 1e6)

    def dense(self, megapixels: float) -> Scene:
        """Return the pairs side by side: as GeoTIFFs, or if they are large, as VRTs that repeat them."""
        across = max(1, round(math.sqrt(megapixels * 1e6) / TILE))
        pre, post, footprints = self._paths(f"dense{across}", ".vrt" if across > _LARGEST_TIFF else ".tif")
        if not footprints.exists():
            for path, side in ((pre, "pre"), (post, "post")):
                tiles = [self._folder / "tiles" / f"{side}{number}.tif" for number in range(_PAIRS)]
                for tile, pair in zip(tiles, self._pairs, strict=True):
                    if not tile.exists():
                        _write_image(tile, getattr(pair, side), _PLACE)
                _write_vrt(path.with_suffix(".vrt"), tiles, across)
                if path.suffix == ".tif":
                    rasterio.shutil.copy(path.with_suffix(".vrt"), path, **_JPEG)
                    path.with_suffix(".vrt").unlink()
            _write_footprints(footprints, _laid_out(self._pairs, across**2, TILE))
        return Scene(pre, post, footprints, (across * TILE) ** 2 / 1e6)

    def _paths(self, name: str, suffix: str) -> tuple[Path, Path, Path]:
        """The after-image lies alone beside the footprints, which makes that folder training data."""
        labelled = self._folder / name / "labelled"
        labelled.mkdir(parents=True, exist_ok=True)
        return labelled.parent / f"pre{suffix}", labelled / f"post{suffix}", labelled / "footprints.gpkg"

    @cached_property
    def _pairs(self) -> list[Piece]:
        def pieces():
            for image in sorted(images, key=lambda image: -len(image.shapes)):
                path = image.mosaic.sources[0].path
                pre, post = (cv2.imread(each, cv2.IMREAD_COLOR_RGB) for each in (path.replace("_post_", "_pre_"), path))
                if all((pixels.max(axis=2) < 4).mean() < 0.001 for pixels in (pre, post)):
                    yield Piece(pre, post, image.shapes, np.array(image.grades))

        images = xbd_images(self._data / "xbd" / "train", None, None, "*_post_*")
        return list(islice(pieces(), _PAIRS))


def _quarter(pair: Piece, x: int, y: int) -> Piece:
    inside, part = shapely.box(x, y, x + CHIP, y + CHIP).contains(pair.shapes), np.s_[y : y + CHIP, x : x + CHIP]
    shapes = apply_affine(pair.shapes[inside], Affine.translation(-x, -y))
    return Piece(pair.pre[part], pair.post[part], shapes, pair.grades[inside])


def _laid_out(pieces: list[Piece], count: int, step: int) -> list[tuple[Piece, Affine]]:
    across = math.ceil(math.sqrt(count))
    places = (_PLACE @ Affine.translation(i % across * step, i // across * step) for i in range(count))
    return list(zip(cycle(pieces), places))


def _write_image(path: Path, pixels: np.ndarray, place: Affine) -> None:
    path.parent.mkdir(exist_ok=True)
    layout = {"height": len(pixels), "width": len(pixels), "count": 3, "dtype": "uint8"}
    with rasterio.open(path, "w", crs=CRS, transform=place, **layout, **_JPEG) as file:
        file.write(pixels.transpose(2, 0, 1))


def _write_vrt(path: Path, tiles: list[Path], across: int) -> None:
    size = f'xSize="{TILE}" ySize="{TILE}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{tile}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{col * TILE}" yOff="{row * TILE}" {size}/>'
            "</SimpleSource>"
            for tile, (row, col) in zip(cycle(tiles), np.ndindex(across, across))
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = f"<SRS>{CRS}</SRS><GeoTransform>{','.join(map(str, _PLACE.to_gdal()))}</GeoTransform>"
    side = across * TILE
    path.write_text(f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{place}{bands}</VRTDataset>')


def _write_footprints(path: Path, placed: list[tuple[Piece, Affine]]) -> None:
    batches = (Features(apply_affine(piece.shapes, place), {"grade": piece.grades.tolist()}) for piece, place in placed)
    VectorOutput(path, overwrite=True).write(batches, {"grade": "string"}, CRS)
