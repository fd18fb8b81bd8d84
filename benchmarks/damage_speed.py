"""Time `overlens damage` with footprints given, on xBD's test pairs laid side by side, up to a million buildings."""

import json
import math
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from measure import OVERLENS, arguments, timed

from overlens.labels.folder_formats.xbd import XbdImage, xbd_images
from overlens.labels.output import Features, VectorOutput
from overlens.models.classifier import Classifier

CRS, TILE, GSD = "EPSG:32619", 1024, 0.5
CORNER = (200_000, 2_100_000)


def write_scene(images: list[XbdImage], across: int, path: Path) -> Path:
    """Write each image once as a tiled JPEG GeoTIFF, and a VRT that repeats them on a square of `across` tiles."""
    layout = {
        "width": TILE,
        "height": TILE,
        "count": 3,
        "dtype": "uint8",
        "tiled": True,
        "compress": "jpeg",
        "photometric": "ycbcr",
    }
    files = [path.with_name(f"{path.stem}{number}.tif") for number in range(len(images))]
    for image, file in zip(images, files, strict=True):
        with rasterio.open(file, "w", jpeg_quality=92, **layout) as tiff:
            tiff.write(cv2.imread(image.mosaic.sources[0].path, cv2.IMREAD_COLOR_RGB).transpose(2, 0, 1))
    size = f'xSize="{TILE}" ySize="{TILE}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{files[i % len(files)]}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{i % across * TILE}" yOff="{i // across * TILE}" {size}/>'
            "</SimpleSource>"
            for i in range(across**2)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = f"<SRS>{CRS}</SRS><GeoTransform>{CORNER[0]},{GSD},0,{CORNER[1]},0,{-GSD}</GeoTransform>"
    path.write_text(
        f'<VRTDataset rasterXSize="{across * TILE}" rasterYSize="{across * TILE}">{place}{bands}</VRTDataset>'
    )
    return path


def write_footprints(images: list[XbdImage], across: int, path: Path) -> Path:
    def batches():
        for i in range(across**2):
            place = Affine(GSD, 0, CORNER[0], 0, -GSD, CORNER[1]) @ Affine.translation(
                i % across * TILE, i // across * TILE
            )
            shapes = shapely.transform(
                images[i % len(images)].shapes, lambda p, place=place: np.column_stack(place @ tuple(p.T))
            )
            yield Features(shapes, {"name": [f"way/{i}-{n}" for n in range(len(shapes))]})

    VectorOutput(path, overwrite=True).write(batches(), {"name": "string"}, CRS)
    return path


def bare_rate() -> float:
    """Return the buildings a second that the network alone grades on two cores."""
    model = Classifier("starter", "damage")
    side = model.card.framing.side
    started = time.perf_counter()
    model(np.zeros((500, side, side, 7), dtype=np.uint8))
    return 2 * 500 / (time.perf_counter() - started)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--buildings", type=int, nargs="+", default=[50, 5_000, 50_000])
    parser.add_argument("--densest", type=int, help="use only this many of the pairs, those with the most buildings")
    options = parser.parse_args()
    images = list(xbd_images(options.data / "xbd" / "test", None, None))
    after = [image for image in images if image.after]
    after = sorted(after, key=lambda image: -len(image.shapes))[: options.densest] if options.densest else after
    before = [next(i for i in images if i.place == image.place and not i.after) for image in after]
    print(f"the network alone: {bare_rate():.0f} buildings a second")
    for wanted in options.buildings:
        across = math.ceil(math.sqrt(wanted / np.mean([len(image.shapes) for image in after])))
        with tempfile.TemporaryDirectory() as name:
            pre, post = (
                write_scene(side, across, Path(name, f"{stem}.vrt"))
                for stem, side in (("pre", before), ("post", after))
            )
            footprints = write_footprints(after, across, Path(name, "footprints.gpkg"))
            inputs = ("--pre", pre, "--post", post, "--footprints", footprints)
            timing = timed(OVERLENS, "damage", *inputs, "-o", Path(name, "out.gpkg"), "--json")
        count = json.loads(timing.stdout)["buildings"]
        print(
            f"{count:,} buildings on {across**2 * 1.049:,.0f} MP: {timing}, {count / timing.seconds:.0f} a second",
            flush=True,
        )


if __name__ == "__main__":
    main()
