"""The commands that make one model file from another."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overlens
from overlens.cli import summaries
from overlens.cli.forwarding import forward
from overlens.cli.options import (
    Aoi,
    Bands,
    ClassColumn,
    Classes,
    Complete,
    Data,
    Dsm,
    Gsd,
    Json,
    Layer,
    ObjectSize,
    Overwrite,
    Workers,
)
from overlens.cli.terminal import show


def quantise(
    model: Annotated[str, Argument(help="A model file, or a starter.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    classes: Classes = None,
    dsm: Dsm = None,
    aoi: Aoi = None,
    complete: Complete = False,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write an int8 copy of a model, if that costs under one point on the data."""
    forward(locals(), overlens.quantise, summaries.quantise)


def wrap(
    model: Annotated[Path, Argument(help="A YOLO detector, exported to ONNX.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    classes: Annotated[str | None, Option(metavar="A,B,C", help="Its classes in order, if it lacks them.")] = None,
    gsd: Annotated[float | None, Option(metavar="METRES", help="The pixel size that it was trained at.")] = None,
    layout: Annotated[str | None, Option(metavar="NAME", help="Such as yolov8, if the file is ambiguous.")] = None,
    licence: Annotated[str | None, Option(metavar="TEXT", help="The model's licence.")] = None,
    min_score: Annotated[float, Option(metavar="S", help="The threshold to store.")] = 0.25,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Give a YOLO model a card, so that overlens can run it."""
    names = [name.strip() for name in classes.split(",") if name.strip()] if classes else None
    summary = overlens.wrap(
        model, output, classes=names, gsd=gsd, layout=layout, licence=licence, min_score=min_score, overwrite=overwrite
    )
    show(summary, summaries.wrap, as_json=json)
