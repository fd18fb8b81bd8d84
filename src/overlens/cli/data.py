"""The commands that look at data, and mend it."""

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
    Gsd,
    Json,
    Layer,
    ObjectSize,
    Overwrite,
    Workers,
    band_numbers,
)
from overlens.cli.terminal import show


def convert(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")],
    to: Annotated[str, Option(metavar="FORMAT", help="yolo, coco, voc, xview, dota or gis.")],
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    aoi: Aoi = None,
    complete: Complete = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a data set of objects in another format."""
    forward(locals(), overlens.convert, summaries.convert)


def audit(
    data: Data,
    output: Annotated[Path | None, Option("--output", "-o", help="A folder for a cleaned copy.")] = None,
    model: Annotated[str | None, Option(metavar="M", help="Also rank the labels that a detector doubts.")] = None,
    retrain: Annotated[bool, Option("--retrain", help="The model has seen this data, in some form.")] = False,
    minutes: Annotated[float, Option(help="The time to train in, if the model has seen this data.")] = 10,
    findings: Annotated[Path | None, Option(metavar="FILE", help="Also write the list as a map layer.")] = None,
    gsd: Gsd = None,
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
    """List the faulty and the doubtful labels of a data set of objects."""
    forward(locals(), overlens.audit, summaries.audit)


def inspect(
    path: Annotated[str, Argument(help="A scene, a data set, a vector file, a model file, or: starter.")],
    model: Annotated[str, Option(metavar="M", help="The model whose view of a scene to show.")] = "starter",
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    task: Annotated[str, Option(help="Read a data set as training for this task would.")] = "buildings",
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    classes: Classes = None,
    json: Json = False,
) -> None:
    """Show how a scene, data set or model is understood."""
    summary = overlens.inspect(
        path,
        model=model,
        gsd=gsd,
        bands=band_numbers(bands),
        layer=layer,
        task=task,
        classes=classes,
        class_column=class_column,
        object_size=object_size,
    )
    show(summary, summaries.inspect, as_json=json)
