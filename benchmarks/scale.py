"""Time and memory on Namie repeated to many times its size, against the bare network's rate."""

import json
import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import rasterio
from measure import OVERLENS, arguments, timed

from overlens.engine.workers import core_count
from overlens.models.dense import Model

_OUTPUTS = {"buildings": "out.gpkg", "landcover": "out.tif"}


def repeated(scene: Path, across: int, down: int, path: Path) -> float:
    """Write a VRT of the scene and its mask, repeated, and return its megapixels."""
    with rasterio.open(scene) as file:
        width, height, crs, transform = file.width, file.height, file.crs.to_wkt(), file.transform

    def band(number: object, attributes: str = "") -> str:
        size = f'xSize="{width}" ySize="{height}"'
        copies = "".join(
            f"<SimpleSource><SourceFilename>{escape(str(scene.resolve()))}</SourceFilename>"
            f'<SourceBand>{number}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{col * width}" yOff="{row * height}" {size}/></SimpleSource>'
            for row, col in np.ndindex(down, across)
        )
        return f'<VRTRasterBand dataType="Byte" {attributes}>{copies}</VRTRasterBand>'

    bands = "".join(band(number, f'band="{number}"') for number in (1, 2, 3))
    path.write_text(
        f'<VRTDataset rasterXSize="{across * width}" rasterYSize="{down * height}"><SRS>{escape(crs)}</SRS>'
        f"<GeoTransform>{','.join(map(str, transform.to_gdal()))}</GeoTransform>"
        f"{bands}<MaskBand>{band('mask,1')}</MaskBand></VRTDataset>"
    )
    return across * down * width * height / 1e6


def bare_rate(side: int) -> float:
    """Return the megapixels a second of the network alone, with one call running on each core."""
    model, batch = Model("starter"), np.random.default_rng(0).standard_normal((1, 3, side, side), dtype=np.float32)
    calls = core_count() * round(30e6 / side**2)
    with ThreadPoolExecutor(core_count()) as pool:
        list(pool.map(model.run, [batch] * 2 * core_count()))
        started = time.perf_counter()
        for _ in pool.map(lambda _: model.run(batch).shape, range(calls)):
            pass
    return calls * side**2 / 1e6 / (time.perf_counter() - started)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[110, 220, 1000], help="the sizes, roughly")
    parser.add_argument("--task", choices=list(_OUTPUTS), default="buildings")
    parser.add_argument("--scene", type=Path, help="in place of Namie")
    parser.add_argument("--gsd", default="0.04", help="for land cover, whose starter is for drones; finer is faster")
    given = parser.parse_args()
    tile = given.scene or given.data / "scenes" / "namie.tif"
    rates = {}
    with tempfile.TemporaryDirectory() as name:
        options = ["--gsd", given.gsd] if given.task == "landcover" else []
        scene, output = Path(name, "large.vrt"), Path(name, _OUTPUTS[given.task])
        for wanted in given.megapixels:
            copies = max(1, wanted / repeated(tile, 1, 1, scene))
            across = math.ceil(math.sqrt(copies))
            megapixels = repeated(tile, across, max(1, round(copies / across)), scene)
            run = timed(OVERLENS, given.task, scene, *options, "-o", output, "--overwrite", "--json")
            summary = json.loads(run.stdout)
            rates[megapixels] = summary["megapixels"] / run.seconds
            found = f", {summary['buildings']:,} buildings" if "buildings" in summary else ""
            print(f"{megapixels:,.0f} MP: {run}, {1000 * run.seconds / megapixels:.1f} s for each 1,000 MP{found}")
    if given.task != "buildings":
        return
    # Last, because a child's peak memory starts from that of this process.
    bare = {side: bare_rate(side) for side in (512, 1024)}
    print("Bare network:", ", ".join(f"{rate:.1f} MP/s at {side} px" for side, rate in bare.items()))
    for megapixels, rate in rates.items():
        print(f"{megapixels:,.0f} MP: {rate:.1f} valid MP/s, {rate / max(bare.values()):.0%} of the best bare rate")


if __name__ == "__main__":
    main()
