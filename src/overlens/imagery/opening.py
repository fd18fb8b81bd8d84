"""Open a scene's raster, whether it is a file, a URL or a STAC item."""

from contextlib import closing
from html import escape
from pathlib import Path
from typing import Any

import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags

from overlens.errors import ImageryError
from overlens.imagery.bands import COLOURS
from overlens.imagery.remote import forget, gdal_path, network_settings, open_url
from overlens.imagery.stac import find_item, forget_item
from overlens.limits import holds_recipe
from overlens.links import is_url

_RECIPE_SUFFIXES = (".xml", ".wms", ".mrf", ".gti")  # a folder is never searched for these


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


def start_afresh(path: str) -> None:
    """Drop what was fetched of a scene, since some of it may have been cut short."""
    for url in filter(is_url, rasters_of(path)):
        forget(url)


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
        with closing(_open_one(asset)) as file:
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
    return (
        f'<SimpleSource><SourceFilename shared="0">{path}</SourceFilename>'
        f"<SourceBand>{band}</SourceBand></SimpleSource>"
    )
