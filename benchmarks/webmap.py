"""The web map on Namie repeated to 1,000 MP, under a million generated footprints. Needs Linux and Chromium."""

import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx
import numpy as np
import rasterio
from measure import arguments
from playwright.sync_api import Page, sync_playwright
from scale import repeated
from viewing import only_layer, viewing, write_graded

from overlens.app.tiling import TILE_PX, window_over

_DRAWN = """async (source) => {
    const { maps } = await import("/js/map.js");
    const ready = () => maps[0]?.getSource(source) && maps[0].isSourceLoaded(source);
    // A source with no tiles yet counts as loaded, so a frame must have asked for them.
    for (let frames = 0; frames < 2; frames = ready() ? frames + 1 : 0) {
        await new Promise((done) => setTimeout(done, 30));
        if (ready()) await (maps[0].triggerRepaint(), maps[0].once("render"));
    }
}"""


def processor_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def first_map(page: Page, client: httpx.Client, started: float, pid: int) -> None:
    print(f"The server answers after {time.perf_counter() - started:.1f} s")
    page.goto(str(client.base_url))
    page.wait_for_selector(".stage canvas", timeout=600_000)
    for name, source in (("Imagery", "after"), ("Footprints", "result")):
        page.evaluate(_DRAWN, source)
        seconds = time.perf_counter() - started
        print(f"{name} on screen after {seconds:.1f} s; the server has used {processor_seconds(pid):.1f} CPU s")


def tile_times(client: httpx.Client, bounds: tuple[float, ...], dives: int, pid: int) -> None:
    """Zoom from the whole scene to its own pixels at random places, asking for each tile once."""
    place, layer, _ = only_layer(client)
    sharpest = client.get(place).json()["sides"]["after"]["zoom"]
    widest = max(zoom for zoom in range(sharpest) if max(window_over(bounds, zoom).shape) <= TILE_PX)
    points = np.random.default_rng(0).uniform(bounds[:2], bounds[2:], (dives, 2))
    corners = ((zoom, window_over((*point, *point), zoom)) for point in points for zoom in range(widest, sharpest + 1))
    tiles = dict.fromkeys(f"{zoom}/{at.left // TILE_PX}/{at.top // TILE_PX}" for zoom, at in corners)
    for kind, url in (("imagery", f"{place}/imagery/after"), ("footprint", f"{layer}/tiles")):
        times = defaultdict(list)
        for tile in tiles:
            started, used = time.perf_counter(), processor_seconds(pid)
            client.get(f"{url}/{tile}").raise_for_status()
            times["wall"].append(time.perf_counter() - started)
            times["CPU"].append(processor_seconds(pid) - used)
        for clock, seconds in times.items():
            half, most, worst = np.percentile(seconds, (50, 95, 100)) * 1000
            print(
                f"{len(tiles)} {kind} tiles, {clock}: median {half:.0f} ms, 95% {most:.0f} ms, longest {worst:.0f} ms"
            )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--size", type=float, default=1, help="the share of the full size")
    options = parser.parse_args()
    across, count = max(1, round(3 * options.size**0.5)), round(1e6 * options.size)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scene, layer = Path(name, "large.vrt"), Path(name, "graded.gpkg")
        megapixels = repeated(options.data / "scenes" / "namie.tif", across, 2 * across, scene)
        with rasterio.open(scene) as file:
            bounds = tuple(file.bounds)
            write_graded(layer, count, bounds, file.crs.to_wkt())
        print(f"{megapixels:,.0f} MP and {count:,} footprints")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": 1366, "height": 768}, reduced_motion="reduce")
        started = time.perf_counter()
        with viewing(Path(name), scene, layer) as (server, client):
            first_map(page, client, started, server.pid)
            browser.close()
            tile_times(client, bounds, max(10, round(30 * options.size)), server.pid)
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]
            print(f"The server's peak memory: {int(peak) / 1024:.0f} MB")


if __name__ == "__main__":
    main()
