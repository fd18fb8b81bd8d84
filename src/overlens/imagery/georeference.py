"""Find where a raster lies."""

from pathlib import Path
from typing import Any

import pyproj
import rasterio
from affine import Affine
from rasterio.vrt import WarpedVRT

from overlens.errors import ImageryError
from overlens.imagery.ground import keeping_together
from overlens.imagery.tile_names import WEB_MERCATOR, tile_transform
from overlens.limits import read_settings


def find_georeference(dataset: Any, path: str) -> tuple[Affine, str | None, str | None]:
    """Return the transform, the CRS, and what told them."""
    transform = dataset.transform
    if transform.is_degenerate or not all(abs(number) < float("inf") for number in transform[:6]):
        raise ImageryError(f"{path} has a geotransform with a pixel size of zero or NaN. Georeference it again.")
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
        # GDAL's own parser would take a path or a URL in the file as the place to get the CRS from.
        return str(rasterio.CRS.from_wkt(pyproj.CRS(read_settings(prj).strip()).to_wkt()).to_wkt())
    except (ValueError, pyproj.exceptions.CRSError) as error:
        raise ImageryError(f"{prj} does not hold a CRS: {error} Correct it or remove it.") from error
