"""The commands `landcover` and `landing`, and their summaries in words."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overlens
from overlens.cli.forwarding import forward
from overlens.cli.layout import Summary, table
from overlens.cli.options import (
    Aoi,
    Bands,
    Cluster,
    Device,
    Dsm,
    Gsd,
    Json,
    Layer,
    Output,
    Overwrite,
    Scenes,
    Tile,
    Workers,
)


def landcover(
    scenes: Scenes,
    output: Annotated[Path, Option("--output", "-o", help="A .tif, a folder for several scenes, or a vector file.")],
    model: Annotated[str, Option(metavar="M", help="A land-cover model.")] = "starter",
    confidence: Annotated[bool, Option(help="Write the confidence beside each raster. `landing` needs it.")] = True,
    dsm: Dsm = None,
    gsd: Gsd = None,
    bands: Bands = None,
    aoi: Aoi = None,
    layer: Layer = None,
    tile: Tile = None,
    workers: Workers = None,
    device: Device = "auto",
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Name every pixel: roof, paving, grass, tree, water, car."""
    forward(locals(), overlens.landcover, landcover_in_words)


def landing(
    cover: Annotated[Path, Argument(help="A raster from `overlens landcover`.")],
    output: Output,
    radius: Annotated[float, Option(metavar="METRES", help="How far around its centre a spot must be clear.")],
    count: Annotated[int, Option(metavar="N", help="The most spots to give.")] = 20,
    clear: Annotated[str | None, Option(metavar="A,B", help="The classes to land on. By default firm ground.")] = None,
    avoid: Annotated[str | None, Option(metavar="A,B", help="The classes to keep far from.")] = None,
    min_confidence: Annotated[float, Option(metavar="0..1", help="A less certain pixel is not clear.")] = 0.7,
    dsm: Dsm = None,
    max_slope: Annotated[float, Option(metavar="DEGREES", help="With --dsm, steeper ground is not clear.")] = 10,
    gsd: Gsd = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find clear spots for a drone to land on, far from people, vehicles, water and obstacles."""
    forward(locals() | {"clear": _names(clear), "avoid": _names(avoid)}, overlens.landing, landing_in_words)


def _names(text: str | None) -> list[str] | None:
    return text.split(",") if text else None


def landcover_in_words(summary: Summary) -> str:
    what = f"{len(summary['rasters']):,} raster(s)" if summary["rasters"] else f"{summary['polygons']:,} polygon(s)"
    present = sorted((pair for pair in summary["classes"].items() if pair[1]["pixels"]), key=lambda p: -p[1]["share"])
    measured = "area_m2" in present[0][1]
    rows = [[name, f"{c['area_m2']:,.1f}" if measured else c["pixels"], f"{c['share']:.1%}"] for name, c in present]
    wrote = "Wrote {0} to {output} in {seconds:.1f} s.".format(what, **summary)
    return "\n".join([wrote, *table(["", "square metres" if measured else "pixels", "share"], rows)])


def landing_in_words(summary: Summary) -> str:
    lines = ["Wrote {spots:,} spot(s) of radius {radius:g} m to {output} in {seconds:.1f} s.".format(**summary)]
    if best := summary["best"]:
        place = " at {latitude:.6f}, {longitude:.6f}".format(**best) if "latitude" in best else ""
        least = "at least " if best["hazard_m"] >= round(summary["reach_m"], 2) else ""
        lines.append(f"The best is on {best['class']}{place}, {least}{best['hazard_m']:.1f} m from any hazard in view.")
    else:
        lines.append(f"No circle of that size lies wholly and surely on {', '.join(summary['clear'])}.")
    return "\n".join(lines)
