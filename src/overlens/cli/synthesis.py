"""The command that makes synthetic images, and the options that `train` shares with it."""

from pathlib import Path
from typing import Annotated

from typer import Option

import overlens
from overlens.cli import summaries
from overlens.cli.forwarding import forward
from overlens.cli.options import (
    Aoi,
    Bands,
    ClassColumn,
    Complete,
    Data,
    Gsd,
    Json,
    Layer,
    ObjectSize,
    Overwrite,
    Workers,
)

BACKGROUNDS = Option(metavar="DIR", help="Images, or a scene, of the ground to put objects on. Repeatable.")
METHOD = Option(metavar="NAME", help="How to put them there: auto, matte, paste, poisson, gp-gan or render.")
Mesh = Annotated[
    list[str] | None, Option(metavar="[CLASS=]MODEL", help="What to render: turbine, pylon or an OBJ file. Repeatable.")
]
Blender = Annotated[str | None, Option(metavar="M", help="For gp-gan, a model from `train blender`.")]
Screen = Annotated[str | None, Option(metavar="M", help="A detector that rejects backgrounds with objects, or: none.")]
BackgroundGsd = Annotated[float | None, Option(metavar="METRES", help="The backgrounds' pixel size, if they lack one.")]


def synth(
    data: Data,
    backgrounds: Annotated[list[str], BACKGROUNDS],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")],
    count: Annotated[int, Option(metavar="N", help="How many images to make.")],
    method: Annotated[str, METHOD] = "auto",
    seed: Annotated[int, Option(help="The same seed gives the same images.")] = 0,
    mesh: Mesh = None,
    blender: Blender = None,
    screen: Screen = None,
    size: Annotated[int | None, Option(metavar="PIXELS", help="Cut larger backgrounds to about this side.")] = None,
    gsd: Gsd = None,
    background_gsd: BackgroundGsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    aoi: Aoi = None,
    complete: Complete = False,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Make training images by putting labelled objects on new ground."""
    forward(locals(), overlens.synth, summaries.synth)
