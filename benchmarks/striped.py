"""Time and memory of `overlens buildings` on one scene, stored in deflated strips and in deflated tiles."""

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from measure import OVERLENS, arguments, timed
from rasterio.windows import Window

_PATCH_PX = 1024
_LAYOUTS = {"tiled": {"tiled": True, "blockxsize": 512, "blockysize": 512}, "striped": {}}


def write_scene(patch: np.ndarray, path: Path, width: int, height: int, gsd: float, layout: str) -> None:
    """Repeat a patch. Each copy in a row starts further down, or deflate would find a strip repeating itself."""
    row = np.concatenate([np.roll(patch, -left // 31, axis=1) for left in range(0, width, _PATCH_PX)], axis=2)
    place = {"crs": "EPSG:32654", "transform": Affine(gsd, 0, 500_000, 0, -gsd, 4_150_000)}
    storage = {"compress": "deflate", "zlevel": 1, "num_threads": "all_cpus", "bigtiff": "yes", **_LAYOUTS[layout]}
    with (
        rasterio.Env(GDAL_CACHEMAX=32 << 20),
        rasterio.open(path, "w", "GTiff", width, height, 3, dtype="uint8", **place, **storage) as file,
    ):
        for top in range(0, height, 512):
            rows = row[:, top % _PATCH_PX :, :width][:, : min(512, height - top)]
            file.write(rows, window=Window(0, top, width, rows.shape[1]))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(32_000, 31_250), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--gsd", type=float, nargs="+", default=[0.237], help="metres; the finer, the more decoding")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with rasterio.open(options.data / "scenes" / "namie.tif") as file:
        patch = file.read((1, 2, 3), window=Window(file.width // 2, file.height // 2, _PATCH_PX, _PATCH_PX))

    with tempfile.TemporaryDirectory() as name:
        scene, output = Path(name, "scene.tif"), Path(name, "out.gpkg")
        command = (OVERLENS, "buildings", scene, "-o", output, "--overwrite", "--json", "--workers", options.workers)
        seconds = {}
        for layout in _LAYOUTS:
            with ProcessPoolExecutor(1) as pool:  # a command's peak memory starts from that of this process
                pool.submit(write_scene, patch, scene, *options.size, options.gsd[0], layout).result()
            for gsd in options.gsd:
                run = timed(*command, "--gsd", gsd)
                seconds[layout, gsd] = run.seconds
                print(f"{layout} at {gsd} m: {run}, {json.loads(run.stdout)['buildings']:,} buildings", flush=True)
    for gsd in options.gsd:
        print(f"At {gsd} m, strips take {seconds['striped', gsd] / seconds['tiled', gsd]:.2f} times as long as tiles.")


if __name__ == "__main__":
    main()
