"""Time, memory and agreement between tile sizes of `landcover` and `landing`, on drone photos laid side by side."""

import argparse
import json
import tempfile
from itertools import cycle, product
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from measure import OVERLENS, timed
from rasterio.windows import Window
from scale import repeated

_PHOTOS_ACROSS = 8


def write_orthophoto(photos: Path, gsd: float, path: Path) -> float:
    """Write a GeoTIFF of photos of one size, and return its megapixels."""
    files = sorted(photos.glob("*.jpg"))
    with rasterio.open(files[0]) as first:
        rows, cols = first.shape
    layout = {"width": _PHOTOS_ACROSS * cols, "height": _PHOTOS_ACROSS * rows, "count": 3, "dtype": "uint8"}
    place = {"crs": "EPSG:32633", "transform": Affine(gsd, 0, 500_000, 0, -gsd, 5_000_000)}
    with rasterio.open(path, "w", tiled=True, compress="jpeg", photometric="ycbcr", **layout, **place) as output:
        for (row, col), file in zip(product(range(_PHOTOS_ACROSS), repeat=2), cycle(files), strict=False):
            with rasterio.open(file) as photo:
                output.write(photo.read(), window=Window(col * cols, row * rows, cols, rows))
    return _PHOTOS_ACROSS**2 * rows * cols / 1e6


def share_equal(first: Path, second: Path) -> float:
    with rasterio.Env(GDAL_CACHEMAX=64 << 20), rasterio.open(first) as a, rasterio.open(second) as b:
        equal = sum(np.count_nonzero(a.read(window=w) == b.read(window=w)) for _, w in a.block_windows(1))
        return equal / (a.width * a.height)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="Semantic Drone's dataset/images")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--megapixels", type=float, default=1000)
    parser.add_argument("--gsd", type=float, default=0.04, help="the orthophoto's pixel size")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copies = max(1, round(given.megapixels / write_orthophoto(given.photos, given.gsd, folder / "part.tif")))
        across = round(copies**0.5)
        megapixels = repeated(folder / "part.tif", across, -(-copies // across), folder / "scene.vrt")
        print(f"{megapixels:,.0f} MP at {given.gsd} m")
        command = (OVERLENS, "landcover", folder / "scene.vrt", "--model", given.model, "--json", "-o")
        print("Raster:", timed(*command, folder / "a.tif"))
        print("Raster with --tile 512:", timed(*command, folder / "b.tif", "--tile", 512))
        print("Landing:", timed(OVERLENS, "landing", folder / "a.tif", "--radius", 2, "-o", folder / "spots.gpkg"))
        run = timed(*command, folder / "cover.gpkg")
        print(f"Polygons: {run}, {json.loads(run.stdout)['polygons']:,} of them")
        print(f"Pixels equal between tile sizes: {share_equal(folder / 'a.tif', folder / 'b.tif'):.4%}")


if __name__ == "__main__":
    main()
