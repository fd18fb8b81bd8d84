"""One raster file: where it lies, what its bands mean and how large its pixels are."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.enums import ColorInterp, Interleaving, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT

from overlens.errors import ImageryError
from overlens.files import files_under
from overlens.imagery.bands import Bands, choose_bands, name_other_bands
from overlens.imagery.ground import WGS84, apply_affine, keeping_together, metres_per_unit
from overlens.imagery.opening import open_raster
from overlens.imagery.photos import SIDEWAYS, UPRIGHT, read_orientation
from overlens.imagery.stac import find_item
from overlens.imagery.tile_names import WEB_MERCATOR, tile_transform
from overlens.limits import MAX_DECODED_BYTES, MAX_PIXELS, MAX_SIDE_PX
from overlens.links import public_name, without_secrets

RASTER_SUFFIXES = frozenset(
    (".tif", ".tiff", ".gtiff", ".vrt", ".png", ".jpg", ".jpeg", ".jp2", ".webp", ".bmp", ".img", ".ntf")
)
RENDERED = "Rendered by overlens; not a real place"  # the description in such a file

_SMALL_FILE_PX = 1024
_LARGE_PHOTO_PX = range(4_000_000, 65_000_000)
_SAME_ASPECT_PX = 1.5
_LOSSY = {"JPEG", "YCbCr JPEG", "WEBP", "JP2OpenJPEG"}  # drivers and compressions

# Images with no georeference are ordinary input here.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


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
    striped: bool
    overviews: tuple[int, ...]
    step: tuple[float, float] = (1, 1)  # full-resolution columns and rows in one pixel
    orientation: int = UPRIGHT  # as in EXIF; the width and height are those after turning
    large_photo: bool = False  # slow to decode twice, yet small enough to hold
    rendered: bool = False
    nodata: int | None = None  # if it is a whole number
    masked: bool = False  # by an alpha band or a mask
    lossy: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A worker in another process may have another working folder."""
        file = Path(self.path)
        return vars(self) | ({"path": str(file.absolute())} if "://" not in self.path and file.exists() else {})

    @property
    def name(self) -> str:
        return Path(self.path.partition("?")[0] if "://" in self.path else self.path).name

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
        if self.path.lower().endswith(".vrt"):
            width, height = self.width // factor, self.height // factor
            step = (float(factor), float(factor))
        else:
            with gdal_settings(), open_raster(self.path, overview_level=self.overviews.index(factor)) as level:
                width, height = level.width, level.height
            step = (self.width / width, self.height / height)
        transform = self.transform @ Affine.scale(*step)
        return replace(self, width=width, height=height, transform=transform, step=step, overviews=())


def gdal_settings() -> Any:
    return rasterio.Env(
        GDAL_DISABLE_READDIR_ON_OPEN="TRUE",  # listing the folder for every tile in it takes quadratic time
        GDAL_PNG_WHOLE_IMAGE_OPTIM="NO",  # that shortcut reads a truncated file without an error
    )


def open_dataset(path: str, closing: ExitStack) -> Any:
    """Open a raster until `closing` closes. One placed only by GCPs or RPCs is warped onto a map grid."""
    try:
        with gdal_settings():
            dataset = open_raster(public_name(path))
            closing.callback(dataset.close)
            if dataset.transform.is_identity and (dataset.gcps[1] or dataset.rpcs):
                has_alpha = any(tag.name == "alpha" for tag in dataset.colorinterp)
                dataset = WarpedVRT(
                    dataset,
                    crs=dataset.gcps[1] or WGS84,
                    resampling=Resampling.bilinear,
                    add_alpha=not has_alpha and dataset.nodata is None,
                    # GDAL would lay the scene at sea level, far from its place if the ground is high.
                    **({} if dataset.gcps[1] else {"RPC_HEIGHT": dataset.rpcs.height_off}),
                )
                closing.callback(dataset.close)
    except RasterioError as error:
        if "://" not in path and not Path(path).exists():
            raise ImageryError(f"{path} does not exist. Check the path.") from error
        raise ImageryError(f"{path} cannot be opened as imagery: {error} Give a raster that GDAL reads.") from error
    return dataset


def open_source(path: str, bands: Sequence[int] | None = None) -> Source:
    """Read the header of a raster, given as a file, a URL or a STAC item."""
    path = public_name(path)
    with ExitStack() as closing, gdal_settings():
        dataset = open_dataset(path, closing)
        if not dataset.count:
            parts = without_secrets(str(dataset.subdatasets))
            raise ImageryError(f"{path} holds no bands of its own. Give one of: {parts}.")
        _require_modest(dataset, path)
        _require_members(dataset, path)
        chosen = choose_bands(dataset, bands, path, item.colours if (item := find_item(path)) else None)
        dtype = dataset.dtypes[chosen.indexes[0] - 1]
        if any(dataset.dtypes[band - 1] != dtype for band in chosen.indexes):
            raise ImageryError(f"{path} has bands of different types, {dataset.dtypes}. Convert them to one.")
        if dtype.startswith("complex"):
            raise ImageryError(f"{path} holds complex numbers, as radar does. Give optical imagery.")
        transform, crs, placed_by = _georeference(dataset, path)
        has_alpha = ColorInterp.alpha in dataset.colorinterp  # later, rasterio would raise GDAL's stale complaints here
        source = Source(
            path=path,
            width=dataset.width,
            height=dataset.height,
            transform=transform,
            crs=crs,
            placed_by=placed_by,
            dtype="uint8" if chosen.reason == "palette" else dtype,
            band_count=dataset.count,
            bands=chosen,
            other_bands=name_other_bands(dataset, chosen),
            striped=_is_striped(dataset),
            overviews=() if chosen.reason == "palette" else _overviews(dataset, path),
            large_photo=dataset.driver == "JPEG" and not placed_by and math.prod(dataset.shape) in _LARGE_PHOTO_PX,
            rendered=dataset.get_tag_item("TIFFTAG_IMAGEDESCRIPTION") == RENDERED,
            nodata=int(dataset.nodata) if dataset.nodata is not None and dataset.nodata % 1 == 0 else None,
            masked=has_alpha or MaskFlags.per_dataset in dataset.mask_flag_enums[0],
            lossy=bool({dataset.driver, dataset.get_tag_item("COMPRESSION", "IMAGE_STRUCTURE")} & _LOSSY),
        )
        orientation = UPRIGHT if placed_by else read_orientation(dataset)
        if orientation != UPRIGHT and math.prod(dataset.shape) * sum(_band_bytes(dataset)) > MAX_DECODED_BYTES:
            raise ImageryError(
                f"{path} has to be turned as its EXIF says, but is over {MAX_DECODED_BYTES / 1e9:g} GB once decoded. "
                "Save it upright, or remove the orientation tag."
            )
        return source.turned(orientation)


def find_rasters(paths: Iterable[str]) -> list[str]:
    """Expand folders into their rasters, naming each file once."""
    found: dict[Path, str] = {}
    for path in map(public_name, paths):
        files = [str(f) for f in files_under(Path(path), RASTER_SUFFIXES)] if Path(path).is_dir() else [path]
        if not files:
            raise ImageryError(f"{path} holds no imagery. Give a raster, or a folder that has some.")
        found.update((Path(file).resolve(), file) for file in files)
    return list(found.values())


def _require_modest(dataset: Any, path: str) -> None:
    if dataset.width * dataset.height > MAX_PIXELS or max(dataset.shape) > MAX_SIDE_PX:
        raise ImageryError(
            f"{path} is {dataset.width:,} x {dataset.height:,} pixels, and the limit is {MAX_PIXELS // 10**6:,} "
            f"megapixels and {MAX_SIDE_PX:,} on a side. Split it, or give the files that it is made of."
        )
    together = max if dataset.interleaving == Interleaving.band else sum
    if (size := math.prod(dataset.block_shapes[0]) * together(_band_bytes(dataset))) > MAX_DECODED_BYTES:
        raise ImageryError(
            f"{path} is stored in strips or tiles of {size / 1e9:,.1f} GB, and the limit is "
            f"{MAX_DECODED_BYTES / 1e9:g} GB. Tile it, as with `gdal_translate -of COG`."
        )


def _band_bytes(dataset: Any) -> list[int]:
    return [np.dtype(dtype.replace("complex_", "")).itemsize for dtype in dataset.dtypes]


def _georeference(dataset: Any, path: str) -> tuple[Affine, str | None, str | None]:
    transform = dataset.transform
    if transform.is_degenerate:
        raise ImageryError(f"{path} has a geotransform with a pixel size of zero. Georeference it again.")
    if not transform.is_identity:
        if not dataset.crs:
            crs, placed_by = _crs_from_prj(Path(path)), "a world file"
        else:
            crs, placed_by = dataset.crs.to_wkt(), "GCPs or RPCs" if isinstance(dataset, WarpedVRT) else "its header"
        west, east = sorted((transform.c, (transform @ (dataset.width, dataset.height))[0]))
        return transform, crs and keeping_together(crs, west, east), placed_by
    if tile := tile_transform(Path(path).stem, dataset.width, dataset.height):
        return tile, WEB_MERCATOR, "its x-y-z name"
    return transform, None, None


def _crs_from_prj(image: Path) -> str | None:
    """GIS programs save a .prj beside a world file, and GDAL's PNG, JPEG and TIFF drivers pass it over."""
    if not (prj := next(filter(Path.is_file, map(image.with_suffix, (".prj", ".PRJ"))), None)):
        return None
    try:
        return str(rasterio.CRS.from_user_input(prj.read_text(encoding="utf-8-sig").strip()).to_wkt())
    except ValueError as error:
        raise ImageryError(f"{prj} does not hold a CRS: {error} Correct it or remove it.") from error


def _require_members(dataset: Any, path: str) -> None:
    """GDAL complains of a VRT's missing member only once in a process, and from then on reads it as black."""
    for member in dataset.files[1:] if dataset.driver == "VRT" else ():
        if not (member.startswith("/vsi") or ":" in member[2:] or Path(member).exists()):
            raise ImageryError(f"{path} is made of {member}, which does not exist. Restore it, or build the VRT again.")


def _is_striped(dataset: Any) -> bool:
    """Whether reading any window decodes whole rows. A VRT is judged by its first member."""
    if dataset.driver == "VRT" and len(dataset.files) > 1:
        with suppress(RasterioError), rasterio.open(dataset.files[1]) as member:
            return bool(member.block_shapes[0][1] >= member.width > _SMALL_FILE_PX)
    return bool(dataset.block_shapes[0][1] >= dataset.width)


def _overviews(dataset: Any, path: str) -> tuple[int, ...]:
    if path.lower().endswith(".vrt"):  # GDAL serves reduced reads from the members' own overviews
        return tuple(f for f in (2, 4, 8, 16, 32) if f <= min(dataset.shape))
    # A JPEG's overviews are shortcuts in its decoder, which the same pixels in another format lack.
    return () if dataset.driver == "JPEG" or isinstance(dataset, WarpedVRT) else tuple(dataset.overviews(1))
