"""One raster file: where it lies, what its bands mean and how large its pixels are."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.enums import ColorInterp
from rasterio.vrt import WarpedVRT

from overlens.errors import ImageryError
from overlens.files import files_under
from overlens.imagery.bands import Bands, choose_bands, name_other_bands
from overlens.imagery.complaints import heeding_damage
from overlens.imagery.georeference import find_georeference
from overlens.imagery.ground import WGS84, apply_affine, metres_per_unit
from overlens.imagery.opening import gdal_settings, is_remote, is_vrt, open_dataset, open_raster
from overlens.imagery.photos import SIDEWAYS, UPRIGHT, read_orientation
from overlens.imagery.remote import network_settings
from overlens.imagery.retries import patiently, require_fresh
from overlens.imagery.stac import find_item
from overlens.imagery.storage import Storage, check_storage, decoded_bytes, has_mask, strip_shape
from overlens.limits import MAX_DECODED_BYTES
from overlens.links import is_url, public_name, without_secrets

RASTER_SUFFIXES = frozenset(
    (".tif", ".tiff", ".gtiff", ".vrt", ".png", ".jpg", ".jpeg", ".jp2", ".webp", ".bmp", ".img", ".ntf")
)
RENDERED = "Rendered by overlens; not a real place"  # the description in such a file

_LARGE_PHOTO_PX = range(4_000_000, 65_000_000)
_SAME_ASPECT_PX = 1.5
_LOSSY = {"JPEG", "YCbCr JPEG", "WEBP", "JP2OpenJPEG"}  # drivers and compressions


@dataclass(frozen=True)
class Source:
    """A raster file at full resolution, or at one of its overview levels."""

    path: str
    width: int
    height: int
    transform: Affine
    crs: str | None
    placed_by: str | None  # what georeferences it, if anything does
    dtype: str
    band_count: int
    bands: Bands
    other_bands: tuple[tuple[str, int], ...]  # roles and numbers
    storage: Storage
    overviews: tuple[int, ...]
    step: tuple[float, float] = (1, 1)  # full-resolution columns and rows in one pixel
    orientation: int = UPRIGHT  # as in EXIF; the width and height are those after turning
    large_photo: bool = False  # slow to decode twice, yet small enough to hold
    rendered: bool = False
    nodata: int | None = None  # if it is a whole number
    alpha_band: int = 0
    has_mask: bool = False
    palette: bool = False
    lossy: bool = False
    opened: float = field(default=0, repr=False, compare=False)  # when

    def __getstate__(self) -> dict[str, Any]:
        """A worker in another process may have another working folder."""
        storage = self.storage._replace(other_files=tuple(map(_absolute, self.storage.other_files)))
        return vars(self) | {"path": _absolute(self.path), "storage": storage}

    @property
    def name(self) -> str:
        return Path(self.path.partition("?")[0] if is_url(self.path) else self.path).name

    @property
    def masked(self) -> bool:
        return bool(self.alpha_band) or self.has_mask

    def strip_bytes(self, rows: float) -> float:
        """Return how much has to be decoded for so many rows at full resolution, in strips; 0 for a tiled file."""
        strip_rows, cols = self.storage.strip or (0, 0)
        rows = min(self.height * self.step[1], rows + 2 * strip_rows)
        return float(rows * cols * (self.band_count * np.dtype(self.dtype).itemsize + 1))

    @cached_property
    def outline(self) -> Any:
        """The raster's extent as a polygon, in its own coordinates."""
        return apply_affine(shapely.box(0, 0, self.width, self.height), self.transform)

    def unit_metres(self, x: float, y: float) -> tuple[float, float]:
        """Return the metres in one unit of x and of y there. A lone world file is in degrees or metres."""
        in_degrees = abs(self.transform.determinant) < 1e-7 and abs(x) <= 180 and abs(y) <= 90
        crs = self.crs or (WGS84 if in_degrees else None)
        across, down = metres_per_unit(crs, np.array([[x, y]]))[0] if crs else (1, 1)
        if not (across > 0 and down > 0):
            raise ImageryError(
                f"{self.path} is centred on ({x:g}, {y:g}), which is not on Earth in its CRS. "
                "Assign it the CRS that those coordinates are in."
            )
        return float(across), float(down)

    def pixel_metres(self, unit: tuple[float, float]) -> tuple[float, float]:
        """Return a pixel's width and height on the ground, given `unit_metres`."""
        t = self.transform
        return math.hypot(t.a * unit[0], t.d * unit[1]), math.hypot(t.b * unit[0], t.e * unit[1])

    def without_georeference(self) -> "Source":
        """Return the file in pixel coordinates, for labels that are given in them."""
        return replace(self, transform=Affine.identity(), crs=None, placed_by=None)

    def turned(self, orientation: int) -> "Source":
        """Return an upright file as it is seen under an EXIF orientation."""
        if orientation == UPRIGHT:
            return self
        width, height = (self.height, self.width) if orientation in SIDEWAYS else (self.width, self.height)
        return replace(self, width=width, height=height, orientation=orientation, overviews=())

    def laid_over(self, image: "Source") -> "Source | None":
        """Return the file stretched over an image, corner to corner; None if their shapes differ."""
        # One that was made from a photo's stored pixels lies on its side as they do.
        for own in (self, self.turned(image.orientation)) if self.orientation == UPRIGHT else (self,):
            across, down = image.width / own.width, image.height / own.height
            if abs(across - down) * min(own.width, own.height) <= _SAME_ASPECT_PX * max(across, 1):
                transform = image.transform @ Affine.scale(across, down)
                return replace(own, transform=transform, crs=image.crs, placed_by=image.placed_by)
        return None

    def with_bands(self, roles: Sequence[str]) -> "Source":
        """Return the file with these bands read after its colours. Those that it lacks read as zero."""
        numbers = dict(self.other_bands)
        return replace(self, bands=replace(self.bands, further=tuple(numbers.get(role, 0) for role in roles)))

    def coarsened(self, at_most: float) -> "Source":
        """Return the smallest overview whose pixels are at most this many times larger."""
        factor = max((f for f in self.overviews if f <= at_most), default=1)
        if factor == 1:
            return self
        if is_vrt(self.path):
            return self._reduced_to(self.width // factor, self.height // factor, (factor, factor))
        return patiently(partial(self._overview, self.overviews.index(factor)), self.path, remote=self.storage.remote)

    def _overview(self, number: int) -> "Source":
        with gdal_settings(), open_raster(self.path, overview_level=number) as level:
            if not _ends_in_pixels(level):
                with open_raster(self.path) as full:
                    if _ends_in_pixels(full):  # building the overviews was interrupted
                        return replace(self, overviews=())
            step = self.width / level.width, self.height / level.height
            reduced = self._reduced_to(level.width, level.height, step)
            return replace(reduced, storage=self.storage._replace(strip=strip_shape(level)))

    def _reduced_to(self, width: int, height: int, step: tuple[float, float]) -> "Source":
        transform = self.transform @ Affine.scale(*step)
        return replace(self, width=width, height=height, transform=transform, step=step, overviews=())


def open_source(path: str, bands: Sequence[int] | None = None) -> Source:
    """Read the header of a raster, given as a file, a URL or a STAC item."""
    path = public_name(path)
    require_fresh(path, opened := time.time())
    remote = is_remote(path)

    def attempt() -> Source:
        with gdal_settings(), network_settings() if remote else nullcontext(), ExitStack() as closing, heeding_damage():
            return _describe(open_dataset(path, closing), path, bands, opened)

    return patiently(attempt, path, remote=remote)


def find_rasters(paths: Iterable[str]) -> list[str]:
    """Expand folders into their rasters, naming each file once."""
    found: dict[Path, str] = {}
    for path in map(public_name, paths):
        files = [str(f) for f in files_under(Path(path), RASTER_SUFFIXES)] if Path(path).is_dir() else [path]
        if not files:
            raise ImageryError(f"{path} holds no imagery. Give a raster, or a folder that has some.")
        found.update((Path(file).resolve(), file) for file in files)
    return list(found.values())


def _absolute(path: str) -> str:
    return str(Path(path).absolute()) if not is_url(path) and Path(path).exists() else path


def _describe(dataset: Any, path: str, bands: Sequence[int] | None, opened: float) -> Source:
    if not dataset.count:
        parts = without_secrets(str(dataset.subdatasets))
        raise ImageryError(f"{path} holds no bands of its own. Give one of: {parts}.")
    storage = check_storage(dataset.src_dataset if isinstance(dataset, WarpedVRT) else dataset, path)
    chosen = choose_bands(dataset, bands, path, item.colours if (item := find_item(path)) else None)
    first, tags = chosen.indexes[0], dataset.colorinterp
    dtype, palette = dataset.dtypes[first - 1], tags[first - 1] == ColorInterp.palette
    if any(dataset.dtypes[band - 1] != dtype for band in chosen.indexes):
        raise ImageryError(f"{path} has bands of different types, {dataset.dtypes}. Convert them to one.")
    if dtype.startswith("complex"):
        raise ImageryError(f"{path} holds complex numbers, as radar does. Give optical imagery.")
    transform, crs, placed_by = find_georeference(dataset, path)
    orientation = UPRIGHT if placed_by else read_orientation(dataset)
    if orientation != UPRIGHT and decoded_bytes(dataset, dataset.shape) > MAX_DECODED_BYTES:
        raise ImageryError(
            f"{path} has to be turned as its EXIF says, but is over {MAX_DECODED_BYTES / 1e9:g} GB once decoded. "
            "Save it upright, or remove the orientation tag."
        )
    alphas = (band for band, tag in enumerate(tags, 1) if tag == ColorInterp.alpha and band not in chosen.indexes)
    nodata, *others = {dataset.nodatavals[band - 1] for band in chosen.indexes}
    return Source(
        path=path,
        width=dataset.width,
        height=dataset.height,
        transform=transform,
        crs=crs,
        placed_by=placed_by,
        dtype="uint8" if palette else dtype,
        band_count=dataset.count,
        bands=chosen,
        other_bands=name_other_bands(dataset, chosen),
        storage=storage,
        overviews=() if palette else _overviews(dataset, path),
        large_photo=dataset.driver == "JPEG" and not placed_by and math.prod(dataset.shape) in _LARGE_PHOTO_PX,
        rendered=dataset.get_tag_item("TIFFTAG_IMAGEDESCRIPTION") == RENDERED,
        nodata=int(nodata) if nodata is not None and not others and nodata % 1 == 0 else None,
        alpha_band=next(alphas, 0),
        has_mask=has_mask(dataset, first),
        palette=palette,
        lossy=bool({dataset.driver, dataset.get_tag_item("COMPRESSION", "IMAGE_STRUCTURE")} & _LOSSY),
        opened=opened,
    ).turned(orientation)


def _overviews(dataset: Any, path: str) -> tuple[int, ...]:
    if is_vrt(path):  # GDAL serves reduced reads from the members' own overviews
        return tuple(f for f in (2, 4, 8, 16, 32) if f <= min(dataset.shape))
    # A JPEG's overviews are shortcuts in its decoder, which the same pixels in another format lack.
    return () if dataset.driver == "JPEG" or isinstance(dataset, WarpedVRT) else tuple(dataset.overviews(1))


def _ends_in_pixels(dataset: Any) -> bool:
    """Whether a TIFF's last tile or strip was written. One that was not reads as black."""
    row, col = ((side - 1) // block for side, block in zip(dataset.shape, dataset.block_shapes[0], strict=True))
    return dataset.driver != "GTiff" or bool(dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", bidx=1))
