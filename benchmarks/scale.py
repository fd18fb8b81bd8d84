"""Time and memory on Namie repeated to many times its size, against the bare network's rate."""

import json
import math
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import rasterio
from measure import OVERLENS, arguments, timed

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


def main() -> None:
    from timing.networks import bare_rate  # the scripts that borrow `repeated` need none of it

    parser = arguments(__doc__)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[110, 220, 1000], help="the sizes, roughly")
    parser.add_argument("--task", choices=list(_OUTPUTS), default="buildings")
    parser.add_argument("--scene", type=Path, help="in place of Namie")
    parser.add_argument("--gsd", default="0.04", help="for land cover, whose starter is for drones; finer is faster")
    given = parser.parse_args()
    tile = given.scene or given.data / "scenes" / "namie.tif"
    with tempfile.TemporaryDirectory() as name:
        options = ["--gsd", given.gsd] if given.task == "landcover" else []
        scene, output = Path(name, "large.vrt"), Path(name, _OUTPUTS[given.task])
        for wanted in given.megapixels:
            copies = max(1, wanted / repeated(tile, 1, 1, scene))
            across = math.ceil(math.sqrt(copies))
            megapixels = repeated(tile, across, max(1, round(copies / across)), scene)
            run = timed(OVERLENS, given.task, scene, *options, "-o", output, "--overwrite", "--json")
            summary = json.loads(run.stdout)
            rate = summary["megapixels"] / run.seconds
            found = f", {summary['buildings']:,} buildings" if "buildings" in summary else ""
            print(f"{megapixels:,.0f} MP: {run}, {1000 * run.seconds / megapixels:.1f} s for each 1,000 MP{found}")
            print(f"  {rate:.1f} valid MP a second, {rate / bare_rate(given.task):.0%} of the bare network's rate")


if __name__ == "__main__":
    main()
