"""How many footprints stay the same when Namie is saved another way, or run with another tile."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from measure import arguments
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

import overlens
from overlens.arrays import Shapes
from overlens.imagery.ground import reproject
from overlens.labels.vectors import read_vectors
from overlens.scoring.matching import count_matches, match


def savings(scene: Path, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield the scene saved in several ways, none of them with overviews."""
    with rasterio.open(scene) as file:
        rgb, mask, transform, crs = file.read(), file.dataset_mask(), file.transform, file.crs

    def save(name: str, pixels: Any, transform: Affine = transform, valid: Any = None, **options: Any) -> Path:
        shape = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
        with rasterio.open(
            folder / name, "w", dtype=pixels.dtype, crs=crs, transform=transform, **shape, **options
        ) as file:
            file.write(pixels)
            if valid is not None:
                file.write_mask(valid)
        return folder / name

    rgba = np.vstack([rgb, mask[None]])
    yield "striped RGB with a mask", save("copy.tif", rgb, valid=mask)
    yield "RGBA", save("rgba.tif", rgba, alpha="yes")
    yield "south-up", save("copy.tif", rgba[:, ::-1], transform @ Affine(1, 0, 0, 0, -1, len(mask)), alpha="yes")
    yield "16-bit", save("copy.tif", (rgb.astype(np.uint16) * 7 + 100) * (mask > 0), nodata=0)
    yield "float", save("copy.tif", np.where(mask, rgb / np.float32(255), np.float32("nan")), nodata=np.nan)
    for name, target in (("UTM", "EPSG:32654"), ("degrees", "EPSG:4326")):
        with (
            rasterio.open(folder / "rgba.tif") as file,
            WarpedVRT(file, crs=target, resampling=Resampling.bilinear) as warped,
        ):
            rasterio.shutil.copy(warped, folder / "copy.tif", driver="GTiff", tiled=True)
        yield name, folder / "copy.tif"


def agreement(first: Shapes, second: Shapes, iou: float) -> str:
    return f"{count_matches(match(first, second, np.ones(len(second)), iou), len(first)).f1:.2%}"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", default="starter")
    options = parser.parse_args()
    namie = options.data / "scenes" / "namie.tif"
    with tempfile.TemporaryDirectory() as name:

        def footprints(scene: Path, tile: int | None = None) -> Shapes:
            overlens.buildings(scene, Path(name, "out.gpkg"), model=options.model, tile=tile, overwrite=True)
            found = read_vectors(Path(name, "out.gpkg"))
            return reproject(found.shapes, found.crs, "EPSG:3857")

        print("--tile 512 and 1536, at IoU 0.9:", agreement(footprints(namie, 512), footprints(namie, 1536), 0.9))
        original, plain = footprints(namie), None
        for saving, scene in savings(namie, Path(name)):
            found = footprints(scene)
            plain = found if plain is None else plain
            with_copy, with_cog = (agreement(reference, found, 0.5) for reference in (plain, original))
            print(f"{saving}: {with_copy} with the striped copy, {with_cog} with the COG")


if __name__ == "__main__":
    main()
