"""The commands that measure models and submissions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overlens
from overlens.cli import scores
from overlens.cli.forwarding import forward
from overlens.cli.options import (
    Aoi,
    Bands,
    ClassColumn,
    Classes,
    Cluster,
    Complete,
    Data,
    Device,
    Dsm,
    Fine,
    Flips,
    Gsd,
    Hierarchy,
    Json,
    Layer,
    Localiser,
    Look,
    ObjectSize,
    Overwrite,
    SecondLook,
    Tile,
    Workers,
)
from overlens.cli.terminal import show


def evaluate(
    model: Annotated[
        str, Argument(help="A model file, a file of footprints, or a starter: buildings, damage, objects, landcover.")
    ],
    data: Data,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write a page with pictures.")] = None,
    against: Annotated[list[str] | None, Option(metavar="M", help="Compare with this model. Repeatable.")] = None,
    views: Annotated[str, Option(metavar="WHICH", help="Of xBD, the images: before, after or both.")] = "before",
    look: Look = None,
    flips: Flips = False,
    fine: Fine = False,
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    hierarchy: Hierarchy = None,
    classes: Classes = None,
    dsm: Dsm = None,
    second_look: SecondLook = None,
    localiser: Localiser = "starter",
    aoi: Aoi = None,
    complete: Complete = False,
    tile: Tile = None,
    workers: Workers = None,
    device: Device = "auto",
    cluster: Cluster = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Measure a model on labelled data."""
    forward(locals(), overlens.evaluate, scores.evaluate)


def score(
    challenge: Annotated[str, Argument(help="Whose rules to score by: spacenet, xview2, xview, dota or coco.")],
    truth: Annotated[Path, Argument(help="The challenge's truth file, or folder.")],
    predictions: Annotated[list[Path], Argument(help="A submission, or for SpaceNet several to compare.")],
    min_area: Annotated[float, Option(metavar="PIXELS", help="Leave out SpaceNet's polygons under this area.")] = 20,
    masks: Annotated[bool, Option("--masks", help="Score COCO's masks, where there are boxes too.")] = False,
    max_detections: Annotated[int, Option(metavar="N", help="COCO's limit for each image and class.")] = 100,
    analyse: Annotated[bool, Option("--analyse", help="Break SpaceNet's F1 down by angle, area and more.")] = False,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write that analysis as a page.")] = None,
    gsd: Annotated[float | None, Option(metavar="METRES", help="The pixel size, for recall by area.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Score a submission as a challenge's own scorer does."""
    summary = overlens.score(
        challenge,
        truth,
        predictions,
        min_area=min_area,
        masks=masks,
        max_detections=max_detections,
        analyse=analyse,
        report=report,
        gsd=gsd,
        overwrite=overwrite,
    )
    show(summary, scores.score, as_json=json)
