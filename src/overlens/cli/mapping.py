"""The commands that turn imagery into layers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overlens
from overlens.cli import summaries
from overlens.cli.forwarding import forward
from overlens.cli.options import (
    Aoi,
    Bands,
    Cluster,
    Device,
    Dsm,
    Embeddings,
    Fine,
    Flips,
    Gsd,
    Hierarchy,
    Json,
    Layer,
    Localiser,
    Look,
    Mask,
    Output,
    Overwrite,
    Scenes,
    SecondLook,
    Tile,
    Workers,
)

MinScore = Annotated[float | None, Option(metavar="S", help="From 0 to 1. By default the model's own.")]


def buildings(
    scenes: Scenes,
    output: Output,
    model: Annotated[list[str] | None, Option(metavar="M", help="A model file. Repeat for an ensemble.")] = None,
    flips: Flips = False,
    fine: Fine = False,
    min_score: MinScore = None,
    outlines: Annotated[str, Option(metavar="KIND", help="regular (squared) or plain.")] = "regular",
    existing: Annotated[
        Path | None, Option(metavar="FILE[:LAYER]", help="Your map, to mark buildings as new, matched or missing.")
    ] = None,
    spacenet: Annotated[Path | None, Option(metavar="F.csv", help="Also write SpaceNet's submission.")] = None,
    look: Look = None,
    gsd: Gsd = None,
    bands: Bands = None,
    dsm: Dsm = None,
    aoi: Aoi = None,
    layer: Layer = None,
    tile: Tile = None,
    workers: Workers = None,
    device: Device = "auto",
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find building footprints."""
    forward(locals() | {"model": model or "starter"}, overlens.buildings, summaries.buildings)


def damage(
    post: Annotated[list[str], Option(metavar="SCENE", help="Imagery from after: a file or a folder. Repeatable.")],
    output: Output,
    pre: Annotated[list[str] | None, Option(metavar="SCENE", help="Imagery from before. Repeatable.")] = None,
    footprints: Annotated[Path | None, Option(metavar="FILE", help="The buildings. By default they are found.")] = None,
    model: Annotated[str, Option(metavar="M", help="A damage model.")] = "starter",
    localiser: Localiser = "starter",
    mask: Mask = None,
    zones: Annotated[Path | None, Option(metavar="FILE[:LAYER]", help="Districts to count the grades in.")] = None,
    zone_column: Annotated[str | None, Option(metavar="NAME", help="The column that names the districts.")] = None,
    picture: Annotated[Path | None, Option(metavar="F.png", help="Also draw the grades on the imagery.")] = None,
    xview2: Annotated[Path | None, Option(metavar="FOLDER", help="Also write xView2's submission masks.")] = None,
    align: Annotated[bool, Option(help="Correct shifts between the images and the footprints.")] = True,
    embeddings: Embeddings = False,
    gsd: Gsd = None,
    bands: Bands = None,
    pre_bands: Annotated[str | None, Option(metavar="R,G,B", help="The before-image's bands, if they differ.")] = None,
    aoi: Aoi = None,
    layer: Layer = None,
    tile: Tile = None,
    workers: Workers = None,
    device: Device = "auto",
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Grade the damage to each building."""
    forward(locals() | {"pre": pre or None}, overlens.damage, summaries.damage)


def objects(
    scenes: Scenes,
    output: Output,
    model: Annotated[str, Option(metavar="M", help="A detector. The starter finds wind turbines.")] = "starter",
    min_score: MinScore = None,
    second_look: SecondLook = None,
    hierarchy: Hierarchy = None,
    xview: Annotated[Path | None, Option(metavar="FOLDER", help="Also write xView's submission.")] = None,
    dota: Annotated[Path | None, Option(metavar="FOLDER", help="Also write DOTA's submission.")] = None,
    coco: Annotated[Path | None, Option(metavar="F.json", help="Also write COCO's results.")] = None,
    coco_ids: Annotated[Path | None, Option(metavar="F.json", help="The COCO file that numbers the images.")] = None,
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
    """Put boxes around objects."""
    forward(locals(), overlens.objects, summaries.objects)


def classify(
    scenes: Scenes,
    output: Output,
    sites: Annotated[Path, Option(metavar="FILE", help="The polygons to name.")],
    model: Annotated[str, Option(metavar="M", help="A model from `overlens train classify`.")],
    mask: Mask = None,
    embeddings: Embeddings = False,
    gsd: Gsd = None,
    bands: Bands = None,
    aoi: Aoi = None,
    layer: Layer = None,
    workers: Workers = None,
    device: Device = "auto",
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Say what kind of site each polygon is."""
    forward(locals(), overlens.classify, summaries.classify)


def demo(
    scene: Annotated[str | None, Argument(help="Your own imagery, in place of the rendered town.")] = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")] = Path("overlens-demo"),
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find the buildings in a rendered town, and score them."""
    forward(locals(), overlens.demo, summaries.demo)
