"""Open a scene's raster, whether it is a file, a URL or a STAC item."""

import warnings
from contextlib import ExitStack, nullcontext
from html import escape
from pathlib import Path
from typing import Any

import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning
from rasterio.vrt import WarpedVRT

from overlens.errors import ImageryError
from overlens.imagery.bands import COLOURS
from overlens.imagery.complaints import GDAL_ERRORS
from overlens.imagery.ground import WGS84
from overlens.imagery.remote import gdal_path, network_settings, open_url
from overlens.imagery.stac import find_item, forget_item
from overlens.limits import holds_recipe
from overlens.links import is_url, public_name, without_secrets

_RECIPE_SUFFIXES = (".xml", ".wms", ".mrf", ".gti")  # a folder is never searched for these
_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # listing the folder for every tile in it takes quadratic time
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # that shortcut reads a truncated file without an error
    "GDAL_NUM_THREADS": "1",  # VRTs and JPEG 2000 use threads unasked, and errors on those do not reach rasterio
    "GTIFF_IGNORE_READ_ERRORS": "NO",
}

# Images with no georeference are ordinary input here.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def gdal_settings() -> Any:
    in_force = rasterio.env.hasenv() and _SETTINGS.items() <= rasterio.env.getenv().items()
    return nullcontext() if in_force else rasterio.Env(**_SETTINGS)


def open_dataset(path: str, closing: ExitStack) -> Any:
    """Open a raster until `closing` closes. One placed only by GCPs or RPCs is warped onto a map grid."""
    try:
        with gdal_settings():
            dataset = open_raster(public_name(path))
            closing.callback(dataset.close)
            if dataset.transform.is_identity and (dataset.gcps[1] or dataset.rpcs):
                dataset = _on_a_map(dataset)
                closing.callback(dataset.close)
    except GDAL_ERRORS as error:
        if not is_url(path) and not Path(path).exists():
            raise ImageryError(f"{path} does not exist. Check the path.") from None
        cause = without_secrets(str(error))
        raise ImageryError(f"{path} cannot be opened as imagery: {cause} Give a raster that GDAL reads.") from None
    return dataset


def open_raster(path: str, **options: Any) -> Any:
    if not (item := find_item(path)):
        return _open_one(path, **options)
    try:
        if len(item.assets) == 1:
            return _open_one(item.assets[0], **options)
        stack = _stack(path, item.assets)
        with network_settings():
            return rasterio.open(stack, **options)
    except ImageryError:
        forget_item(path)
        raise


def rasters_of(path: str) -> tuple[str, ...]:
    """Return the files or URLs that hold a scene's pixels."""
    return item.assets if (item := find_item(path)) else (path,)


def is_remote(path: str) -> bool:
    return any(map(is_url, rasters_of(path)))


def is_vrt(path: str) -> bool:
    return (path.partition("?")[0] if is_url(path) else path).lower().endswith(".vrt")


def _on_a_map(dataset: Any) -> Any:
    return WarpedVRT(
        dataset,
        crs=dataset.gcps[1] or WGS84,
        resampling=Resampling.bilinear,
        add_alpha=ColorInterp.alpha not in dataset.colorinterp and dataset.nodata is None,
        # GDAL would lay the scene at sea level, far from its place if the ground is high.
        **({} if dataset.gcps[1] else {"RPC_HEIGHT": dataset.rpcs.height_off}),
    )


def _open_one(path: str, **options: Any) -> Any:
    if is_url(path):
        return open_url(path, **options)
    if Path(path).suffix.lower() not in _RECIPE_SUFFIXES and holds_recipe(Path(path)):
        raise ImageryError(f"{path} holds instructions for GDAL, which its name hides. Give the imagery itself.")
    return rasterio.open(path, **options)


def _stack(name: str, assets: tuple[str, ...]) -> str:
    """Return a VRT of three rasters as red, green and blue."""
    grids, bands, mask = [], "", ""
    for number, (colour, asset) in enumerate(zip(COLOURS, assets, strict=True), 1):
        with _open_one(asset) as file:
            grids.append((file.shape, file.transform, file.crs))
            nodata = "" if file.nodata is None else f"<NoDataValue>{file.nodata}</NoDataValue>"
            bands += (
                f'<VRTRasterBand band="{number}" dataType="{typename_fwd[dtype_rev[file.dtypes[0]]]}">'
                f"<Description>{colour}</Description>{nodata}{_member(asset, '1')}</VRTRasterBand>"
            )
            if MaskFlags.per_dataset in file.mask_flag_enums[0]:
                mask = f'<MaskBand><VRTRasterBand dataType="Byte">{_member(asset, "mask,1")}</VRTRasterBand></MaskBand>'
    if not grids[0] == grids[1] == grids[2]:
        raise ImageryError(f"{name} has its red, green and blue on different grids. Warp them into one file.")
    (height, width), transform, crs = grids[0]
    return (
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}"><SRS>{escape(crs.to_wkt()) if crs else ""}</SRS>'
        f"<GeoTransform>{','.join(map(repr, transform.to_gdal()))}</GeoTransform>{bands}{mask}</VRTDataset>"
    )


def _member(asset: str, band: str) -> str:
    path = escape(gdal_path(asset) if is_url(asset) else asset)
    return f"<SimpleSource><SourceFilename>{path}</SourceFilename><SourceBand>{band}</SourceBand></SimpleSource>"
